"""The commands that change and show the library."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from rerunwatch.daemon.cli.options import Config, DataDir, Json, RedisUrl
from rerunwatch.daemon.cli.output import complain, local, position, print_rows, progress_bar
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.names import clean_name, clean_text


def add(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Videos, or folders of them.")],
    id: Annotated[
        str | None, Option("--id", metavar="ID", help="Instead of the file's stem.")
    ] = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="Shown with each airing.")] = None,
    tag: Annotated[list[str] | None, Option(metavar="TEXT", help="May be repeated.")] = None,
    in_s: Annotated[
        float | None, Option("--in", min=0, metavar="S", help="Start this far into the file.")
    ] = None,
    out_s: Annotated[
        float | None, Option("--out", min=0, metavar="S", help="End this far into the file.")
    ] = None,
    json: Json = False,
    config: Config = None,
    data_dir: DataDir = None,
    redis_url: RedisUrl = None,
) -> None:
    """Add references to the library, or update them."""
    import msgspec

    from rerunwatch.daemon import indexing
    from rerunwatch.daemon.settings import load_settings
    from rerunwatch.daemon.store.connection import open_store
    from rerunwatch.daemon.store.references import References

    settings = load_settings(config, data_dir=data_dir, redis_url=redis_url)
    if out_s is not None and not out_s > (in_s or 0):
        raise UserError("--out must come after --in")
    files, problems = _expand(paths)
    if id is not None and len(files) > 1:
        raise UserError(f"--id names one reference, but {len(files)} files were given")
    tags = tuple(dict.fromkeys(filter(None, map(clean_text, tag)))) if tag else None

    def add_all(references: References) -> Iterator[dict[str, Any]]:
        for number, path in enumerate(files, 1):
            try:
                name = indexing.default_id(path) if id is None else clean_name(id, "--id")
                request = indexing.Request(
                    path,
                    name,
                    title=clean_text(title) if title else None,
                    tags=tags,
                    in_s=in_s or None,
                    out_s=out_s,
                    may_replace=id is not None,
                )
                old = references.get(name)
                with progress_bar(f"{number}/{len(files)} {path.name}", json=False) as progress:
                    prepared = indexing.prepare(request, old, progress)
                outcome, new = indexing.commit(references, prepared, old)
            except UserError as error:
                problems.append(str(error))
                complain(error)
            else:
                yield {"outcome": outcome, **msgspec.structs.asdict(new)}

    for problem in problems:
        complain(problem)
    if files:
        with open_store(settings) as store:
            rows = add_all(References(store))
            if json:
                print_rows(rows, {}, json=True, empty="")
            for row in rows:
                print(
                    "{outcome} {id}: version {version}, {duration_s:.2f} s".format_map(row),
                    flush=True,
                )
    if problems:
        raise Exit(1)


def _expand(paths: list[Path]) -> tuple[list[Path], list[str]]:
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


def list_references(
    json: Json = False, config: Config = None, data_dir: DataDir = None, redis_url: RedisUrl = None
) -> None:
    """List the references in the library."""
    from rerunwatch.daemon.settings import load_settings
    from rerunwatch.daemon.store.connection import open_store
    from rerunwatch.daemon.store.references import References

    with open_store(load_settings(config, data_dir=data_dir, redis_url=redis_url)) as store:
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


def remove(
    ids: Annotated[list[str], Argument(metavar="ID...")],
    config: Config = None,
    data_dir: DataDir = None,
    redis_url: RedisUrl = None,
) -> None:
    """Remove references from the library. Their airings stay."""
    from rerunwatch.daemon.settings import load_settings
    from rerunwatch.daemon.store.connection import open_store
    from rerunwatch.daemon.store.references import References

    ids = list(dict.fromkeys(map(clean_text, ids)))
    with open_store(load_settings(config, data_dir=data_dir, redis_url=redis_url)) as store:
        if unknown := References(store).remove(ids):
            raise UserError(f"no reference is called {', '.join(map(repr, unknown))}")
    for id in ids:
        print("removed", id)
