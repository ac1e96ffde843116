"""Describing and removing references. An unknown id among those given changes nothing."""

from collections.abc import Sequence

from msgspec.structs import replace

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.records import ReferenceRecord
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.text import clean_tags, clean_text


def edit(
    store: Store, ids: Sequence[str], title: str | None, tag: Sequence[str], untag: Sequence[str]
) -> list[ReferenceRecord]:
    """In their past airings too. An empty title goes back to the id, and None leaves it."""
    unwanted, edited = {each.casefold() for each in clean_tags(untag)}, []
    for old in _known(store, ids):
        tags = clean_tags([*(each for each in old.tags if each.casefold() not in unwanted), *tag])
        named = old.title if title is None else clean_text(title) or old.id
        if not (new := References(store).put(replace(old, title=named, tags=tags), None)):
            raise UserError(f"the reference {old.id!r} changed meanwhile; try again")
        Airings(store).relabel(new)
        edited.append(new)
    return edited


def remove(store: Store, ids: Sequence[str]) -> list[str]:
    """With every version. Their airings stay."""
    ids = [each.id for each in _known(store, ids)]
    References(store).remove(ids)
    return ids


def remove_replaced(store: Store, ids: Sequence[str], version: int | None) -> list[ReferenceRecord]:
    """The versions that these references replaced, or that one of each."""
    references, known = References(store), {each.id for each in _known(store, ids)}
    chosen = [r for r in references.replaced() if r.id in known and version in (None, r.version)]
    if version is not None and (lacking := known - {each.id for each in chosen}):
        raise UserError(f"{min(lacking)!r} has no replaced version {version}: see `list --all`")
    references.remove_replaced(chosen)
    return chosen


def _known(store: Store, typed: Sequence[str]) -> list[ReferenceRecord]:
    found = {id: References(store).latest(id) for id in map(clean_text, typed)}
    if unknown := [id for id, reference in found.items() if not reference]:
        raise UserError(f"no reference is called {', '.join(map(repr, unknown))}")
    return list(filter(None, found.values()))
