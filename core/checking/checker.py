"""Runs the checks inside one feed's found airings, and holds each `end` until they are done."""

from dataclasses import dataclass, replace
from math import inf

from rerunwatch.core.airing import Findings
from rerunwatch.core.analysis.batch import Batch, Feedback
from rerunwatch.core.checking.check import Check, Needs
from rerunwatch.core.checking.end_card import EndCardCheck
from rerunwatch.core.checking.lettering.check import LetteringCheck
from rerunwatch.core.checking.sound import FeedSound, SoundCheck
from rerunwatch.core.matching import acceptance
from rerunwatch.core.matching.overlaps import is_outrun
from rerunwatch.core.matching.recent import Recent
from rerunwatch.core.matching.sighting import Sighting

MAX_HOLD_S = 1.0  # of the feed, and then up to its next batch: so `end` comes within 4 s
MAX_ROUNDS = 24  # of requests and answers for one `end`; they take none of the feed's time
MAX_STILLS = 32  # in one batch, which is about 8 MB


@dataclass(slots=True)
class _Checked:
    checks: list[Check]
    newest: Batch  # that they have been given
    ended_s: float = inf  # when its `end` was first held
    rounds: int = 0


class Checker:
    def __init__(self, recent: Recent) -> None:
        self._recent = recent
        self._checked: dict[Sighting, _Checked] = {}
        self._needs: list[Needs] = []
        self._urgent = False
        self._sound = FeedSound()

    def _checks(self, sighting: Sighting) -> list[Check]:
        """Each may narrow the versions down for those after it."""
        return [
            LetteringCheck(sighting),
            EndCardCheck(sighting, self._recent),
            SoundCheck(sighting, self._sound),
        ]

    def push(self, batch: Batch, running: list[Sighting], over: list[Sighting]) -> list[Sighting]:
        """Take a step in every likely airing. Returns those of `over` that may now be reported."""
        self._checked = {each: self._checked[each] for each in running if each in self._checked}
        self._sound.push(batch.sound)
        held = []
        for sighting in running:
            if sighting not in self._checked and _is_likely(sighting):
                self._checked[sighting] = _Checked(self._checks(sighting), batch)
            followed = sighting in self._checked and not is_outrun(sighting, running)
            if followed and self._step(sighting, batch, closing=batch.last or sighting in over):
                held.append(sighting)
        return [each for each in over if each not in held]

    def flush(self) -> None:
        """Nothing more can be decoded: each check concludes from what it has."""
        for sighting, checked in self._checked.items():
            unanswered = replace(checked.newest, stills={}, last=True)
            while self._step(sighting, unanswered, closing=True):
                pass

    def take_feedback(self) -> Feedback:
        """What the last steps need."""
        needs, urgent, self._needs, self._urgent = self._needs, self._urgent, [], False
        stills = list(dict.fromkeys(request for each in needs for request in each.stills))
        times = [each.listen_s for each in needs if each.listen_s is not None]
        return Feedback(
            stills=stills[:MAX_STILLS], listen_s=min(times, default=None), urgent=urgent
        )

    def _step(self, sighting: Sighting, batch: Batch, closing: bool) -> bool:
        """Whether its `end` is to be held."""
        checked, needs, done = self._checked[sighting], [], True
        checked.newest = batch
        for check in checked.checks:
            # A gap may outlast the packets from before it, so what has aired is checked now.
            needs.append(check.step(batch, ended=done and (closing or sighting.paused)))
            done &= not (needs[-1].stills or needs[-1].waiting)
        sighting.findings = Findings.join(check.findings for check in checked.checks)
        if not closing:
            checked.ended_s, checked.rounds = inf, 0
            self._needs += needs
            return False
        checked.ended_s, checked.rounds = min(checked.ended_s, batch.newest_s), checked.rounds + 1
        at_once = batch.last or any(each.stills for each in needs)
        hold_s = MAX_HOLD_S + max((each.late_s for each in needs if each.waiting), default=0)
        in_time = at_once or batch.newest_s < checked.ended_s + hold_s
        if held := not done and in_time and checked.rounds <= MAX_ROUNDS:
            self._needs += needs
            self._urgent |= at_once
        return held


def _is_likely(sighting: Sighting) -> bool:
    accepted = acceptance.is_airing if sighting.over else acceptance.is_under_way
    return accepted(sighting) or acceptance.may_be_still(sighting)
