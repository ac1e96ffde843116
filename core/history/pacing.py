"""When the history needs more of a feed than its key frames and its sound."""

from collections import deque
from math import inf

from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.decoding.intake import UNSETTLED_S
from rerunwatch.core.history.history import History, HistoryHit
from rerunwatch.core.history.key_frames import KeyFrameMatch
from rerunwatch.core.history.matches import ReelMatch
from rerunwatch.core.history.matching import LIKELY_EVIDENCE, HistoryMatcher, is_earlier
from rerunwatch.core.history.reels import Mark, Reel
from rerunwatch.core.history.segments import LONE
from rerunwatch.core.sound.levels import STEP_S, audible_span

HOLD_S = 3.0  # of decoding after the last reason for it, in which its pieces are looked up
MAX_UNHEARD_S = 3.0  # longer than a pause in speech
LEAD_S = 1.5  # of pictures before a match of sound, which may begin with a pause

# The same pictures under other sound show as two unlike key frames that hit one line.
HITS, MIN_COSINE, UNLIKE_COSINE = 8, 0.86, 0.8
REMEMBERED, SAME_LINE_S = 3, 2.2  # key frames; and the time by which two showings' may be apart
SCENE_S = 120.0  # within which a feed's own scene comes back to the same angles


def _is_likely(match: ReelMatch) -> bool:
    is_heard = isinstance(match, KeyFrameMatch) and match.is_heard
    return is_heard or match.proven or match.stretch.evidence > LIKELY_EVIDENCE


class Pacer:
    """A first showing is skimmed. What may be a second one is decoded from its start."""

    def __init__(self, history: History, reel: Reel, matcher: HistoryMatcher) -> None:
        self._history, self._reel, self._matcher = history, reel, matcher
        self._until_s = self._heard_s = -inf
        self._earlier: deque[tuple[Mark, list[HistoryHit]]] = deque(maxlen=REMEMBERED)

    def push(self, batch: Batch, marks: list[Mark]) -> float | None:
        """The time from which pictures are needed, or None while key frames will do."""
        now_s, matcher = self._reel.end_s, self._matcher
        starts = [heard.stretch.start_s - LEAD_S for heard in matcher.uncompared]
        if batch.sound and (audible := audible_span(batch.sound[0].frames)):
            self._heard_s = batch.sound[0].first * STEP_S + audible[1]
        if now_s - self._heard_s > MAX_UNHEARD_S:
            starts.append(self._heard_s - LEAD_S)
        if long := matcher.long:
            self._earlier.clear()
            starts += [] if long.dense_from_s is None else [long.dense_from_s]
        elif any([self._may_repeat(mark) for mark in marks if mark.flags & LONE]):  # noqa: C419
            starts.append(-inf)
        # Only its neighbours tell when a still came and went.
        if batch.frozen or (not long and any(map(_is_likely, matcher.running))):
            starts.append(now_s)
        if starts:
            self._until_s = batch.newest_s + HOLD_S
        # The matcher cannot go back a second time, so it gets what it may be in doubt about.
        return min([now_s - UNSETTLED_S, *starts]) if now_s < self._until_s else None

    def _may_repeat(self, mark: Mark) -> bool:
        reel, time = self._reel, mark.start_s
        hits = [
            hit
            for hit in self._history.pictures.firsts(mark.query, HITS)
            if hit.cosine > MIN_COSINE
            and is_earlier(reel, hit.reel, hit.start_s, time, SCENE_S * (hit.reel is reel))
        ]
        repeats = any(
            hit.reel is old.reel
            and abs(hit.start_s - old.start_s - (time - earlier.start_s)) < SAME_LINE_S
            for earlier, found in self._earlier
            if hits and (mark.query @ earlier.query.T).item() < UNLIKE_COSINE
            for hit in hits
            for old in found
        )
        self._earlier.append((mark, hits))
        return repeats
