"""Checking the end card of a reference in format 1, which has no other lettering stored."""

from rerunwatch.core.airing import Difference, Findings
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.checking.check import Needs
from rerunwatch.core.matching.recent import Recent
from rerunwatch.core.matching.sighting import Sighting
from rerunwatch.core.matching.view_search import is_standard
from rerunwatch.core.pictures.images import framed_luma
from rerunwatch.core.references import cards

MAX_RESIDUAL = 0.04  # a poorer feed may have lost the strokes by itself
BEFORE_S, AFTER_S = 0.7, 0.25  # around the card, over which its lettering stays put


class EndCardCheck:
    """A right card says nothing of the spot's other lettering, so it does not count as checked."""

    def __init__(self, sighting: Sighting, recent: Recent) -> None:
        self.findings = Findings()
        self._sighting, self._recent = sighting, recent
        self._compared = False

    def step(self, batch: Batch, ended: bool) -> Needs:
        if (ended or self._sighting.over) and not self._compared:
            self._compare()
        return Needs()

    def _compare(self) -> None:
        sighting = self._sighting
        signatures, stretch, view = sighting.signatures, sighting.stretch, sighting.view
        is_exact = is_standard(view) and not view.hides and stretch.residual < MAX_RESIDUAL
        if not is_exact or not (bold := signatures.card_lettering()).any():
            return
        time = sighting.line.to_feed(signatures.card_s)
        pictures = self._recent.since(time - BEFORE_S, min(time + AFTER_S, stretch.end_s))
        if len(pictures) < 2 or time > stretch.end_s:
            return
        self._compared = True
        chosen = dict.fromkeys([len(pictures) - 1, len(pictures) // 2, 0])
        seen = [framed_luma(pictures[index : index + 1], view) for index in chosen]
        if region := cards.absent_lettering(signatures.card(), bold, seen):
            span = max(signatures.card_s - BEFORE_S, 0), signatures.lit[1]
            self.findings = Findings((Difference("lettering", *span, region),), ("lettering",))
