"""What the pipeline reports: airings, and the breaks that they are in."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, Self

# A longer reference is a programme, inside which others air. What lies inside a shorter one, such
# as its own cut-down, is only a part of it.
PROGRAMME_S = 180.0
MAX_BREAK_S = 900.0  # European rules long allowed 12 minutes of adverts in an hour
MIN_SPOT_S, MAX_SPOT_S = 4.0, 125.0  # spots are sold from 5 s to two minutes long


@dataclass(frozen=True, slots=True)
class Evidence:
    """The look-up that led to an airing. A distance is None where a side had nothing to compare."""

    shot_start_s: float
    shot_end_s: float
    entropy: float | None  # history does not keep it
    appearance_distance: float
    motion_distance: float | None
    neighbour_start_s: float | None
    neighbour_appearance_distance: float | None
    neighbour_motion_distance: float | None


Aspect = Literal["picture", "lettering", "sound"]
DifferenceKind = Literal["lettering", "sound", "silent", "missing", "covered"]


@dataclass(frozen=True, slots=True)
class Difference:
    """A way in which an airing was not as its reference was delivered."""

    kind: DifferenceKind
    reference_start_s: float
    reference_end_s: float
    # Left, top, width and height, in shares of the 16:9 frame around the reference.
    region: tuple[float, float, float, float] | None = None
    # The reference's and the feed's, as WebP, for the proof.
    pictures: tuple[bytes, bytes] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Findings:
    """What checking has found in an airing."""

    differences: tuple[Difference, ...] = ()
    checked: tuple[Aspect, ...] = ()
    loudness_lufs: float | None = None

    @classmethod
    def join(cls, several: Iterable[Self]) -> Self:
        found = list(several)
        return cls(
            tuple(difference for each in found for difference in each.differences),
            tuple(aspect for each in found for aspect in each.checked),
            next((each.loudness_lufs for each in found if each.loudness_lufs is not None), None),
        )


@dataclass(frozen=True, slots=True)
class Airing:
    """One showing of a reference. Times are seconds from the feed's first picture."""

    serial: int  # the same in every event of one airing; counts up within one matcher
    reference: str
    version: int
    start_s: float
    end_s: float | None  # None until the airing is over
    detected_s: float
    reference_start_s: float
    reference_end_s: float | None
    coverage: float
    complete: bool  # in full and as delivered: it has no difference but `covered`
    score: float
    speed: float
    alternatives: tuple[str, ...]
    evidence: Evidence
    # What was frozen, black or lost inside it, in the reference's seconds. A playout that stalled,
    # and then went on from the same picture, leaves a stretch of no length.
    missing: tuple[tuple[float, float], ...] = ()
    differences: tuple[Difference, ...] = ()  # in order of time
    checked: tuple[Aspect, ...] = ("picture",)  # what was really compared
    loudness_lufs: float | None = None

    def shifted(self, by_s: float) -> Self:
        def moved(time_s: float | None) -> float | None:
            return None if time_s is None else time_s + by_s

        found = self.evidence
        return replace(
            self,
            start_s=self.start_s + by_s,
            end_s=moved(self.end_s),
            detected_s=self.detected_s + by_s,
            evidence=replace(
                found,
                shot_start_s=found.shot_start_s + by_s,
                shot_end_s=found.shot_end_s + by_s,
                neighbour_start_s=moved(found.neighbour_start_s),
            ),
        )


@dataclass(frozen=True, slots=True)
class Event:
    """Each `start` is followed by exactly one `end` or `withdrawn` with the same serial.

    A `withdrawn` repeats the airing of its `start`.
    """

    type: Literal["start", "end", "withdrawn"]
    airing: Airing


@dataclass(frozen=True, slots=True)
class Break:
    """As it would be closed now. Times are the feed's seconds."""

    start_s: float
    end_s: float
    spots: tuple[tuple[float, float], ...]  # the start and end of each
    counted: int  # how many of the first spots have a sure position
    cued: bool = False
    cue_offset_s: float | None = None  # by which its first picture came after its cue
    interrupted: bool = False  # its start or its end was not seen

    def shifted(self, by_s: float) -> Self:
        spots = tuple((start_s + by_s, end_s + by_s) for start_s, end_s in self.spots)
        return replace(self, start_s=self.start_s + by_s, end_s=self.end_s + by_s, spots=spots)


@dataclass(frozen=True, slots=True)
class BreakEvent:
    """Breaks do not overlap, so each `start` is followed by its own `end`."""

    type: Literal["start", "end"]
    found: Break
