"""Choosing among the versions of one spot by their lettering, from the pictures at hand."""

from collections.abc import Iterator, Mapping, Sequence, Set

from rerunwatch.core.checking.lettering.cases import APART_S, Seen
from rerunwatch.core.checking.lettering.contests import Contest, Wording
from rerunwatch.core.checking.lettering.texts import Lettering, Text
from rerunwatch.core.references.library import Reference

FEW = 8  # wordings of one place; so many show whether it is worth opening all the others


def ruled_out(
    letterings: Mapping[Reference, Lettering],
    places: Sequence[Text],
    wrong: Set[Text],
    unclear: Set[Text],
    pool: Sequence[Seen],
) -> set[Reference]:
    """The versions that did not air. `wrong` and `unclear` are verdicts on the places' texts."""
    running = dict(letterings)
    # Once the place that varies has decided, the others need not be opened.
    for place in sorted(places, key=lambda text: (text not in wrong, -text.worth)):
        for seen in _pictures(place, pool):
            if len(running) > 1:
                for version in list(_losers(running, place, wrong, unclear, seen)):
                    del running[version]
    return letterings.keys() - running.keys()


def _pictures(place: Text, pool: Sequence[Seen]) -> list[Seen]:
    """One near its own moment, and one apart from that, whose background no longer favours it."""
    start_s, end_s = place.inner_span
    near = [seen for seen in pool if start_s <= seen.time <= end_s]
    near.sort(key=lambda seen: abs(seen.time - place.at_s))
    others = sorted(near[1:], key=lambda seen: abs(seen.time - near[0].time) < APART_S / 2)
    return near[:1] + others[:1]


def _losers(
    running: Mapping[Reference, Lettering],
    place: Text,
    wrong: Set[Text],
    unclear: Set[Text],
    seen: Seen,
) -> Iterator[Reference]:
    owners: dict[Wording, list[Reference]] = {}
    for version, lettering in running.items():
        wording = tuple(text for text in lettering.texts if shares_place(place, text))
        owners.setdefault(wording, []).append(version)
    lacking = [each for each in owners.pop((), []) if running[each].lacks(place)]
    wordings = list(owners)
    if len(wordings) + bool(lacking) < 2:
        return
    if len(wordings) > FEW and place not in wrong and not lacking:
        _, _, beaten = Contest(wordings[:: len(wordings) // FEW]).judge(seen.still)
        if not beaten:
            return
    best, plainly, beaten = Contest(wordings).judge(seen.still)
    beaten = {each for each in beaten if _is_fair(wordings[best], wordings[each], unclear)}
    if not wrong.isdisjoint(wordings[best]):
        plainly = False
    elif plainly:
        beaten |= {n for n, wording in enumerate(wordings) if not wrong.isdisjoint(wording)}
    if plainly:
        yield from lacking
    elif lacking and place in wrong:
        beaten = set(range(len(wordings)))
    for number in beaten:
        yield from owners[wordings[number]]


def _is_fair(winner: Wording, loser: Wording, unclear: Set[Text]) -> bool:
    """Of two that were pictured at other moments, one may win by what moves behind it."""
    texts = winner + loser
    if len({text.at_s for text in texts}) == 1 or not any(text.moving for text in texts):
        return True
    return any(text.plain for text in texts) and unclear.isdisjoint(winner)


def shares_place(text: Text, other: Text) -> bool:
    if not other.start_s <= text.at_s <= other.end_s:
        return False
    shared, taller = text.line & other.line, max(text.line.height, other.line.height)
    return shared.height > taller / 2 and shared.width > 0
