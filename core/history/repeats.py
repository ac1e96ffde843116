"""Grouping reruns into the things that repeat.

Each rerun is traced back to first showings. Those are cut into atoms wherever a rerun starts or
ends, and atoms that air together are joined again.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from rerunwatch.core.spans import Span, uncovered

SAME_END_S = 1.1  # the reruns of one thing agree on its ends to within this
TOUCHING_S = 1.5 * SAME_END_S  # between neighbours, each of which may be out at its end
MIN_ITEM_S = 3.5  # the shortest rerun, less what sampling takes off it
CLIPPED_S = 0.5  # by which a rerun may fall short of a stretch that it repeats
MAX_SPOT_S = 125.0  # a long form of two minutes
# How often, for each time together, an atom must air without its neighbour to be a thing apart.
APART_ON_CUT, APART_WITHIN_SHOT = 1.05, 2.5
# And, at a cut, how often it must air beside other things that repeat, as a spot in a break does.
APART_AMONG_OTHERS = 0.5


class Showing(NamedTuple):
    """A stretch of a feed, on the clock that all feeds share."""

    feed: str
    start_s: float
    end_s: float

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s

    def part(self, other: "Showing", start_s: float, end_s: float) -> "Showing":
        """What in this corresponds to a part of another showing of the same pictures."""
        pace = self.length_s / other.length_s
        times = (self.start_s + (time - other.start_s) * pace for time in (start_s, end_s))
        return Showing(self.feed, *times)


# For each showing that has breaks in it, the stretches around them.
Parts = Mapping[Showing, list[Showing]]


def shown_s(showing: Showing, parts: Parts) -> float:
    """Its length without its breaks."""
    return sum(part.length_s for part in parts.get(showing, [showing]))


class OtherSource(NamedTuple):
    """Another earlier showing of a rerun's pictures, or of some of them."""

    feed: str
    from_s: float  # into the rerun
    to_s: float
    start_s: float  # on the clock that all feeds share
    end_s: float
    epoch_s: float  # the zero of its feed's seconds, on that clock


class RerunLink(NamedTuple):
    """A rerun."""

    name: str  # whatever the caller knows it by
    showing: Showing
    source: Showing
    on_cuts: tuple[bool, bool]
    other_sources: Sequence[OtherSource] = ()


@dataclass(frozen=True, slots=True)
class Repeat:
    """One thing that has aired more than once."""

    showings: list[Showing]  # in order of time, clipped ones included
    whole: list[Showing]  # those of its full length
    link: str  # a rerun that starts with it, if there is one, for a thumbnail
    parts: Parts = field(default_factory=dict)

    @property
    def length_s(self) -> float:
        return median(shown_s(showing, self.parts) for showing in self.whole)


class _Copy(NamedTuple):
    """A part of a rerun, with the first showing of its pictures."""

    showing: Showing
    first: Showing
    link: RerunLink


@dataclass(eq=False, slots=True)
class _Atom:
    showings: list[Showing]
    starts_on_cut: float  # the share of reruns that say so
    ends_on_cut: float
    links: list[tuple[float, str]] = field(default_factory=list)  # how far into each it lies


_Copies = dict[str, list[_Copy]]  # by feed, in order of time


def _firsts(showing: Showing, copies: _Copies) -> list[tuple[Span, Showing]]:
    """Each part of a showing, with the first showing of its pictures."""
    known, parts = copies[showing.feed], []
    first = bisect_right(known, showing.start_s, key=lambda copy: copy.showing.end_s)
    last = bisect_left(known, showing.end_s, key=lambda copy: copy.showing.start_s)
    for copy in known[first:last]:
        span = max(copy.showing.start_s, showing.start_s), min(copy.showing.end_s, showing.end_s)
        parts.append((span, copy.first.part(copy.showing, *span)))
    new = uncovered(showing[1:], (span for span, _ in parts))
    parts += [(span, Showing(showing.feed, *span)) for span in new]
    return [(span, original) for span, original in sorted(parts) if span[1] - span[0] > SAME_END_S]


