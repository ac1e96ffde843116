"""Reviewing an airing, and adding one by hand. A running daemon publishes what is done here."""

from datetime import datetime, timedelta
from typing import Any, Literal

from msgspec.structs import replace

from rerunwatch.daemon.airings.identity import FOREIGN_SLIP_S, length_s, same_showing
from rerunwatch.daemon.airings.merging import Route, reach
from rerunwatch.daemon.airings.reviews import as_found, decided
from rerunwatch.daemon.airings.writing import plan
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.journal.transactions import POSTED, encode_event, post
from rerunwatch.daemon.records import (
    COMPLETE_SLACK_S,
    AiringRecord,
    Decision,
    ReferenceRecord,
    ReviewRecord,
)
from rerunwatch.daemon.store.airings import AIRINGS, Airings, filing_time, write_airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.text import clean_name, clean_text, token
from rerunwatch.daemon.times.moments import now, utc

MAX_NOTE_LENGTH = 2000
_SLOWEST = 1.2  # times its length, that a reference may take to air


def review(
    store: Store,
    id: str,
    by: str,
    decision: Literal["confirmed", "rejected"] | None = None,
    reference: str | None = None,
    note: str | None = None,
) -> AiringRecord:
    """Decide about an airing, or give it to a reference. What is not given stays as it was."""
    if not (decision or reference or note is not None):
        raise UserError("say what to do: --confirm, --reject, --reference or --note")
    if reference and decision == "rejected":
        raise UserError("an airing is either rejected or given to a reference")
    named, log = _reference(store, reference) if reference else None, Airings(store)

    def write(transaction: Any) -> AiringRecord:
        if not (entries := log.get([clean_text(id).lower()]) or log.get([id])):
            raise UserError(f"no airing has the id {id!r}: see `rerunwatch airings --ids`")
        old = entries[0]
        earlier: Decision = old.review.decision if old.review else "noted"
        stands = decision == "confirmed" and earlier in ("reassigned", "added")
        made: Decision = "reassigned" if named else earlier if stands else decision or earlier
        found = None if as_found(old).review else as_found(old)
        text = note if note is not None else old.review.note if old.review else ""
        new = decided(_as_airing_of(named, old) if named else old, _review(made, text, by, found))
        moment = log.moment_of(old)
        _publish(transaction, new)
        AIRINGS.erase(transaction, old, moment)
        write_airings(transaction, [(filing_time(new, moment), new)])
        return new

    reviewed: AiringRecord = store.redis.transaction(
        write, AIRINGS.key, POSTED, value_from_callable=True
    )
    return reviewed


def add_airing(
    store: Store,
    feed: str,
    reference: str,
    start: datetime,
    end: datetime | None,
    by: str,
    note: str = "",
) -> AiringRecord:
    """Log an airing that the machine did not find. Without an end, it aired in full."""
    named, log, feed = _reference(store, reference), Airings(store), clean_text(feed)
    coverage, end = Coverage(store), end or start + timedelta(seconds=named.duration_s)
    if feed not in {*log.feeds(), *coverage.checkpoints(), *coverage.searched_feeds()}:
        raise UserError(f"no feed is called {feed!r}")
    seconds = round((end - start).total_seconds(), 3)
    if not 0 < seconds <= _SLOWEST * named.duration_s + COMPLETE_SLACK_S:
        raise UserError(
            f"--end must come after --start, and {named.id!r} lasts {named.duration_s:g} s"
        )
    if end > now():
        raise UserError("that airing would end in the future")
    blank = AiringRecord(
        id=token(),
        feed=feed,
        reference="",
        version=0,
        title="",
        tags=(),
        start=utc(start.timestamp()),
        end=utc(end.timestamp()),
        clock="given",
        start_s=0.0,
        end_s=seconds,
        detected_s=0.0,
        reference_start_s=0.0,
        reference_end_s=None,
        coverage=0.0,
        complete=False,
        checked=(),
        score=0.0,
        speed=1.0,
        alternatives=(),
        evidence=None,
        review=_review("added", note, by, None),
    )
    airing = _as_airing_of(named, blank)

    def write(transaction: Any) -> AiringRecord:
        changes = plan(store, transaction, [airing], Route())
        since, until = map(utc, reach(airing))
        for entry in log.find(feed=feed, since=since, until=until):
            if same_showing(entry, airing, min(FOREIGN_SLIP_S, named.duration_s / 2)):
                raise UserError(f"the log has that airing already, with the id {entry.id}")
        [(_, entry)] = changes.written  # it takes the place of one that was rejected
        _publish(transaction, entry)
        changes.queue(transaction)
        return entry

    added: AiringRecord = store.redis.transaction(write, POSTED, value_from_callable=True)
    return added


def _reference(store: Store, typed: str) -> ReferenceRecord:
    if not (reference := References(store).latest(clean_text(typed))):
        raise UserError(f"no reference is called {typed!r}")
    return reference


def _review(decision: Decision, note: str, by: str, found: AiringRecord | None) -> ReviewRecord:
    if len(note) > MAX_NOTE_LENGTH:
        raise UserError(f"a note has at most {MAX_NOTE_LENGTH} characters")
    return ReviewRecord(decision, clean_text(note), clean_name(by, "--by"), now(), found)


def _as_airing_of(reference: ReferenceRecord, airing: AiringRecord) -> AiringRecord:
    """What differed from the old reference is dropped. What was not seen or heard stays."""
    whole_s = reference.duration_s
    first_s, last_s = airing.reference_start_s, airing.reference_end_s
    kept = tuple(each for each in airing.differences if each.kind not in ("lettering", "sound"))
    airing = replace(airing, differences=kept)
    lacking_s = airing.ends_lacking_s
    if last_s is None or abs((airing.reference_duration_s or 0) - whole_s) > COMPLETE_SLACK_S:
        first_s, last_s = 0.0, round(min(length_s(airing) * airing.speed, whole_s), 3)
        lacking_s = whole_s - last_s
        airing = replace(airing, coverage=round(last_s / whole_s, 4))
    complete = lacking_s <= COMPLETE_SLACK_S and not (airing.missing or airing.faults)
    return replace(
        airing,
        reference=reference.id,
        version=reference.version,
        title=reference.title,
        tags=reference.tags,
        reference_start_s=first_s,
        reference_end_s=last_s,
        reference_duration_s=whole_s,
        complete=complete,
        checked=(),
        interrupted=airing.interrupted and not complete,
        outdated=False,
        alternatives=(),
    )


def _publish(transaction: Any, entry: AiringRecord) -> None:
    post(transaction, *encode_event("airing", "withdrawn" if entry.is_rejected else "end", entry))
