"""Where the spot lies in a master: after its bars, slate and clock, and before its tail.

A slate and a spot that opens on a title can look the same. So each possible in and out point is
weighed, and where that leaves doubt, the lengths in which air time is sold decide. What is still
in doubt then is kept, and the user is told.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import product
from typing import NamedTuple

from rerunwatch.core.references.survey import Kind, Run

MASTERING_CODECS = {"prores", "dnxhd", "jpeg2000", "v210"}
MAX_LEADER_S = 300.0
SPOT_LENGTHS_S = (6, *range(5, 65, 5), 75, 90, 120, 150, 180)
HOLD_S = 10.0  # British delivery rules freeze the last picture for this long
MIN_BARS_S = MIN_SLATE_S = MIN_PADDING_S = 0.95  # less black at an end is the spot's own
MIN_PAUSE_S = 0.38  # of black; ten pictures
FADE_BLACK_S = 0.5  # of the pause, at most, may be the start of the spot's own fade
PAUSE_S, LONG_PAUSE_S = 0.8, 1.5
SLATE_S, MASTERED_SLATE_S = 4.9, 1.95  # outside a mastering format, a shorter one may be a title

# How sure a point is. A faint one is only mentioned, and only if it gives a spot's length. A
# possible one is taken if it gives one, and a likely one unless only the file with it has one.
FAINT, POSSIBLE, LIKELY, CERTAIN = range(4)


class Heard(Enum):
    SILENCE = auto()
    TONE = auto()
    PROGRAMME = auto()


Listener = Callable[[float, float], Heard | None]


class Point(NamedTuple):
    time: float
    weight: int
    what: str = ""  # lies beyond it


@dataclass(frozen=True)
class Trim:
    in_s: float
    out_s: float
    notes: list[str]


def find_trim(
    runs: list[Run],
    picture_s: float,
    *,
    mastered: bool,
    listen: Listener,
    in_s: float | None,
    out_s: float | None,
) -> Trim:
    """The points that are not given, and what the user should know of them."""
    end_s = runs[-1].end_s

    def is_spot(first: Point, last: Point) -> bool:
        length_s = last.time - first.time  # at 29.97 pictures a second, a thousandth longer
        return any(
            -1.1 < (length_s - s) / picture_s < 1.1 + s / 1000 / picture_s for s in SPOT_LENGTHS_S
        )

    ins = _ins(runs, picture_s, mastered, listen)
    first = _surest(ins)
    outs = [Point(end_s, POSSIBLE), *_out_points(runs, first, listen)]
    last = _surest(outs)
    if any(point.weight == CERTAIN for point in ins):  # after bars, no slate is part of the spot
        ins = ins[ins.index(first) :]
    if sure := [point for point in outs if point.weight == CERTAIN]:
        outs = outs[outs.index(sure[-1]) :]
    if in_s is not None:
        ins = [first := Point(in_s, CERTAIN)]
    if out_s is not None:
        outs = [last := Point(out_s, CERTAIN)]
    if not is_spot(first, last):
        pairs = [(a, b) for a, b in product(ins, outs) if a.weight and b.weight and is_spot(a, b)]
        if first.weight >= LIKELY:  # a file that has a tail has a leader too
            pairs = [(a, b) for a, b in pairs if a.what or a is first or not b.what]
        first, last = max(pairs, key=_merit, default=(first, last))
    notes = [*_trimmed(first, last, end_s), *_doubts(first, last, ins, outs, is_spot)]
    return Trim(first.time, last.time, notes)


def programme_start_s(
    runs: list[Run], picture_s: float, *, mastered: bool, listen: Listener
) -> float:
    """The in point of what has no spot's length, which its opening is enough to tell."""
    return _surest(_ins(runs, picture_s, mastered, listen)).time


def _ins(runs: list[Run], picture_s: float, mastered: bool, listen: Listener) -> list[Point]:
    return [Point(0, POSSIBLE), *_in_points(runs, picture_s, mastered, listen)]


def _trimmed(first: Point, last: Point, end_s: float) -> Iterator[str]:
    if first.what:
        yield (
            f"trimmed {first.what} from its start: the reference begins {first.time:.2f} s "
            "into the file (--in 0 undoes that)"
        )
    if last.what:
        yield (
            f"trimmed {last.what} from its end: the reference ends {last.time:.2f} s "
            f"into the file (--out {end_s:.2f} undoes that)"
        )


def _doubts(
    first: Point,
    last: Point,
    ins: list[Point],
    outs: list[Point],
    is_spot: Callable[[Point, Point], bool],
) -> Iterator[str]:
    """The innermost point at each end that was passed over, but may yet be right."""
    settled = is_spot(first, last)

    def may_begin(point: Point) -> bool:
        if point.weight == POSSIBLE:
            return is_spot(point, last) or ("slate" in point.what and not settled)
        return point.weight >= LIKELY or (is_spot(point, last) and not settled)

    def may_end(point: Point) -> bool:
        return not settled and (point.weight >= LIKELY or is_spot(first, point))

    ends = (ins, may_begin, "open", "begins", "--in"), (outs, may_end, "end", "ends", "--out")
    for points, may_be, verb, edge, option in ends:
        inner = [p for p in points if first.time + FADE_BLACK_S < p.time < last.time and may_be(p)]
        for point in inner[-1:]:
            yield (
                f"may {verb} with {point.what}, which was kept: if the spot {edge} "
                f"{point.time:.2f} s into the file, add it with {option} {point.time:.3f}"
            )


