"""Cues that mark breaks, and their way from a source's bytes onto its timeline."""

from collections import deque
from dataclasses import dataclass, replace
from typing import Literal

WRAP_S = (1 << 33) / 90_000
MAX_CUES = 256  # that wait in a queue; a break has a few
# A splice further from its cue than this is on another clock, as after remuxing.
MAX_EARLY_S, MAX_LATE_S = 600.0, 60.0


@dataclass(frozen=True, slots=True)
class Cue:
    """A message that a stretch of adverts begins or ends, or that it is called off."""

    action: Literal["out", "in", "cancel"]
    family: str  # an `in` ends only stretches of its own family; "" is of every family
    event: str = ""
    time_s: float | None = None  # by the stream's clock; None for the next picture
    offset_s: float = 0.0  # from that time
    duration_s: float | None = None
    auto_return: bool = False  # no `in` need follow
    ongoing: bool = False  # it names no moment, so a repeat of it would mean a later one
    service: int | None = None  # of a multiplex
    sent_s: float = 0.0  # where it came, once it is on a timeline


class ServiceCues:
    """Each cue waits for the first packet that follows it in the bytes."""

    def __init__(self) -> None:
        self.coming: deque[tuple[int, Cue]] = deque(maxlen=MAX_CUES)  # with its byte position
        self._placed: deque[Cue] = deque(maxlen=MAX_CUES)

    def place(self, position: float, now_s: float, shift_s: float) -> None:
        """A packet is at `now_s` on the timeline, which adds `shift_s` to stated times."""
        while self.coming and self.coming[0][0] <= position:
            cue = self.coming.popleft()[1]
            ahead_s = 0.0
            if cue.time_s is not None:
                ahead_s = (cue.time_s + shift_s - now_s + WRAP_S / 2) % WRAP_S - WRAP_S / 2
            if -MAX_LATE_S <= ahead_s <= MAX_EARLY_S:
                time_s = now_s + ahead_s + cue.offset_s
                self._placed.append(replace(cue, time_s=time_s, offset_s=0.0, sent_s=now_s))

    def carry_over(self) -> None:
        """The bytes have ended, so what still waits is for the first packet of the next ones."""
        self.coming = deque(((0, cue) for _, cue in self.coming), MAX_CUES)

    def take(self, origin_s: float) -> tuple[Cue, ...]:
        """Those that have been placed, in seconds from `origin_s`."""
        cues = tuple(
            replace(cue, time_s=(cue.time_s or 0) - origin_s, sent_s=cue.sent_s - origin_s)
            for cue in self._placed
        )
        self._placed.clear()
        return cues
