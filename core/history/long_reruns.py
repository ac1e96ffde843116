"""A long rerun is followed by its sound, so that the feed can be skimmed until it ends."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rerunwatch.core.alignment.stretch import MAX_SKIMMED_S
from rerunwatch.core.history.key_frames import SKEW_S, KeyFrameMatch
from rerunwatch.core.history.matches import HeardMatch, ReelMatch
from rerunwatch.core.history.repeats import MAX_SPOT_S
from rerunwatch.core.spans import Spans

LONG_S = MAX_SPOT_S  # each showing of a spot is worth its pictures
RELAY_S = 20.0  # except on a feed that only runs along behind another
SETTLED_S = 10.0  # of further pictures that match, before the sound takes over again
ALIKE = 0.8  # the residual within which two key frames may be of one shot
DOUBT_S = 7.0  # without such a pair or the same sound; the ring must still hold the last of them
BEFORE_END_S = 3.0  # of pictures that are decoded before the end, to place it


def _is_relay(match: ReelMatch) -> bool:
    """Whether it runs along behind its source, as a simulcast or a loop does."""
    return match.stretch.length_s > match.delay_s


def note_copy(match: ReelMatch) -> None:
    """While one showing of something long is decoded, the later ones need not be."""
    stretch = match.stretch
    if stretch.length_s > LONG_S and not (_is_relay(match) or isinstance(match, LongMatch)):
        span = stretch.reference_start_s, stretch.reference_end_s
        match.source.copied = list(Spans([*match.source.copied, span]))


def _may_be_skimmed(match: ReelMatch) -> bool:
    """Whether nothing is lost by it. A reference is made from one showing with all its pictures.

    A feed that relays another needs none, since what repeats there is decoded there.
    """
    stretch, source = match.stretch, match.source
    if _is_relay(match):
        return stretch.length_s > RELAY_S
    place_s = stretch.reference_end_s
    return stretch.length_s > LONG_S and (
        not source.was_skimmed((place_s, place_s + MAX_SKIMMED_S))
        or any(start_s < place_s < end_s - SETTLED_S for start_s, end_s in source.copied)
    )


class LongMatch(ReelMatch):
    """Key frames of two showings seldom coincide, so they tell only that the shots are alike."""

    proven, refuted = True, False

    def __init__(self, pictures: ReelMatch, heard: HeardMatch) -> None:
        self.reel, self.source, self.over = pictures.reel, pictures.source, False
        self.line, self.stretch = heard.line, pictures.stretch
        self.ending = False  # the pictures must take over
        self._heard = heard
        self._sure_s = self._alike_s = self._compared_s = pictures.stretch.end_s

    @classmethod
    def among(cls, running: Sequence[ReelMatch], heard: Sequence[HeardMatch]) -> "LongMatch | None":
        """One of these matches of pictures, if one of sound can take it over."""
        for match in filter(_may_be_skimmed, running):
            end_s = match.stretch.end_s
            is_new = isinstance(match, KeyFrameMatch) and end_s < match.carried_from_s + SETTLED_S
            if match.proven and not is_new and end_s > match.reel.end_s - MAX_SKIMMED_S:
                for each in (each for each in heard if each.matching and not each.over):
                    if each.proven and match.lies_on(each.source, each.line, end_s, 2 * SKEW_S):
                        return cls(match, each)
        return None

    @property
    def dense_from_s(self) -> float | None:
        in_doubt = self.ending or not self._heard.matching
        return self._sure_s - BEFORE_END_S if in_doubt else None

    def follow(self) -> None:
        if self.ending:
            return
        heard, self.line = self._heard, self._heard.line
        self._compare_pictures()
        end_s = max(heard.stretch.end_s, self._sure_s)
        self._sure_s = min(end_s, self._alike_s)
        end_s = end_s if end_s < self._sure_s + MAX_SKIMMED_S else self._sure_s
        place_s = self.line.to_reference(end_s)
        self.stretch = replace(self.stretch, end_s=end_s, reference_end_s=place_s)
        is_stale = self.reel.end_s - self._sure_s > DOUBT_S
        self.ending = heard.over or is_stale or not _may_be_skimmed(self)

    def handed_over(self) -> "LongMatch | KeyFrameMatch":
        """The match of pictures that carries it on, once those at its end have been decoded."""
        end_s = self._sure_s
        if self.ending and not self.reel.skimming and self.reel.end_s > end_s + 2 * SKEW_S:
            if pictures := KeyFrameMatch.under(self._heard, (end_s - BEFORE_END_S, end_s)):
                pictures.carry_on(self.stretch)
                return pictures
            self.over = True
        return self

    def _compare_pictures(self) -> None:
        seen = self.reel.samples(self._compared_s + 1e-3)
        for time, descriptor in zip(seen.times.tolist(), seen.descriptors, strict=True):
            place_s, self._compared_s = self.line.to_reference(time), time
            near = self.source.samples(place_s - MAX_SKIMMED_S, place_s + MAX_SKIMMED_S)
            if np.any(2 - 2 * near.descriptors @ descriptor < ALIKE):
                self._alike_s = time
