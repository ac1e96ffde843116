"""Checking one airing's lettering while it is on, and choosing the version."""

from collections.abc import Hashable, Iterator
from functools import cache

from rerunwatch.core.airing import Findings
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.checking.check import Needs, Part, parts
from rerunwatch.core.checking.lettering import additions, report, versions
from rerunwatch.core.checking.lettering.cases import (
    APART_S,
    KEY_FRAME_S,
    SAME_PICTURE_S,
    Case,
    Look,
    Seen,
    TextResult,
    examine,
)
from rerunwatch.core.checking.lettering.comparison import Verdict
from rerunwatch.core.checking.lettering.texts import SLACK_S, Lettering, Text
from rerunwatch.core.decoding.ring import RING_S
from rerunwatch.core.decoding.stills import StillRequest
from rerunwatch.core.matching.sighting import Sighting
from rerunwatch.core.references.library import Reference
from rerunwatch.core.spans import Span, overlap_s

OTHERS = 4  # versions whose lines are looked for too


class LetteringCheck:
    """Every picture that is fetched is kept, since it may serve other texts and other versions."""

    def __init__(self, sighting: Sighting) -> None:
        self.findings = Findings()
        self._sighting = sighting
        self._lettering = cache(lambda reference: Lettering.of(reference.signatures))
        self._cases: dict[Hashable, Case] = {}
        self._pool: list[Seen] = []
        self._answers: dict[Look, Seen | None] = {}
        self._asked: dict[StillRequest, tuple[Look, Part]] = {}
        self._parts: list[Part] = []
        self._results: list[TextResult] = []
        self._ended = self._chosen = False
        self._wrong: set[Span] = set()  # when the version that is followed has wrong lettering
        self._contested: set[Span] = set()  # those of them that no other version explains better
        self._oldest_s = sighting.line.to_reference(sighting.newest_s - RING_S + 1)

    def step(self, batch: Batch, ended: bool) -> Needs:
        for request, (look, part) in self._asked.items():
            still = batch.stills.get(request)
            seen = Seen(part.line.to_reference(still.time), still) if still else None
            self._answers[look] = seen
            self._pool += [seen] if seen else []
        ended |= self._sighting.over  # a slide's `end` may wait for longer than the packets last
        self._asked, self._parts, self._ended = {}, parts(self._sighting), ended
        self._chosen &= ended
        self._advance()
        is_last = ended and not (self._asked or self._chosen)
        # Wrong lettering is settled at once, as the daemon may be killed before the airing's end.
        if is_last or (not ended and self._wrong - self._contested):
            self._chosen, self._contested = is_last, self._contested | self._wrong
            self._choose()
            self._advance()
        return Needs(stills=list(self._asked))

    def _advance(self) -> None:
        """Take each case as far as the pictures at hand allow, and ask for the next ones."""
        reference = self._sighting.reference
        if (lettering := self._lettering(reference)) is None:
            self.findings, self._results = Findings(), []
            return
        own = [*self._own_cases(lettering), *self._addition_cases(reference, lettering)]
        self._answer(own)
        self._answer(others := [self._case(*each) for each in self._other_texts(lettering)])
        cases = own + others
        for look in sorted({case.look for case in cases if case.look}, key=_narrowest):
            self._ask(look)
        results = [result for case in own for result in case.results]
        self._wrong = {each.span for each in results if each.verdict is Verdict.DIFFERENT}
        if not (self._chosen or len(self._sighting.versions) == 1):
            results = [each for each in results if each.span in self._contested]
        self._report(results, lettering)

    def _answer(self, cases: list[Case]) -> None:
        for case in cases:
            while case.look and self._has_answer(case.look):
                case.answer(self._answers[case.look])

    def _report(self, results: list[TextResult], lettering: Lettering) -> None:
        found = self.findings.differences
        if results != self._results:  # or the proof would be drawn anew at each step
            self._results, found = results, tuple(report.differences(results))
        said = {each.verdict for each in results if each.text and each.text.promised}
        compared = Verdict.SAME in said and Verdict.UNCLEAR not in said and lettering.whole
        finished = self._chosen and not self._asked
        wrong = any(each.kind == "lettering" for each in found)
        self.findings = Findings(found, ("lettering",) if wrong or (compared and finished) else ())

    def _aired(self, lettering: Lettering) -> list[Text]:
        return [
            text
            for text in lettering.texts
            if any(overlap_s(text.inner_span, part.span) > APART_S for part in self._parts)
        ]

    def _case(self, text: Text, lettering: Lettering) -> Case:
        if text not in self._cases:
            start_s, end_s = text.inner_span
            span = min(max(start_s, self._oldest_s, self._parts[0].span[0]), end_s), end_s
            self._cases[text] = Case(examine(text, lettering, span, text.at_s))
        return self._cases[text]

    def _own_cases(self, lettering: Lettering) -> Iterator[Case]:
        for text in self._aired(lettering):
            yield self._case(text, lettering)
            if self._ended and self._sighting.signatures.still:
                # Another slide on the template may have taken its place, with no cut to show it.
                if (key := (text, "last")) not in self._cases:
                    end_s = min(text.inner_span[1], self._parts[-1].span[1] - 2 * APART_S)
                    span = max(text.inner_span[0], end_s - KEY_FRAME_S / 2), end_s
                    self._cases[key] = Case(examine(text, lettering, span, end_s))
                yield self._cases[key]

    def _addition_cases(self, reference: Reference, lettering: Lettering) -> Iterator[Case]:
        """In pictures that were fetched anyway, and at the end, where a dealer's name is added."""
        looks = {s.time // KEY_FRAME_S: Look(s.time, s.time, s.time) for s in self._pool[::-1]}
        if self._ended and self._parts:
            end_s = min(self._parts[-1].span[1], reference.signatures.lit[1]) - APART_S
            looks[-round(end_s)] = Look.within((end_s - KEY_FRAME_S, end_s), end_s - APART_S)
        for slot, look in looks.items():
            if (reference, slot) not in self._cases:
                self._cases[reference, slot] = Case(additions.examine(lettering, look))
            yield self._cases[reference, slot]

    def _other_texts(self, lettering: Lettering) -> Iterator[tuple[Text, Lettering]]:
        """Where the one that is followed has no line, or a bold one that does not fit."""
        others = self._sighting.versions[1:]
        judged = [text for text in lettering.texts if text.plain and text in self._cases]
        amiss = self._texts_that_are(Verdict.UNCLEAR, judged)
        amiss |= self._texts_that_are(Verdict.DIFFERENT, judged)
        for version in others[:: len(others) // OTHERS + 1]:
            if its := self._lettering(version):
                for text in self._aired(its):
                    if lettering.lacks(text) or any(_is_rival(own, text) for own in amiss):
                        yield text, its

    def _texts_that_are(self, verdict: Verdict, texts: list[Text]) -> set[Text]:
        results = (each for text in texts for each in self._cases[text].results)
        return {each.text for each in results if each.text and each.verdict is verdict}

    def _has_answer(self, look: Look) -> bool:
        """Whether a picture at hand will do, or none is to be had."""
        if look not in self._answers:
            start_s, end_s = look.start_s - SAME_PICTURE_S, look.end_s + SAME_PICTURE_S
            if near := [seen for seen in self._pool if start_s <= seen.time <= end_s]:
                self._answers[look] = min(near, key=lambda seen: abs(seen.time - look.at_s))
            elif self._is_due(look) and self._within_airing(look) is None:
                self._answers[look] = None
        return look in self._answers

    def _is_due(self, look: Look) -> bool:
        return self._ended or any(look.end_s + SLACK_S < part.span[1] for part in self._parts)

    def _within_airing(self, look: Look) -> tuple[Look, Part] | None:
        for part in self._parts:
            start_s = max(look.start_s, part.span[0] + SLACK_S)
            end_s = min(look.end_s, part.span[1] - SLACK_S)
            if start_s <= end_s:
                return Look.within((start_s, end_s), look.at_s), part
        return None

    def _ask(self, look: Look) -> None:
        # A picture that is on its way may serve this look too.
        served = any(look.start_s <= o.at_s <= look.end_s for o, _ in self._asked.values())
        if self._is_due(look) and not served and (within := self._within_airing(look)):
            (start_s, end_s, at_s), part = map(within[1].line.to_feed, within[0]), within[1]
            self._asked[StillRequest(start_s, end_s, at_s, self._sighting.view)] = look, part

    def _choose(self) -> None:
        sighting = self._sighting
        if len(sighting.versions) < 2 or not (lettering := self._lettering(sighting.reference)):
            return
        places = self._aired(lettering) + [text for text, _ in self._other_texts(lettering)]
        wrong = self._texts_that_are(Verdict.DIFFERENT, places)
        unclear = self._texts_that_are(Verdict.UNCLEAR, places)
        # The feed may well be nearer to a replaced version than to a poorer copy of the same spot.
        rivals = [
            e for e in sighting.versions if wrong or e is sighting.reference or not e.replaced
        ]
        letterings = {each: its for each in rivals if (its := self._lettering(each))}
        sighting.rule_out(versions.ruled_out(letterings, places, wrong, unclear, self._pool))


def _is_rival(own: Text, other: Text) -> bool:
    """One that was pictured at the same moment is contested in the pictures that are at hand."""
    return other.at_s != own.at_s and versions.shares_place(own, other)


def _narrowest(look: Look) -> tuple[float, float]:
    return look.end_s - look.start_s, look.at_s