def _trace(links: Iterable[RerunLink]) -> _Copies:
    copies: _Copies = defaultdict(list)
    for link in sorted(links, key=lambda link: link.showing.end_s):
        if min(link.source.length_s, link.showing.length_s) >= SAME_END_S:
            copies[link.showing.feed] += [
                _Copy(link.showing.part(link.source, *span), original, link)
                for span, original in _firsts(link.source, copies)
            ]
    return copies


def _missed(links: list[RerunLink], copies: _Copies) -> Iterator[RerunLink]:
    """Links between first showings that a later rerun has shown to be of the same pictures."""
    linked: dict[str, list[Span]] = defaultdict(list)
    for link in links:
        for feed, from_s, to_s, *dates, _ in link.other_sources:
            own_feed, start_s, _ = link.showing
            own, source = Showing(own_feed, start_s + from_s, start_s + to_s), Showing(feed, *dates)
            for span, one in _firsts(own, copies):
                there = source.part(own, *span)
                for part, other in _firsts(there, copies):
                    earlier, later = sorted([one.part(there, *part), other], key=lambda s: s.end_s)
                    if earlier.feed == later.feed and later.start_s < earlier.end_s - SAME_END_S:
                        continue
                    for new in uncovered(later[1:], linked[later.feed]):
                        if new[1] - new[0] > SAME_END_S:
                            linked[later.feed].append(new)
                            pair = Showing(later.feed, *new), earlier.part(later, *new)
                            yield RerunLink(link.name, *pair, link.on_cuts)


def showings_of(stretch: Showing, links: Iterable[RerunLink]) -> Iterator[Showing]:
    """The other showings of a stretch: those that a rerun joins to it, then to those, and so on."""
    pairs: dict[str, list[tuple[Showing, Showing, str]]] = defaultdict(list)
    for name, showing, source, *_ in links:
        pairs[showing.feed].append((showing, source, name))
        pairs[source.feed].append((source, showing, name))
    waiting, followed = deque([stretch]), set[str]()
    while waiting:
        feed, start_s, end_s = waiting.popleft()
        for own, other, name in pairs[feed]:
            holds = own.start_s - CLIPPED_S < start_s < end_s < own.end_s + CLIPPED_S
            if holds and name not in followed:
                followed.add(name)
                waiting.append(other.part(own, start_s, end_s))
                yield waiting[-1]


def _boundaries(copies: list[_Copy]) -> list[tuple[float, float]]:
    """Where copies of one feed's first showings start or end, and how often at a cut."""
    ends = sorted(
        (time, on_cut and abs(own_s - link_s) < SAME_END_S)
        for showing, first, link in copies
        for time, own_s, link_s, on_cut in zip(
            first[1:], showing[1:], link.showing[1:], link.on_cuts, strict=True
        )
    )
    clusters: list[list[tuple[float, bool]]] = []
    for end in ends:
        if not clusters or end[0] - clusters[-1][0][0] > SAME_END_S:
            clusters.append([])
        clusters[-1].append(end)
    return [(median(time for time, _ in near), fmean(cut for _, cut in near)) for near in clusters]


def _atoms(copies: _Copies) -> Iterator[_Atom]:
    by_feed: dict[str, list[_Copy]] = defaultdict(list)
    for copy in (copy for of_feed in copies.values() for copy in of_feed):
        by_feed[copy.first.feed].append(copy)
    for feed, own in by_feed.items():
        boundaries = _boundaries(own)
        atoms = [_Atom([Showing(feed, a[0], b[0])], a[1], b[1]) for a, b in pairwise(boundaries)]
        middles = [(a[0] + b[0]) / 2 for a, b in pairwise(boundaries)]
        for showing, first, link in own:
            for atom in atoms[
                bisect_left(middles, first.start_s) : bisect_left(middles, first.end_s)
            ]:
                atom.showings.append(part := showing.part(first, *atom.showings[0][1:]))
                atom.links.append((part.start_s - link.showing.start_s, link.name))
        yield from (atom for atom in atoms if atom.links)


