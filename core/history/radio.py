"""The history's sound: what repeats in it, and looking back through radio's."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from math import inf

from rerunwatch.core.airing import Event
from rerunwatch.core.alignment.sound_following import SoundAlignment, SoundFinder, SoundHit
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.history.history import History, HistoryHit
from rerunwatch.core.history.matches import MAX_WAIT_S, HeardMatch
from rerunwatch.core.history.matching import SHORTLIST, is_earlier
from rerunwatch.core.history.reels import Reel
from rerunwatch.core.matching.radio import RadioMatcher
from rerunwatch.core.pictures.planes import Floats
from rerunwatch.core.references.library import Library, Reference
from rerunwatch.core.sound import stored
from rerunwatch.core.sound.levels import STEP_S, RecentSound, Soundtrack, frames_of
from rerunwatch.core.sound.patches import ASKED_EVERY, MIN_COSINE, PATCH, PATCH_S, patches

PROVEN_EVIDENCE = 1.2  # about three seconds of the same sound
# Music repeats its bars and its chorus. So what a feed played less than a song ago must be the
# same for longer, and more plainly, to be a rerun.
SONG_S, SONG_EVIDENCE, SONG_RATE = 300.0, 3.5, 0.4
ASKED_S, ASKED_EVERY_S = 3.0, 10.0  # of a reference, in looking back
REPLAY_STEP_S = 2.0
# Frames. Sound is matched so many at a time, which costs little more than fewer do; and so far
# behind, by when a simulcast's source has the same patches.
MATCHED_AT_ONCE, LAG = 48, 25
# Pictures cannot prove a still, and the feed's first track may be another language. So further
# tracks, up to so many, are heard from so long before a still is noticed until so long after it.
MAX_OTHER_TRACKS, BEFORE_STILL_S, AFTER_STILL_S = 3, 8.0, 3.0


class SoundRerunMatch(SoundAlignment[Reel], HeardMatch):
    grows = True

    def __init__(self, reel: Reel, hit: SoundHit[Reel], heard: Soundtrack) -> None:
        super().__init__(hit, heard)
        self.reel, self.source = reel, hit.track

    @property
    def is_within_song(self) -> bool:
        return self.source is self.reel and self.delay_s < SONG_S

    @property
    def proven(self) -> bool:
        if self.is_within_song:
            return self.has_evidence(max(SONG_EVIDENCE, SONG_RATE * self.stretch.telling_s))
        return self.has_evidence(PROVEN_EVIDENCE)

    def follow(self, now_s: float) -> None:
        super().follow(now_s)
        self.over |= now_s - self.stretch.end_s > MAX_WAIT_S  # its source has stalled


class SoundHistoryMatcher:
    """Looks up one reel's sound, and follows the matches that come of it."""

    def __init__(self, history: History, reel: Reel, track: Soundtrack | None = None) -> None:
        """`track` is heard in place of the one that the reel keeps."""
        self._history, self._reel, self._is_kept = history, reel, track is None
        self._finder = SoundFinder(track or reel, self._search, partial(SoundRerunMatch, reel))
        self._waiting = range(0)

    @property
    def running(self) -> list[SoundRerunMatch]:
        return self._finder.running

    def push(self, frames: range) -> list[SoundRerunMatch]:
        """Returns the matches that are over."""
        over = []
        if not self._waiting or frames.start > self._waiting.stop + LAG:  # sound was lost
            over, self._waiting = self._advance(self._waiting.stop), frames
        self._waiting = range(self._waiting.start, frames.stop)
        if len(self._waiting) >= MATCHED_AT_ONCE + LAG:
            over += self._advance(frames.stop - LAG)
        return over

    def look_again(self, since_s: float) -> None:
        self._finder.again = min(self._finder.again, round(since_s / STEP_S))

    def flush(self) -> list[SoundRerunMatch]:
        return self._advance(self._waiting.stop) + self._finder.flush()

    def _advance(self, until: int) -> list[SoundRerunMatch]:
        frames, self._waiting = range(self._waiting.start, until), range(until, self._waiting.stop)
        if not frames:
            return []
        # A match within a song may be passed by one of the whole song's earlier play.
        settled = (m.proven and m.matching and not m.is_within_song for m in self.running)
        over = self._finder.push(frames, asks=not any(settled))
        for match in filter(lambda each: each.proven, [*self.running, *over]):
            match.note_repeat(self._reel.open_patches if self._is_kept else [])
        return over

    def _search(self, vectors: Floats, times: list[float]) -> list[SoundHit[Reel]]:
        # Copies serve only where the first showing has expired.
        for search in (self._history.sound.firsts, self._history.sound.repeats):
            hits = [
                SoundHit(cosine, times[query], source, start_s)
                for cosine, query, source, start_s in search(vectors, SHORTLIST)
                if cosine > MIN_COSINE
                and source.radio == self._reel.radio
                and is_earlier(self._reel, source, start_s, times[query])
            ]
            if hits:
                break
        return hits


