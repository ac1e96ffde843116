"""Days of the week, as orders write them: M-F, Sa/Su, MTWTF-- or YYYYYNN. Monday is 0."""

import re
from functools import lru_cache
from itertools import pairwise, product

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.times.spellings import tidy

EVERY_DAY = frozenset(range(7))
_WORDS = {
    **dict.fromkeys(("daily", "all", "any", "every day", "all week", "ros"), EVERY_DAY),
    **dict.fromkeys(("weekday", "weekdays", "wkdy"), frozenset(range(5))),
    **dict.fromkeys(("weekend", "weekends", "wknd"), frozenset((5, 6))),
}
DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NAME = re.compile(
    r"(?:mon|tues|wednes|thurs|fri|satur|sun)days?|mon?|tu(?:es?)?|we(?:ds?)?|th(?:u(?:rs?)?)?|fri?"
    r"|sat?|sun?|[mtwrfsu]"
)
_LETTERS = {"r": (3,), "u": (6,)}  # for Thursday and Sunday, where each day has one letter
_OFF, _ON = "-_.n0 ", "xy1"


@lru_cache(maxsize=1024)
def read_weekdays(typed: str) -> frozenset[int]:
    text = re.sub(r" (?:to|thru|through) ", "-", tidy(typed))
    if text in _WORDS:
        return _WORDS[text]
    if days := _by_position(text):
        return days
    names, between = _NAME.findall(text), _NAME.split(text)
    if not 0 < len(names) <= 7 or re.search(r"[^-,/&+;._ ]", "".join(between).replace("and", "")):
        raise UserError(f"cannot read the days {typed!r}: write them as Mon-Fri or Sat, Sun")
    is_range = [gap.strip(" .") == "-" for gap in between[1:-1]]
    choices = list(product(*map(_meanings, names)))
    # T and S are told apart by their place, as days are listed in order.
    ordered = [days for days in choices if all(a < b for a, b in pairwise(days))]
    readings = {_spread(days, is_range) for days in ordered or choices}
    if len(readings) > 1:
        raise UserError(f"the days {typed!r} can be read in two ways: write Tu, Th, Sa or Su")
    return readings.pop()


def _by_position(text: str) -> frozenset[int]:
    """Seven marks from Monday on, or days numbered from 1 for Monday."""
    if len(text) == 7:
        marks = [(day, mark) for day, mark in enumerate(text) if mark not in _OFF]
        if all(mark in _ON or day in _meanings(mark) for day, mark in marks):
            return frozenset(day for day, _ in marks)
    digits = text.translate(str.maketrans("", "", _OFF if len(text) == 7 else ""))
    if len(text) > 2 and re.fullmatch("1?2?3?4?5?6?7?", digits):
        return frozenset(int(digit) - 1 for digit in digits)
    return frozenset()


def _meanings(name: str) -> tuple[int, ...]:
    return _LETTERS.get(name) or tuple(n for n in range(7) if DAY_NAMES[n].startswith(name[:2]))


def _spread(days: tuple[int, ...], is_range: list[bool]) -> frozenset[int]:
    spans = (pair for pair, spread in zip(pairwise(days), is_range, strict=True) if spread)
    return frozenset(days).union(
        (first + n) % 7 for first, last in spans for n in range((last - first) % 7)
    )