def _merit(pair: tuple[Point, Point]) -> tuple[int, int, float]:
    """The surest points; then those that shed only black; then those that keep the most."""
    first, last = pair
    padded = sum(point.what == "black" for point in pair)
    return first.weight + last.weight, padded, last.time - first.time


def _surest(points: list[Point]) -> Point:
    """The innermost point that needs no length to speak for it."""
    return next((point for point in reversed(points) if point.weight >= LIKELY), points[0])


def _in_points(
    runs: list[Run], picture_s: float, mastered: bool, listen: Listener
) -> Iterator[Point]:
    """The start of each run of pictures that only bars, black and graphics come before."""
    past_bars = False
    for index, run in enumerate(runs[1:], 1):
        leader, before = runs[:index], runs[index - 1]
        if not before.graphic or before.end_s > MAX_LEADER_S or index > 100:
            return
        if run.kind is not Kind.PICTURE:
            continue
        pause_s = before.length_s if before.kind is Kind.BLACK else 0.0
        bars = [each for each in leader if _is_bars(each)]
        slates = [each for each in leader if each.kind is Kind.PICTURE]
        if bars and not past_bars and all(each.plain for each in slates):
            weight, past_bars = CERTAIN, True
        elif slates:
            weight = _slate_weight(slates, pause_s, mastered or bool(bars))
            rest = runs[index:]  # a spot may be one still, with a slate after it
            weight -= all(each.graphic for each in rest) and _length_s(rest) < SLATE_S
            weight = min(weight + _sound_weight(slates[-1], run, listen), LIKELY)
        else:
            heard = listen(0, run.start_s) is Heard.PROGRAMME if pause_s >= MIN_PADDING_S else True
            weight = -1 if heard else POSSIBLE
        if weight >= FAINT:
            # A fade's outermost picture is black, but belongs to the programme.
            early_s = picture_s if run.fades_in and pause_s else 0
            yield Point(run.start_s - early_s, weight, _name(leader))
            for start_s in (runs[-1].end_s - length_s for length_s in SPOT_LENGTHS_S):
                if 0 < early_s < run.start_s - start_s <= min(FADE_BLACK_S, pause_s - MIN_PAUSE_S):
                    yield Point(start_s, min(weight, POSSIBLE), _name(leader))


def _slate_weight(slates: list[Run], pause_s: float, mastered: bool) -> int:
    shown_s, last = _length_s(slates), slates[-1]
    card = all(each.plain for each in slates) and last.still and not last.fades_out
    if mastered:
        likely = pause_s >= PAUSE_S and shown_s >= MASTERED_SLATE_S
    else:
        likely = pause_s >= (PAUSE_S if card else LONG_PAUSE_S) and shown_s >= SLATE_S
    if likely:
        return LIKELY
    if pause_s < MIN_PAUSE_S or shown_s < MIN_SLATE_S:
        return FAINT + mastered if card and shown_s >= MASTERED_SLATE_S else -2
    return POSSIBLE if (last.plain or shown_s >= SLATE_S) and not last.fades_out else FAINT


def _sound_weight(slate: Run, after: Run, listen: Listener) -> int:
    """A spot's sound starts with its first picture. A slate has none, or a tone."""
    heard = listen(slate.start_s, after.start_s)
    if heard is Heard.PROGRAMME:
        return -1
    return heard is not None and listen(after.start_s, after.end_s) is Heard.PROGRAMME


def _out_points(runs: list[Run], first: Point, listen: Listener) -> Iterator[Point]:
    """The end of each run of pictures that only bars, black and graphics follow, last first."""
    led, slated = first.weight >= LIKELY, False
    for index in range(len(runs) - 1, max(len(runs) - 100, -1), -1):
        run, tail = runs[index], runs[index + 1 :]
        if run.end_s <= first.time + 1e-3:
            return
        if run.kind is not Kind.PICTURE:
            continue
        pause_s = tail[0].length_s if tail and tail[0].kind is Kind.BLACK else 0.0
        if not slated and any(map(_is_bars, tail)):
            weight = CERTAIN
        elif not slated:
            weight = POSSIBLE if led or pause_s >= MIN_PADDING_S else -1
            weight += led and pause_s >= MIN_PAUSE_S
        else:  # an end card looks like a slate, so only a pause and the length can tell
            weight = POSSIBLE if pause_s >= PAUSE_S else FAINT if led else -1
        if FAINT <= weight <= POSSIBLE and listen(run.end_s, runs[-1].end_s) is Heard.PROGRAMME:
            weight -= 1
        if tail and weight >= FAINT:
            yield Point(run.end_s, weight, _name(tail))
        if run.held_s >= HOLD_S and not slated:
            yield Point(run.end_s - HOLD_S, LIKELY if led else FAINT, "a held last picture")
        if not (run.graphic and run.plain):
            return
        slated = True


def _is_bars(run: Run) -> bool:
    return run.kind is Kind.BARS and run.length_s >= MIN_BARS_S


def _length_s(runs: list[Run]) -> float:
    return sum(run.length_s for run in runs if run.kind is Kind.PICTURE)


def _name(runs: list[Run]) -> str:
    names = {Kind.BARS: "bars", Kind.PICTURE: "a slate", Kind.BLACK: "black"}
    *others, last = (name for kind, name in names.items() if any(r.kind is kind for r in runs))
    return f"{', '.join(others)} and {last}" if others else last
