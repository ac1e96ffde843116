"""What the matcher reports."""

from dataclasses import dataclass
from typing import Literal

# A longer reference is a programme, inside which others air. What lies inside a shorter one, such
# as its own cut-down, is only a part of it.
PROGRAMME_S = 180.0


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
    complete: bool
    score: float
    speed: float
    alternatives: tuple[str, ...]
    evidence: Evidence
    # What was frozen, black or lost inside it, in the reference's seconds. A playout that stalled,
    # and then went on from the same picture, leaves a stretch of no length.
    missing: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True, slots=True)
class Event:
    """Each `start` is followed by exactly one `end` or `withdrawn` with the same serial."""

    type: Literal["start", "end", "withdrawn"]
    airing: Airing