def _touch(one: Showing, other: Showing) -> bool:
    return one.feed == other.feed and abs(other.start_s - one.end_s) < TOUCHING_S


def _meet_at_cuts(one: _Atom, other: _Atom) -> bool:
    """As two spots do. A programme that gives way to a clipped airing is mostly within a shot."""
    return min(one.ends_on_cut, other.starts_on_cut) > 0.5


def _belong_together(one: _Atom, other: _Atom, together: int, elsewhere: int) -> bool:
    """A clipped airing leaves one side alone; neighbours in a break each air without the other.

    `elsewhere` is how often either meets a third atom at a cut, in place of the other.
    """
    alone = len(one.showings) - together, len(other.showings) - together
    on_cut = one.ends_on_cut if alone[0] >= alone[1] else other.starts_on_cut
    if min(alone) > (0 if one.ends_on_cut or other.starts_on_cut else together / 2):
        return False
    are_long = min(one.showings[0].length_s, other.showings[0].length_s) >= MIN_ITEM_S
    if are_long and elsewhere >= together * APART_AMONG_OTHERS:
        return False
    return max(alone) < together * (APART_ON_CUT if on_cut > 0.5 else APART_WITHIN_SHOT)


def _chains(timeline: list[tuple[Showing, _Atom]]) -> list[list[_Atom]]:
    pairs = Counter((a[1], b[1]) for a, b in pairwise(timeline) if _touch(a[0], b[0]))
    chain_of = {atom: [atom] for _, atom in timeline}
    at_cuts = Counter({pair: count for pair, count in pairs.items() if _meet_at_cuts(*pair)})
    followed = Counter(one for one, _ in at_cuts.elements())
    preceded = Counter(other for _, other in at_cuts.elements())
    for (one, other), together in pairs.most_common():
        head, tail = chain_of[one], chain_of[other]
        free = head is not tail and head[-1] is one and tail[0] is other
        elsewhere = max(followed[one], preceded[other]) - at_cuts[one, other]
        if free and _belong_together(one, other, together, elsewhere):
            head += tail
            chain_of.update(dict.fromkeys(tail, head))
    return [chain for atom, chain in chain_of.items() if chain[0] is atom]


def most_aired_first(repeats: Iterable[Repeat]) -> list[Repeat]:
    return sorted(repeats, key=lambda repeat: (-len(repeat.showings), repeat.showings[0]))


def find_repeats(links: Iterable[RerunLink]) -> list[Repeat]:
    """The things that repeat, the most often aired first."""
    copies = _trace(links := list(links))
    if missed := list(_missed(links, copies)):
        copies = _trace(links + missed)
    atoms = _atoms(copies)
    timeline = sorted(((s, atom) for atom in atoms for s in atom.showings), key=lambda p: p[0])
    chains = _chains(timeline)
    place = {
        atom: (number, at) for number, chain in enumerate(chains) for at, atom in enumerate(chain)
    }
    runs: dict[int, list[list[Showing]]] = defaultdict(list)
    expected = None
    for showing, atom in timeline:
        number, at = place[atom]
        if (number, at) != expected or not _touch(runs[number][-1][-1], showing):
            runs[number].append([])
        runs[number][-1].append(showing)
        expected = number, at + 1
    found = []
    for number, own in runs.items():
        own.sort(key=lambda run: run[0].start_s)
        showings = [run[0]._replace(end_s=run[-1].end_s) for run in own]
        most = max(map(len, own))
        whole = [showing for showing, run in zip(showings, own, strict=True) if len(run) == most]
        repeat = Repeat(showings, whole, min(chains[number][0].links)[1])
        if repeat.length_s >= MIN_ITEM_S:
            found.append(repeat)
    return most_aired_first(found)
