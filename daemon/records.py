"""What is stored, published and printed. Each record has the same fields in all three."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, field

from rerunwatch.core.airing import Aspect, Difference, DifferenceKind, Evidence
from rerunwatch.daemon.text import short_hash

COMPLETE_SLACK_S = 0.5  # what an airing may lack, as the matcher allows
MAX_REFERENCE_S = 6 * 3600

Decision = Literal["confirmed", "rejected", "reassigned", "added", "noted"]
End = Literal["head", "tail"]
ClockName = Literal["programme", "arrival", "given"]
Cause = Literal[
    "source_down",
    "signal_lost",
    "overload",
    "decoder_failed",
    "daemon_stopped",
    "daemon_killed",
    "feed_removed",
    "store_lost",
    "store_away",
    "handed_over",
    "no_room",
    "clock_stepped",
]
BookingVerdict = Literal[
    "aired",
    "covered",
    "partial",
    "silent",
    "wrong version",
    "wrong length",
    "wrong time",
    "missed",
    "not watched",
]
State = Literal["up", "down", "black", "frozen", "silent"]


class ReferenceRecord(Struct, frozen=True, kw_only=True):
    id: str
    version: int
    title: str
    tags: tuple[str, ...]
    duration_s: float
    shots: int
    in_s: float | None  # as asked for; None is the file's own end
    out_s: float | None
    added: datetime
    file: str
    sha256: str
    stamp: str  # the file's size and time, so that an untouched file need not be read again
    folder: str | None = None  # the watched folder whose file this is
    replaced: datetime | None = None  # when a newer version took its id
    absent: datetime | None = None  # since when its file has been gone from the watched folder
    notes: tuple[str, ...] | None = None  # what was trimmed, or suspected; None in format 1

    @property
    def content(self) -> tuple[str, float | None, float | None]:
        """Equal for two references that were made from the same pictures and sound."""
        return self.sha256, self.in_s, self.out_s

    @property
    def is_format_1(self) -> bool:
        """Its signatures are of pictures alone, until its file is read again."""
        return self.notes is None


class DifferenceRecord(Struct, frozen=True, omit_defaults=True):
    """A way in which an airing was not as its reference was delivered."""

    kind: DifferenceKind
    reference_start_s: float
    reference_end_s: float
    region: tuple[float, float, float, float] | None = None  # left, top, width and height
    blind: bool = False  # it is missing because the feed was not watched, so it may have aired


class ReviewRecord(Struct, frozen=True):
    """A person's latest decision about an airing."""

    decision: Decision
    note: str
    by: str
    at: datetime
    found: "AiringRecord | None"  # the machine's own entry, unless it has not found this airing


class BreakPlace(Struct, frozen=True):
    """The break that an airing was in."""

    id: str
    position: int | None  # from 1; None where the spots before it could not be counted


class AiringRecord(Struct, frozen=True, kw_only=True):
    id: str
    feed: str
    reference: str
    version: int
    title: str
    tags: tuple[str, ...]
    start: datetime | None
    end: datetime | None
    clock: ClockName | None
    timeline: str | None = None  # equal where `start_s` counts from the same zero, with no break
    start_s: float
    end_s: float | None
    detected_s: float
    reference_start_s: float
    reference_end_s: float | None
    reference_duration_s: float | None = None  # None, like `timeline`, in format 1
    coverage: float
    complete: bool  # it aired in full, and has no difference but `covered`
    differences: tuple[DifferenceRecord, ...] = ()  # in order of time
    checked: tuple[Aspect, ...] = ("picture",)  # what was really compared
    loudness_lufs: float | None = None
    interrupted: bool = False  # a blind spell, not the broadcaster, may have cut it short
    blind_ends: tuple[End, ...] = ()  # which of its lacking ends lie in one
    found_later: bool = False  # in the history, when its reference was added
    outdated: bool = False  # its version had been replaced when it aired
    score: float
    speed: float
    alternatives: tuple[str, ...]
    evidence: Evidence | None  # None if it was added by hand
    break_: BreakPlace | None = field(default=None, name="break")
    review: ReviewRecord | None = None

    @property
    def is_rejected(self) -> bool:
        return self.review is not None and self.review.decision == "rejected"

    @property
    def faults(self) -> set[DifferenceKind]:
        """The kinds of difference by which what was seen and heard is not the reference."""
        return {each.kind for each in self.differences} - {"missing", "covered"}

    @property
    def is_wrong_version(self) -> bool:
        return bool(self.differences and self.faults - {"silent"})

    @property
    def missing(self) -> tuple[DifferenceRecord, ...]:
        return tuple(each for each in self.differences if each.kind == "missing")

    @property
    def ends_lacking_s(self) -> float:
        """How much of the reference did not air before and after it, less any black."""
        spanned_s = (self.reference_end_s or 0) - self.reference_start_s
        inner_s = sum(each.reference_end_s - each.reference_start_s for each in self.missing)
        return (spanned_s - inner_s) / max(self.coverage, 1e-3) - spanned_s

    @property
    def whole(self) -> bool:
        """Whether it aired in full, though perhaps not as delivered."""
        if self.complete or self.missing or not self.faults:
            return self.complete
        return self.ends_lacking_s <= COMPLETE_SLACK_S


