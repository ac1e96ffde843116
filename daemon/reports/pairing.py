"""Giving each booking an airing of its own."""

from collections import deque
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

Slot = TypeVar("Slot", bound=Hashable)


def pair(wanted: Sequence[Slot], choices: Mapping[Slot, Sequence[str]]) -> dict[str, Slot]:
    """A largest matching: which slot gets each airing. Earlier slots and choices are preferred.

    A slot is wanted once for each booking of it. When all its choices are taken, their holders
    move to other choices if that makes room: an augmenting path.
    """
    holders: dict[str, Slot] = {}
    untried = {slot: iter(airings) for slot, airings in choices.items()}
    stuck: set[Slot] = set()  # no path leads through these, now or later
    for first in wanted:
        came_from: dict[Slot, tuple[Slot, str] | None] = {first: None}
        queue = deque([] if first in stuck else [first])
        while queue:
            slot = queue.popleft()
            free = next((airing for airing in untried[slot] if airing not in holders), None)
            if free is not None:
                holders[free] = slot
                while step := came_from[slot]:
                    slot, handed_over = step
                    holders[handed_over] = slot
                break
            for airing in choices[slot]:
                if (holder := holders[airing]) not in came_from and holder not in stuck:
                    came_from[holder] = slot, airing
                    queue.append(holder)
        else:
            stuck.update(came_from)
    return holders
