"""When each feed was watched: its checkpoint, its blind spells, and recordings that fill them."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from rerunwatch.daemon.names import short_hash
from rerunwatch.daemon.records import AiringRecord, BlindSpell, Checkpoint
from rerunwatch.daemon.store.airings import write_airing
from rerunwatch.daemon.store.connection import PREFIX, Store

LEASE = PREFIX + "lease:"
_CHECKPOINTS = PREFIX + "feeds"
_SPELLS = PREFIX + "blind:"  # scored by end, which finds every spell that reaches into a period
_FILLED = PREFIX + "filled:"
_LET_GO = ("daemon_stopped", "feed_removed", "handed_over")

Span = tuple[datetime, datetime]


def write_spell(transaction: Any, spell: BlindSpell) -> None:
    """Queue a closed spell's write. An open one lives in its feed's checkpoint."""
    assert spell.end
    transaction.zadd(_SPELLS + spell.feed, {msgspec.json.encode(spell): spell.end.timestamp()})


def write_checkpoint(transaction: Any, checkpoint: Checkpoint) -> None:
    transaction.hset(_CHECKPOINTS, checkpoint.feed, msgspec.json.encode(checkpoint))


def spell_after(checkpoint: Checkpoint) -> BlindSpell | None:
    """The spell that a feed is in when the daemon that wrote its checkpoint is gone."""
    if checkpoint.blind or checkpoint.watched_until is None:
        return checkpoint.blind
    feed, start = checkpoint.feed, checkpoint.watched_until
    id = short_hash(feed, start.timestamp(), "daemon_killed")
    return BlindSpell(id=id, feed=feed, start=start, cause="daemon_killed")


class Coverage:
    def __init__(self, store: Store) -> None:
        self._redis = store.redis

    def checkpoints(self) -> dict[str, Checkpoint]:
        records = self._redis.hvals(_CHECKPOINTS)
        checkpoints = (msgspec.json.decode(record, type=Checkpoint) for record in records)
        return {checkpoint.feed: checkpoint for checkpoint in checkpoints}

    def checkpoint(self, feed: str) -> Checkpoint | None:
        record = self._redis.hget(_CHECKPOINTS, feed)
        return msgspec.json.decode(record, type=Checkpoint) if record else None

    def is_held(self, checkpoint: Checkpoint) -> bool:
        """Whether a running daemon is watching this live feed, or trying to."""
        let_go = checkpoint.blind and checkpoint.blind.cause in _LET_GO
        if let_go or checkpoint.watched_until is None:
            return False
        return bool(self._redis.exists(LEASE + checkpoint.daemon))

    def blind_spells(
        self, feed: str | None = None, since: datetime | None = None, until: datetime | None = None
    ) -> list[BlindSpell]:
        """The spells that reach into a period, less what recordings have filled."""
        spells: list[BlindSpell] = []
        for name, checkpoint in self.checkpoints().items():
            if feed in (None, name):
                spells += self._spells_of(checkpoint, since.timestamp() if since else -math.inf)
        return sorted(
            (
                spell
                for spell in spells
                if not (until and spell.start >= until)
                and not (since and spell.end and spell.end <= since)
            ),
            key=lambda spell: (spell.start, spell.feed),
        )

    def fill(self, feed: str, spans: Sequence[Span], airings: Sequence[AiringRecord]) -> None:
        """Store a recording's airings, and that its stretches have now been watched."""
        with self._redis.pipeline() as transaction:
            for airing in airings:
                write_airing(transaction, airing)
            for span in spans:
                transaction.zadd(_FILLED + feed, {msgspec.json.encode(span): span[1].timestamp()})
            transaction.execute()

    def filled(self) -> dict[str, list[Span]]:
        """What recordings have covered of each feed, even of one that was never live."""
        return {
            key.decode().removeprefix(_FILLED): [
                msgspec.json.decode(record, type=Span) for record in self._redis.zrange(key, 0, -1)
            ]
            for key in self._redis.scan_iter(_FILLED + "*", 10_000)
        }

    def unfill(self, before: datetime) -> None:
        """Forget that recordings covered anything earlier."""
        with self._redis.pipeline() as transaction:
            for feed, spans in self.filled().items():
                for start, end in (span for span in spans if span[0] < before):
                    transaction.zrem(_FILLED + feed, msgspec.json.encode((start, end)))
                    if end > before:
                        rest = msgspec.json.encode((before, end))
                        transaction.zadd(_FILLED + feed, {rest: end.timestamp()})
            transaction.execute()

    def closed_spells(self, feed: str) -> list[BlindSpell]:
        """As they are stored, with nothing filled."""
        records = self._redis.zrange(_SPELLS + feed, 0, -1)
        return [msgspec.json.decode(record, type=BlindSpell) for record in records]

    def _spells_of(self, checkpoint: Checkpoint, since: float) -> list[BlindSpell]:
        closed = self._redis.zrangebyscore(_SPELLS + checkpoint.feed, since, math.inf)
        spells = [msgspec.json.decode(record, type=BlindSpell) for record in closed]
        current = checkpoint.blind if self.is_held(checkpoint) else spell_after(checkpoint)
        if current and all(spell.id != current.id for spell in spells):
            spells.append(current)
        for record in self._redis.zrangebyscore(_FILLED + checkpoint.feed, since, math.inf):
            span = msgspec.json.decode(record, type=Span)
            spells = [rest for spell in spells for rest in _outside(spell, *span)]
        return spells


def _outside(spell: BlindSpell, start: datetime, end: datetime) -> Iterator[BlindSpell]:
    if spell.start < start:
        yield replace(spell, end=min(spell.end or start, start))
    if spell.end is None or spell.end > end:
        yield replace(spell, start=max(spell.start, end))
