"""Changes. Each calls what the command line calls, and records who made it."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from aiohttp import web
from msgspec import Struct

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.history import items, naming
from rerunwatch.daemon.journal import corrections
from rerunwatch.daemon.library import adding, editing
from rerunwatch.daemon.library.indexing import Outcome, Request, default_id
from rerunwatch.daemon.records import AiringRecord, ChangeRecord, ReferenceRecord
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.kinds import write_record
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.text import token
from rerunwatch.daemon.times.moments import now
from rerunwatch.daemon.web.feeds import FeedList
from rerunwatch.daemon.web.jobs import Jobs, receive
from rerunwatch.daemon.web.library import ListedReference, listed
from rerunwatch.daemon.web.paging import Query
from rerunwatch.daemon.web.refusals import Refusal


class Subject(Struct, forbid_unknown_fields=True):
    id: str


class ReviewOrder(Subject):
    decision: Literal["confirmed", "rejected"] | None = None
    reference: str | None = None
    note: str | None = None


class EditOrder(Subject):
    title: str | None = None
    tag: tuple[str, ...] = ()
    untag: tuple[str, ...] = ()


class NamingOrder(Subject):
    reference: str
    title: str | None = None
    tags: tuple[str, ...] = ()


class IgnoringOrder(Subject):
    ignored: bool = True


class AddedReference(Struct):
    outcome: Outcome
    reference: ListedReference


class Changing:
    def __init__(
        self, store: Store, settings: Callable[[], Settings], feeds: FeedList, jobs: Jobs
    ) -> None:
        self._store, self._settings, self._feeds, self._jobs = store, settings, feeds, jobs

    def review(self, body: ReviewOrder, by: str) -> AiringRecord:
        """Confirm or reject an airing, give it to another reference, or keep a note with it."""
        new = corrections.review(self._store, body.id, by, body.decision, body.reference, body.note)
        action = "reassigned" if body.reference else body.decision or "noted"
        _record(self._store, by, action, "airing", new.id, new.title, new.feed)
        return new

    def edit(self, body: EditOrder, by: str) -> ListedReference:
        """Change a reference's title and tags, in its past airings too."""
        [new] = editing.edit(self._store, [body.id], body.title, body.tag, body.untag)
        _record_reference(self._store, by, "edited", new)
        return listed(new)

    def remove(self, body: Subject, by: str) -> ChangeRecord:
        """Remove a reference with all its versions. Its airings stay."""
        [id] = editing.remove(self._store, [body.id])
        return _record(self._store, by, "removed", "reference", id)

    def remove_feed(self, body: Subject, by: str) -> ChangeRecord:
        """Stop listing a feed that no daemon watches. Its log stays."""
        self._feeds.remove(body.id)
        return _record(self._store, by, "removed", "feed", body.id, feed=body.id)

    async def add(self, query: Query, upload: web.Request, folder: Path, by: str) -> AddedReference:
        """Add the file in the body to the library. The stem of its `name` becomes its id."""
        path = await receive(upload, folder, query.name, self._settings().upload_mb * 1e6)
        taken = await asyncio.to_thread(References(self._store).get, default_id(path))
        if taken and not query.replace:
            raise Refusal(409, f"a reference is called {taken.id!r} already")
        return await self._jobs.run(_add, path, query.length_s, by)

    async def name(self, body: NamingOrder, by: str) -> ListedReference:
        """Make a reference of a repeat."""
        return await self._jobs.run(_name, body, by)

    async def ignore(self, body: IgnoringOrder, by: str) -> ChangeRecord:
        """Take a repeat off the list, or put it back."""
        return await self._jobs.run(_ignore, body, by)


def _ignore(store: Store, _: Settings, order: IgnoringOrder, by: str) -> ChangeRecord:
    if order.ignored:
        items.ignore(store, order.id, by)
    else:
        items.unignore(store, order.id)
    return _record(store, by, "ignored" if order.ignored else "restored", "repeat", order.id)


def _add(store: Store, _: Settings, path: Path, length_s: float | None, by: str) -> AddedReference:
    like = Request(path, "", length_s=length_s)
    requests, problems = adding.requests_for([path], default_id(path), like, lambda _: None)
    result = UserError(problems[0]) if problems else next(adding.add(store, requests))
    if isinstance(result, UserError):
        raise UserError(str(result).replace(f"{path.parent}/", ""))
    outcome, new = result
    if outcome != "unchanged":
        _record_reference(store, by, outcome, new)
    return AddedReference(outcome, listed(new))


def _name(store: Store, settings: Settings, order: NamingOrder, by: str) -> ListedReference:
    new = naming.name_item(store, settings, order.id, order.reference, order.title, order.tags)
    _record_reference(store, by, "named", new)
    return listed(new)


def _record_reference(store: Store, by: str, action: str, new: ReferenceRecord) -> None:
    _record(store, by, action, "reference", new.id, ", ".join([new.title, *new.tags]))


def _record(
    store: Store, by: str, action: str, kind: str, subject: str, detail: str = "", feed: str = ""
) -> ChangeRecord:
    change = ChangeRecord(token(), feed, now(), by, action, kind, subject, detail)
    with store.redis.pipeline() as transaction:
        write_record(transaction, change)
        transaction.execute()
    return change