class NearStills:
    """When the history wants to hear every track of a feed."""

    def __init__(self) -> None:
        self._from_s = self._until_s = -inf

    def push(self, batch: Batch) -> float | None:
        """The time from which it does, or None."""
        if batch.frozen and len(batch.sound) > 1:
            if batch.newest_s > self._until_s:
                self._from_s = max(batch.newest_s - BEFORE_STILL_S, self._until_s)
            self._until_s = batch.newest_s + AFTER_STILL_S
        return self._from_s if batch.newest_s <= self._until_s else None


class OtherTracks:
    """Looks up the tracks that a reel does not keep, near its stills."""

    def __init__(self, history: History, reel: Reel) -> None:
        self._history, self._reel, self._near = history, reel, NearStills()
        self._sounds = [RecentSound() for _ in range(MAX_OTHER_TRACKS)]
        # For each track that is being looked up: its matcher, and the frame that comes next.
        self._matchers: dict[RecentSound, tuple[SoundHistoryMatcher, int]] = {}

    @property
    def running(self) -> list[SoundRerunMatch]:
        return [match for matcher, _ in self._matchers.values() for match in matcher.running]

    def push(self, batch: Batch) -> list[SoundRerunMatch]:
        """Returns the matches that are over."""
        from_s, over = self._near.push(batch), []
        for sound, run in zip(self._sounds, batch.sound[1:], strict=False):
            if run:
                sound.push([run])
            if run and from_s is not None:
                matcher, first = self._matchers.get(sound) or (
                    SoundHistoryMatcher(self._history, self._reel, sound),
                    round(from_s / STEP_S),
                )
                if frames := range(max(first, sound.tracks[0].first), run.last):
                    over += matcher.push(frames)
                    self._matchers[sound] = matcher, frames.stop
        return over + self.flush() if from_s is None else over

    def flush(self) -> list[SoundRerunMatch]:
        matchers, self._matchers = self._matchers, {}
        over = [match for matcher, _ in matchers.values() for match in matcher.flush()]
        for match in over:
            match.over = True
        return over


def hits_of(history: History, reference: Reference) -> Iterator[list[HistoryHit]]:
    """Where feeds have played something like a reference's sound, in small steps."""
    if not any(reel.radio or reel.was_skimmed((-inf, inf)) for reel in history):
        return
    for mix in stored.decode_mixes(reference.signatures.extra(stored.PART)):
        for first in range(0, mix.count, round(ASKED_EVERY_S / STEP_S)):
            last = min(first + round(ASKED_S / STEP_S), mix.count - PATCH + 1)
            if len(vectors := patches(mix, range(first, last, ASKED_EVERY))[1]):
                hits = history.sound.everywhere(vectors)
                yield [hit for hit in hits if hit.cosine > MIN_COSINE]


def replay(reel: Reel, library: Library, name: str, hits: deque[float]) -> Iterator[list[Event]]:
    """Match from each hit on, until the reference is out of sight."""
    matcher, now_s = RadioMatcher(library, sound=reel), -inf
    while hits:
        now_s = max(now_s, hits.popleft() - PATCH_S)
        until_s = now_s + 2 * REPLAY_STEP_S
        while now_s < reel.end_s and (now_s < until_s or name in matcher.in_sight):
            frames = frames_of((now_s, now_s := min(now_s + REPLAY_STEP_S, reel.end_s)))
            yield matcher.advance(frames)
        while hits and hits[0] < now_s - PATCH_S:
            hits.popleft()
        if not hits or hits[0] - PATCH_S > now_s:
            yield matcher.flush()
