"""The commands that change and show the library."""

import math
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rerunwatch.daemon.cli.options import PATH, json_option, opened_store, store_options
from rerunwatch.daemon.cli.output import complain, local, position, print_rows, progress_bar
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.text import clean_name, clean_tags, clean_text

if TYPE_CHECKING:
    from rerunwatch.daemon.records import ReferenceRecord
    from rerunwatch.daemon.store.references import References


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
@click.option("--id", metavar="ID", help="Instead of the file's stem.")
@click.option("--title", help="Shown with each airing.")
@click.option("--tag", multiple=True, help="May be repeated.")
@click.option("--in", "in_s", type=float, metavar="S", help="Start this far into the file.")
@click.option("--out", "out_s", type=float, metavar="S", help="End this far into the file.")
@click.option("--length", "length_s", type=float, metavar="S", help="How long a still image airs.")
@json_option
@store_options
def add(
    paths: Sequence[Path],
    id: str | None,
    title: str | None,
    tag: Sequence[str],
    in_s: float | None,
    out_s: float | None,
    length_s: float | None,
    json: bool,
    **flags: Any,
) -> None:
    """Add videos or still images, or folders of them, to the library."""
    import msgspec

    from rerunwatch.core.references.stills import is_still
    from rerunwatch.daemon.history.looking_back import look_back_for_new
    from rerunwatch.daemon.library import indexing
    from rerunwatch.daemon.library.preparing import prepared_ahead
    from rerunwatch.daemon.store.airings import Airings
    from rerunwatch.daemon.store.references import References

    if not 0 <= (in_s or 0) < (math.inf if out_s is None else out_s):
        raise UserError("--in must be 0 or more, and --out must come after it")
    if length_s is not None and (not 0 < length_s < math.inf or (in_s, out_s) != (None, None)):
        raise UserError("--length must be more than 0, and does not go with --in or --out")
    files, problems = _expand(paths, with_images=length_s is not None)
    if length_s and files and not any(file.is_file() and is_still(file) for file in files):
        raise UserError("--length is for still images; cut a video with --in and --out")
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
                    length_s=length_s,
                    may_replace=id is not None,
                )
                old = references.latest(name)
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
                line = "{outcome} {id}: version {version}, {duration_s:.2f} s".format_map(row)
                print(line, *row["notes"] or (), sep="\n  ", flush=True)
            look_back_for_new(store)
    if problems:
        sys.exit(1)


def _expand(paths: Sequence[Path], with_images: bool) -> tuple[list[Path], list[str]]:
    from rerunwatch.daemon.library.indexing import clashes, media_in, without_length

    files: dict[Path, Path] = {}
    problems = []
    for path in paths:
        try:
            path.stat()
            found, images = media_in(path) if path.is_dir() else ([path], [])
        except OSError as error:
            problems.append(f"{error.filename}: {error.strerror}")
            continue
        if with_images:
            found += images
        elif images:
            complain(without_length(images))
        if not found:
            problems.append(f"{path}: holds no video")
        files |= {file.parent.resolve() / file.name: file for file in found}
    clashing = clashes(files.values())
    one_for_each_stem = {clean_text(path.stem): error for path, error in clashing.items()}
    problems += one_for_each_stem.values()
    return [file for file in files.values() if file not in clashing], problems


@click.command("list")
@click.option("--all", "every", is_flag=True, help="With replaced versions, and absent files.")
@json_option
@store_options
def list_references(every: bool, json: bool, **flags: Any) -> None:
    """List the references in the library."""
    from rerunwatch.daemon.store.references import References

    with opened_store(flags) as store:
        versions = References(store).every_version()
    shown = [each for each in versions if every or not (each.replaced or each.absent)]
    print_rows(
        shown,
        {
            "Id": lambda r: r.id,
            ">Version": lambda r: r.version,
            ">Length": lambda r: position(r.duration_s),
            ">Shots": lambda r: r.shots,
            "Added": lambda r: local(r.added)[:16],
            **({"State": _state} if every else {}),
            "Title": lambda r: r.title,
            "Tags": lambda r: ", ".join(r.tags),
        },
        json=json,
        empty="The library is empty. Add videos with `rerunwatch add PATH`.",
    )
    if not json and (hidden := len(versions) - len(shown)):
        print(f"Replaced or absent, and shown by --all: {hidden}", file=sys.stderr)


def _state(reference: "ReferenceRecord") -> str:
    if reference.replaced:
        return f"replaced {local(reference.replaced)[:16]}"
    return f"absent since {local(reference.absent)[:16]}" if reference.absent else "current"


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
        found = {id: reference for id in ids if (reference := references.latest(id))}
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
@click.option("--replaced", is_flag=True, help="Only the versions that were replaced.")
@click.option("--version", type=int, metavar="N", help="Only this one of those.")
@store_options
def remove(ids: Sequence[str], replaced: bool, version: int | None, **flags: Any) -> None:
    """Remove references, or their replaced versions. Their airings stay."""
    from rerunwatch.daemon.store.references import References

    ids = list(dict.fromkeys(map(clean_text, ids)))
    with opened_store(flags) as store:
        if replaced or version is not None:
            _remove_replaced(References(store), ids, version)
            return
        if unknown := References(store).remove(ids):
            raise UserError(f"no reference is called {', '.join(map(repr, unknown))}")
    for id in ids:
        print("removed", id)


def _remove_replaced(references: "References", ids: Sequence[str], version: int | None) -> None:
    if unknown := [id for id in ids if not references.latest(id)]:
        raise UserError(f"no reference is called {', '.join(map(repr, unknown))}")
    chosen = [r for r in references.replaced() if r.id in ids and version in (None, r.version)]
    if version is not None and (lacking := set(ids) - {each.id for each in chosen}):
        raise UserError(f"{min(lacking)!r} has no replaced version {version}: see `list --all`")
    references.remove_replaced(chosen)
    for each in chosen:
        print(f"removed {each.id}: version {each.version}")
    if not chosen:
        print("There is no replaced version to remove.", file=sys.stderr)