class SpotRecord(Struct, frozen=True, kw_only=True):
    """A place in a break. An unknown spot has no airing, reference or title."""

    position: int | None
    start: datetime | None
    end: datetime | None
    start_s: float
    end_s: float
    airing_id: str | None = None
    reference: str | None = None
    title: str | None = None


class BreakRecord(Struct, frozen=True, kw_only=True):
    id: str
    feed: str
    start: datetime | None
    end: datetime | None
    clock: ClockName | None
    timeline: str
    start_s: float
    end_s: float | None  # None while it lasts
    cued: bool
    cue_offset_s: float | None  # by which its first picture came after its cue
    interrupted: bool  # its start or its end was not seen
    spots: tuple[SpotRecord, ...]


class RerunRecord(Struct, frozen=True, kw_only=True):
    id: str
    feed: str
    start: datetime | None
    end: datetime | None
    clock: ClockName | None
    start_s: float
    end_s: float | None
    duration_s: float | None
    source_feed: str
    source_start: datetime | None
    source_end: datetime | None
    source_start_s: float
    source_end_s: float | None
    delay_s: float | None
    score: float


class StoredRerun(Struct, frozen=True, array_like=True):
    """A rerun, and what it takes to group it with others."""

    rerun: RerunRecord
    epoch_s: float  # the zero of its seconds, on the clock that all feeds share
    source_epoch_s: float
    on_cuts: tuple[bool, bool]
    other_sources: tuple[tuple[str, float, float, float, float, float], ...] = ()  # `OtherSource`

    @property
    def showing(self) -> tuple[str, float, float]:
        rerun, zero_s = self.rerun, self.epoch_s
        return rerun.feed, zero_s + rerun.start_s, zero_s + (rerun.end_s or 0)

    @property
    def source(self) -> tuple[str, float, float]:
        rerun, zero_s = self.rerun, self.source_epoch_s
        return rerun.source_feed, zero_s + rerun.source_start_s, zero_s + (rerun.source_end_s or 0)

    @property
    def place(self) -> str:
        """Mostly equal for reruns that start with the same pictures."""
        return short_hash(self.rerun.source_feed, round(self.source[1] / 2), length=12)


class BlindSpell(Struct, frozen=True, kw_only=True):
    id: str
    feed: str
    start: datetime
    end: datetime | None = None
    cause: Cause
    detail: str = ""


class BookingRecord(Struct, frozen=True, kw_only=True):
    """The verdict that was last published for a booking."""

    id: str
    feed: str
    verdict: BookingVerdict
    previous: BookingVerdict | None
    decided: datetime
    note: str
    spot: str
    booking: str
    line: int
    booked: datetime
    booked_until: datetime | None
    booked_length_s: float | None
    value: float | None
    currency: str
    columns: dict[str, str]
    airing_id: str | None
    reference: str | None
    aired: datetime | None
    late_s: float | None


class ChangeRecord(Struct, frozen=True):
    """A change that was made through the page."""

    id: str
    feed: str  # empty unless it concerns one
    at: datetime
    by: str
    action: str
    kind: str  # of its subject: airing, reference, repeat or feed
    subject: str  # its id
    detail: str


class OnAir(Struct, frozen=True):
    id: str
    reference: str
    title: str
    start: datetime | None


class FeedState(Struct, frozen=True, kw_only=True):
    feed: str
    state: State
    since: datetime
    cause: Cause | None
    detail: str
    on_air: tuple[OnAir, ...]
    in_break: bool = False
    daemon: str


class Checkpoint(Struct, frozen=True, kw_only=True):
    """What the next daemon needs to close a feed's books if this one is killed."""

    feed: str
    daemon: str
    watched_until: datetime | None  # None for a recording
    first_watched: datetime | None = None  # nothing before this is covered, or a blind spell
    on_air: tuple[AiringRecord, ...] = ()
    blind: BlindSpell | None = None
    rerun: StoredRerun | None = None  # the one under way
    last_break: BreakRecord | None = None  # as it would be closed now, if `in_break`
    in_break: bool = False
    source: str = ""  # tells another feed of the same name from this one


def describe_difference(difference: Difference) -> DifferenceRecord:
    first_s, last_s = float(difference.reference_start_s), float(difference.reference_end_s)
    region: Any = difference.region and tuple(round(float(each), 3) for each in difference.region)
    return DifferenceRecord(difference.kind, first_s, last_s, region)
