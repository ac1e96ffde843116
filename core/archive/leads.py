"""Which of the archive's answers are worth fetching the history for."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rerunwatch.core.archive.places import PER_S

# When a sketch was shown, and the place of one that is so many bits from it.
ANSWER = np.dtype([("time", "<f8"), ("place", "<i8"), ("bits", "<i8")])
Answers = NDArray[Any]

# Nine in ten copies of a picture are within 40 bits, and one in 10,000 other pictures within 57.
NEAR_BITS, FAR_BITS = 46, 62  # a copy through a poor chain may be as far as the second
# An answer weighs as many bits as it is nearer than that. One very near copy gives this much, and
# so do two fair ones in step.
MIN_WEIGHT = 24
MAX_FAR_LEADS = 60  # most are other footage, of which a larger archive has ever more
IN_STEP_S = 2.5  # by which two showings may differ in when they were sketched


class Lead(NamedTuple):
    """Answers that lie on one line through time."""

    weight: int
    times: list[float]
    places: list[int]


def leads(answers: Answers, near: int = NEAR_BITS) -> list[Lead]:
    """The weightiest first."""
    answers = answers[answers["bits"] < near]
    origins = answers["place"] - np.rint(answers["time"] * PER_S).astype(np.int64)
    order = origins.argsort()
    origins, answers, found = origins[order], answers[order], []
    weights = np.append(0, (near - answers["bits"]).cumsum())
    ends = origins.searchsorted(origins + round(IN_STEP_S * PER_S), "right")
    totals, taken = weights[ends] - weights[:-1], np.zeros(len(answers), bool)
    for first in (-totals).argsort()[: np.count_nonzero(totals >= MIN_WEIGHT)].tolist():
        if not taken[line := slice(first, ends[first])].any():
            taken[line] = True
            # A slow scene answers one question several times, and only the best of those counts.
            best = {
                time: rest for time, *rest in np.sort(answers[line], order="bits")[::-1].tolist()
            }
            weight = sum(near - bits for _, bits in best.values())
            if weight >= MIN_WEIGHT:
                found.append(Lead(weight, list(best), [place for place, _ in best.values()]))
    return sorted(found, reverse=True)


def all_leads(answers: Answers) -> list[Lead]:
    """For looking back, which can afford to try the best of the poorer ones too."""
    found = leads(answers)
    places = [place for lead in found for place in lead.places]
    return found + leads(answers[~np.isin(answers["place"], places)], FAR_BITS)[:MAX_FAR_LEADS]
