"""Examining one text, from as few pictures as will do.

A text is first looked for in a key frame, which is cheap to decode, and mostly that settles it.
If not, its own moment is decoded, where even a moving background is the reference's. What is wrong
there counts only once a further picture is wrong in the same way.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import NamedTuple

from rerunwatch.core.checking.lettering.comparison import Comparer, Verdict
from rerunwatch.core.checking.lettering.texts import Lettering, Text
from rerunwatch.core.decoding.stills import Still
from rerunwatch.core.pictures.boxes import Box
from rerunwatch.core.spans import Span

APART_S = 0.2  # between two pictures, for a ticker to have moved
PICTURE_S = 0.04  # by which a change of picture rate may move a picture
SAME_PICTURE_S = 0.021
KEY_FRAME_S = 2.0  # most feeds have a key frame this often


class Look(NamedTuple):
    """A key frame between two of the reference's times or, failing that, the picture at a third."""

    start_s: float
    end_s: float
    at_s: float

    @classmethod
    def within(cls, span: Span, near_s: float) -> "Look":
        return cls(*span, min(max(near_s, span[0]), span[1]))

    @classmethod
    def apart(cls, span: Span, time: float) -> "Look":
        """At another picture of a span, on the side of a time that has more room."""
        first_s, last_s = max(span[0], time - KEY_FRAME_S), min(span[1], time + KEY_FRAME_S)
        if last_s - time >= time - first_s:
            return cls.within((min(time + APART_S, last_s), last_s), time + 2 * APART_S)
        return cls.within((first_s, max(time - APART_S, first_s)), time - 2 * APART_S)


class Seen(NamedTuple):
    time: float  # in the reference
    still: Still


class TextResult(NamedTuple):
    verdict: Verdict
    span: Span
    box: Box
    text: Text | None = None  # None for lettering that only the feed has
    still: Still | None = None  # the picture that shows a difference


# It yields looks, and is sent what they show, or None for one that cannot be had.
Examination = Generator[Look, Seen | None, list[TextResult]]


@dataclass(eq=False, slots=True)
class Case:
    """An examination under way: it waits for `look`, or has its `results`."""

    examination: Examination
    look: Look | None = None
    results: tuple[TextResult, ...] = ()

    def __post_init__(self) -> None:
        self.answer(None)

    def answer(self, seen: Seen | None) -> None:
        try:
            self.look = self.examination.send(seen)
        except StopIteration as end:
            self.look, self.results = None, tuple(end.value)


def examine(text: Text, lettering: Lettering, span: Span, own_s: float) -> Examination:
    """Within a span for which the text is on. At `own_s` its background is as it was pictured."""
    seen = yield Look.within((span[0], min(span[1], span[0] + KEY_FRAME_S)), own_s)
    comparer = Comparer(text, lettering)
    at_its_moment = bool(seen and abs(seen.time - own_s) <= SAME_PICTURE_S)
    reading = seen and comparer.read(seen.still, at_its_moment)
    if not at_its_moment and (not reading or reading.verdict is Verdict.UNCLEAR):
        seen = yield Look(own_s, own_s, own_s)
        reading = seen and comparer.read(seen.still, at_its_moment=True)
    if not seen or not reading:
        return [TextResult(Verdict.UNCLEAR, text.span, text.line, text)]
    verdict = reading.verdict
    if reading.wrong.any() or (verdict is Verdict.UNCLEAR and text.promised):
        other = yield Look.apart(span, seen.time)
        verdict = Verdict.UNCLEAR
        if other and other.still is not seen.still:
            verdict = comparer.confirm(reading, seen.still, other.still)
    if verdict is Verdict.DIFFERENT and comparer.is_within_unrest(reading):
        for time in (seen.time - PICTURE_S, seen.time + PICTURE_S):
            beside = yield Look(time, time, time)
            if beside and comparer.is_explained(reading, beside.still):
                return [TextResult(Verdict.UNCLEAR, text.span, text.line, text, seen.still)]
    return [TextResult(verdict, text.span, text.line, text, seen.still)]
