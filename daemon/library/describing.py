"""Titles and tags from a sheet that has a row for each reference."""

import re
from collections.abc import Iterable
from pathlib import PureWindowsPath

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.library.editing import edit
from rerunwatch.daemon.records import ReferenceRecord
from rerunwatch.daemon.sheets.tables import Sheet, heading_key, read_tables
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.text import clean_text, code_key, tag_parts

# The headings of the column that names the reference, the best first.
_NAMING = (
    *("reference", "referenceid", "id", "file", "filename", "spotcode", "adid", "isci"),
    *("iscicode", "isciadid", "adidisci", "clocknumber", "copyid", "copycode", "creativeid"),
    *("housenumber", "code", "spotid", "spot"),
)
_TITLES = ("title", "spottitle", "copytitle", "creativetitle", "commercialtitle", "name")
_PLAIN_TAGS = ("tags", "tag")

Change = tuple[str | None, list[str]]  # a title, and tags


def describe_from_sheet(
    store: Store, data: bytes, name: str
) -> tuple[list[ReferenceRecord], list[str]]:
    """The references that changed, and a line for each row that was left out.

    A column gives the tag `heading=cell`, in place of others with that key. An empty cell changes
    nothing.
    """
    try:
        tables = [t for t in read_tables(data, _count_known) if _column(t, _NAMING) is not None]
        if not tables:
            raise UserError("has no column that names the reference, such as Id, File or Ad-ID")
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
    library = References(store).absent() | References(store).all()
    changes, problems = _changes(tables, _names(library.values()))
    edited = []
    for id, (title, tags) in changes.items():
        old, keys = library[id], {tag_parts(tag)[0] for tag in tags} - {""}
        stale = [tag for tag in old.tags if tag_parts(tag)[0] in keys and tag not in tags]
        if stale or not set(tags) <= set(old.tags) or title not in (None, old.title):
            edited += edit(store, [id], title, tags, stale)
    return edited, [f"{name}, {problem}" for problem in problems]


def _count_known(cells: list[str]) -> int:
    keys = set(map(heading_key, cells)) - {""}
    return 0 if keys.isdisjoint(_NAMING) else len(keys)


def _column(table: Sheet, headings: Iterable[str]) -> int | None:
    keys = list(map(heading_key, table.headings))
    return next((keys.index(heading) for heading in headings if heading in keys), None)


def _names(references: Iterable[ReferenceRecord]) -> list[dict[str, set[str]]]:
    """Ids by the id itself, by another spelling of it, by file name, and by a tagged code."""
    names: list[dict[str, set[str]]] = [{}, {}, {}, {}]
    for each in references:
        codes = [v for key, v in map(tag_parts, each.tags) if heading_key(key) in _NAMING]
        ways = [each.id], [each.id], [PureWindowsPath(each.file).name], codes
        for number, spellings in enumerate(ways):
            for name in spellings:
                names[number].setdefault(code_key(name) if number else name, set()).add(each.id)
    return names


def _changes(
    tables: list[Sheet], names: list[dict[str, set[str]]]
) -> tuple[dict[str, Change], list[str]]:
    changes: dict[str, Change] = {}
    problems, disputed = [], set()
    for table in tables:
        naming, titled = _column(table, _NAMING), _column(table, _TITLES)
        for line, typed in table.rows:
            place = f"sheet {table.name!r}, line {line}" if tables[1:] else f"line {line}"
            cells = dict(enumerate(map(clean_text, typed)))
            if not any(cells.values()):
                continue
            if any(cell for n, cell in cells.items() if n >= len(table.headings)):
                problems.append(f"{place}: has more cells than there are headings")
                continue
            spot, title = (
                cells.pop(naming or 0, ""),
                cells.pop(-1 if titled is None else titled, ""),
            )
            keys = spot, code_key(spot), code_key(PureWindowsPath(spot).name), code_key(spot)
            ids = next(filter(None, map(dict.get, names, keys)), set())
            if not ids:
                problems.append(f"{place}: no reference is called {spot!r}")
            tags = [t for n, cell in cells.items() if cell for t in _tags(table.headings[n], cell)]
            for id in sorted(ids):
                if changes.setdefault(id, (title or None, tags)) != (title or None, tags):
                    problems.append(f"{place}: an earlier row describes {id!r} differently")
                    disputed.add(id)
    return {id: change for id, change in changes.items() if id not in disputed}, problems


def _tags(heading: str, cell: str) -> list[str]:
    if heading_key(heading) in _PLAIN_TAGS:
        return [tag.strip() for tag in re.split("[,;]", cell) if tag.strip()]
    key = " ".join(re.sub("[=:,]", " ", heading.lower()).split())
    return [f"{key}={cell}"] if key else []
