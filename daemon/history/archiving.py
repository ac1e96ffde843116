"""Moving the oldest history from Redis to the archive.

It is copied, then indexed, and only then may it expire from Redis. This is done a little ahead of
time, so that Redis stays within its limits and the archive is written in large steps.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from math import inf
from typing import NamedTuple

import redis

from rerunwatch.daemon.archive.entries import ArchiveError, LeavingRerun
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.history.leaving import Leaving, Unarchived
from rerunwatch.daemon.store.connection import PREFIX, Store, open_store
from rerunwatch.daemon.store.history import ARCHIVING, HistoryStore
from rerunwatch.daemon.store.outages import suppress_outage
from rerunwatch.daemon.worker.link import Link

# Of Redis's limits: with more unarchived than the first, it is archived down to the second.
_DUE_SHARE, _LEFT_SHARE = 0.9, 0.8
_PAGES = 12  # before they are indexed
_LOCK_S = 10.0
_PATIENCE_S = 3600.0  # it may write a gigabyte over a slow line
_DAY_S = 86400


class HistoryLimits(NamedTuple):
    """Of what Redis keeps."""

    bytes: int
    age_s: float = inf

    @classmethod
    def of(cls, store: Store, settings: Settings) -> "HistoryLimits":
        budget = HistoryStore(store).budget(settings.history_mb * 1e6)
        return cls(budget, settings.history_days * _DAY_S)

    def are_near(self, state: Unarchived) -> bool:
        return state.bytes > _DUE_SHARE * self.bytes or state.age_s > _DUE_SHARE * self.age_s


def archive_in_worker(link: Link, settings: Settings) -> str:
    """Returns what went wrong, if anything. A process of its own gives its memory back."""
    link.allow(_PATIENCE_S)
    try:
        with open_store(settings) as store, suppress_outage():
            archive_oldest(store, settings, HistoryLimits.of(store, settings))
    except UserError as error:
        return str(error)
    return ""


def archive_oldest(store: Store, settings: Settings, limits: HistoryLimits) -> None:
    """And expire the archive's own oldest. It waits for any other process that is doing so."""
    from rerunwatch.daemon.archive.writing import ArchiveWriter  # slow to load

    assert store.archive
    leaving = Leaving(store)
    with _only_writer(store) as check:
        writer = ArchiveWriter(
            store.archive().database, store.identity(), settings.archive_days, check
        )
        state, pages = leaving.state(), list[tuple[str, int, int]]()
        writer.expire(state.now_s)  # first, as that may be what makes room
        cursor, size = state.cursor, state.bytes - _LEFT_SHARE * limits.bytes
        before_s = state.now_s - _LEFT_SHARE * limits.age_s
        while limits.are_near(state) and len(pages) < _PAGES:
            if (page := leaving.read(cursor, size, before_s)).cursor == cursor:
                break
            writer.add(page.entries)
            cursor, size = page.cursor, size - page.bytes
            reruns = sum(isinstance(each, LeavingRerun) for each in page.entries)
            pages.append((cursor, page.bytes, reruns))
        writer.finish()
        corrections = leaving.corrections()
        outlines = {k.decode(): v for k, v in corrections.items() if k.startswith(PREFIX.encode())}
        writer.correct(outlines, [v for k, v in corrections.items() if k.decode() not in outlines])
        leaving.settle(corrections)
        leaving.advance(state.cursor, pages)


@contextlib.contextmanager
def _only_writer(store: Store) -> Iterator[Callable[[], None]]:
    """Gives a check that raises once the lock is lost."""
    lock, done = store.redis.lock(ARCHIVING, _LOCK_S, thread_local=False), threading.Event()

    def check() -> None:
        try:
            lock.reacquire()
        except redis.exceptions.LockError:
            raise ArchiveError("archiving was held up, and starts again") from None

    def renew() -> None:
        while not done.wait(_LOCK_S / 4):
            with contextlib.suppress(redis.RedisError):  # the next check tells
                lock.reacquire()

    lock.acquire()
    threading.Thread(target=renew, daemon=True).start()
    try:
        yield check
    finally:
        done.set()
        with contextlib.suppress(redis.RedisError):
            lock.release()
