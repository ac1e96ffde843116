"""The commands that change and show the library."""

import math
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from rerunwatch.daemon.cli.options import PATH, json_option, opened_store, store_options
from rerunwatch.daemon.cli.output import complain, local, position, print_rows, progress_bar
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.names import clean_name, clean_tags, clean_text


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
@click.option("--id", metavar="ID", help="Instead of the file's stem.")
@click.option("--title", help="Shown with each airing.")
@click.option("--tag", multiple=True, help="May be repeated.")
@click.option("--in", "in_s", type=float, metavar="S", help="Start this far into the file.")
@click.option("--out", "out_s", type=float, metavar="S", help="End this far into the file.")
@json_option
@store_options
def add(
    paths: Sequence[Path],
    id: str | None,
    title: str | None,
    tag: Sequence[str],
    in_s: float | None,
    out_s: float | None,
    json: bool,
    **flags: Any,
) -> None:
    """Add videos, or folders of them, to the library."""
    import msgspec

    from rerunwatch.daemon import indexing
    from rerunwatch.daemon.looking_back import look_back_for_new
    from rerunwatch.daemon.preparing import prepared_ahead
    from rerunwatch.daemon.store.airings import Airings
    from rerunwatch.daemon.store.references import References

    if not 0 <= (in_s or 0) < (math.inf if out_s is None else out_s):
        raise UserError("--in must be 0 or more, and --out must come after it")
    files, problems = _expand(paths)
    if id is not None and len(files) > 1:
        raise UserError(f"--id names one reference, but {len(files)} files were given")
    tags = clean_tags(tag) if tag else None

    def add_all(references: References, log: Airings) -> Iterator[dict[str, Any]]:
        for number, (path, prepare) in enumerate(prepared_ahead(files, references), 1):
            try:
                name = indexing.default_id(path) if id is None else clean_name(id, "--id")
                request = indexing.Request(
                    path,
                    name,
                    title=clean_text(title) if title else None,
                    tags=tags,
                    in_s=in_s,
                    out_s=out_s,
                    may_replace=id is not None,
                )
                old = references.get(name)
                with progress_bar(f"{number}/{len(files)} {path.name}", json=False) as progress:
                    prepared = prepare(request, old, progress)
                outcome, new = indexing.commit(references, prepared, old)
                if title or tag:
                    log.relabel(new)
            except UserError as error:
                problems.append(str(error))
                complain(error)
            else:
                yield {"outcome": outcome, **msgspec.structs.asdict(new)}

    for problem in problems:
        complain(problem)
    if files:
        with opened_store(flags) as store:
            rows = add_all(References(store), Airings(store))
            if json:
                print_rows(rows, {}, json=True, empty="")
            for row in rows:
                print(
                    "{outcome} {id}: version {version}, {duration_s:.2f} s".format_map(row),
                    flush=True,
                )
            look_back_for_new(store)
    if problems:
        sys.exit(1)


def _expand(paths: Sequence[Path]) -> tuple[list[Path], list[str]]:
    from rerunwatch.daemon.indexing import clashes, videos_in

    files: dict[Path, Path] = {}
    problems = []
    for path in paths:
        try:
            path.stat()
            found = videos_in(path) if path.is_dir() else [path]
        except OSError as error:
            problems.append(f"{error.filename}: {error.strerror}")
            continue
        if not found:
            problems.append(f"{path}: holds no video")
        files |= {file.parent.resolve() / file.name: file for file in found}
    clashing = clashes(files.values())
    one_for_each_stem = {clean_text(path.stem): error for path, error in clashing.items()}
    problems += one_for_each_stem.values()
    return [file for file in files.values() if file not in clashing], problems


@click.command("list")
@json_option
@store_options
def list_references(json: bool, **flags: Any) -> None:
    """List the references in the library."""
    from rerunwatch.daemon.store.references import References

    with opened_store(flags) as store:
        references = References(store).all()
    print_rows(
        references.values(),
        {
            "Id": lambda r: r.id,
            ">Version": lambda r: r.version,
            ">Length": lambda r: position(r.duration_s),
            ">Shots": lambda r: r.shots,
            "Added": lambda r: local(r.added)[:16],
            "Title": lambda r: r.title,
            "Tags": lambda r: ", ".join(r.tags),
        },
        json=json,
        empty="The library is empty. Add videos with `rerunwatch add PATH`.",
    )


@click.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@click.option("--title", help="The new title; '' goes back to the id.")
@click.option("--tag", multiple=True, help="Add this tag. May be repeated.")
@click.option("--untag", multiple=True, metavar="TAG", help="Take this tag off. Likewise.")
@store_options
def edit(
    ids: Sequence[str], title: str | None, tag: Sequence[str], untag: Sequence[str], **flags: Any
) -> None:
    """Change references' titles and tags, in their past airings too."""
    from msgspec.structs import replace

    from rerunwatch.daemon.store.airings import Airings
    from rerunwatch.daemon.store.references import References

    if title is None and not tag and not untag:
        raise UserError("say what to change: --title, --tag or --untag")
    ids, unwanted = (
        list(dict.fromkeys(map(clean_text, ids))),
        {t.casefold() for t in clean_tags(untag)},
    )
    with opened_store(flags) as store:
        references = References(store)
        found = {id: reference for id in ids if (reference := references.get(id))}
        if unknown := [id for id in ids if id not in found]:
            raise UserError(f"no reference is called {', '.join(map(repr, unknown))}")
        for id, old in found.items():
            tags = clean_tags([*(t for t in old.tags if t.casefold() not in unwanted), *tag])
            named = old.title if title is None else clean_text(title) or id
            new = references.put(replace(old, title=named, tags=tags), None)
            if new is None:
                raise UserError(f"the reference {id!r} changed meanwhile; try again")
            Airings(store).relabel(new)
            print(f"{id}: {new.title} [{', '.join(new.tags)}]")


@click.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@store_options
def remove(ids: Sequence[str], **flags: Any) -> None:
    """Remove references from the library. Their airings stay."""
    from rerunwatch.daemon.store.references import References

    ids = list(dict.fromkeys(map(clean_text, ids)))
    with opened_store(flags) as store:
        if unknown := References(store).remove(ids):
            raise UserError(f"no reference is called {', '.join(map(repr, unknown))}")
    for id in ids:
        print("removed", id)
