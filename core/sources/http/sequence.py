"""Telling what is new in a live HLS playlist, and how much time was lost before it."""

import zlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.chunks import Discontinuity
from rerunwatch.core.sources.http.playlists import MediaSegment, Playlist
from rerunwatch.core.sources.timeline import LONGEST_LOSS_S

_REMEMBERED = 1000  # segments, to know them when a cache serves an old playlist
_STALE_SEGMENTS = 3  # how far behind any cache may be
_DATE_ERROR_S = 0.5  # of a date plus a rounded duration
_DELAYS_KEPT = 10  # enough for one poll to have come just after its segment, too few for drift


class PlaylistUpdate(NamedTuple):
    segment: MediaSegment
    before: Discontinuity | None = None


class _Seen(NamedTuple):
    segment: MediaSegment
    checksum: int


class Sequence:
    """Follows one rendition's numbering, through stale copies, restarts and stalls."""

    def __init__(
        self, playlist: Playlist, now: float, fetch: Callable[[MediaSegment], bytes]
    ) -> None:
        self._playlist, self._fetch = playlist, fetch
        self._seen: deque[_Seen] = deque(maxlen=_REMEMBERED)
        self._names_vary = self._looked_young = False
        self._listed_s = 0.0
        self._newest: tuple[int, float] | None = None  # a number, and when it was first listed
        self._delays = deque([now], _DELAYS_KEPT)  # when playlists came, less the time listed

    def remember(self, segment: MediaSegment, data: bytes) -> None:
        self._seen.append(_Seen(segment, zlib.crc32(data)))

    def has_restarted(self, new: Playlist) -> bool:
        """Whether the numbers in `new` stand for other segments than they did."""
        old = self._playlist.segments
        looked_young, self._looked_young = self._looked_young, False
        if not old or not new.segments:
            return False
        first, newest, last = new.segments[0], new.segments[-1], old[-1]
        behind = last.number - newest.number
        for seen in reversed(self._seen):
            if first.number <= seen.segment.number <= newest.number:
                return self._differs(new.segments[seen.segment.number - first.number], seen, behind)
        if behind < 0:
            return (first.number - last.number) * new.target_s > LONGEST_LOSS_S
        if newest.date and last.date and (newest.date - last.date).total_seconds() > _DATE_ERROR_S:
            return True
        # Once may be a stale copy from when the window was still filling.
        self._looked_young = len(new.segments) < len(old) and behind > _STALE_SEGMENTS
        return behind >= 2 * len(old) or (looked_young and self._looked_young)

    def advance(self, new: Playlist, now: float, *, restarted: bool) -> list[PlaylistUpdate]:
        """The segments of `new` that have not been given yet."""
        if not new.segments:
            return []
        if not self._newest or self._newest[0] != new.segments[-1].number:
            self._newest = new.segments[-1].number, now
        elif restarted and self._looked_young:
            now = self._newest[1]  # the second look made it no later
        last = self._playlist.segments[-1] if self._playlist.segments else None
        fresh = [s for s in new.segments if not last or restarted or s.number > last.number]
        if not fresh:
            return []
        self._playlist = new
        if restarted:
            self._seen.clear()
        missed = 0 if restarted or not last else fresh[0].number - last.number - 1
        self._listed_s += missed * new.target_s + sum(segment.duration_s for segment in fresh)
        late_s = now - self._listed_s - min(self._delays)
        steps = [PlaylistUpdate(segment) for segment in fresh]
        if last:
            steps = list(self._steps(last, fresh, missed, late_s, restarted))
        if not last or any(step.before for step in steps):
            self._delays.clear()
        self._delays.append(now - self._listed_s)
        return steps

    def _steps(
        self,
        last: MediaSegment,
        fresh: list[MediaSegment],
        missed: int,
        late_s: float,
        restarted: bool,
    ) -> Iterator[PlaylistUpdate]:
        """Where the clock starts anew, only dates or the playlist's lateness show lost time."""
        target_s = self._playlist.target_s
        if late_s > 2 * target_s and not (restarted or any(s.discontinuity for s in fresh)):
            # The timestamps will show it, unless they were reset with no tag to say so.
            yield PlaylistUpdate(fresh[0], Discontinuity(missed * target_s + late_s))
            yield from map(PlaylistUpdate, fresh[1:])
            return
        for segment in fresh:
            lost_s = missed * target_s
            if missed or restarted or segment.discontinuity:
                dated_s = _time_between(last, segment)
                # A date that leaps further than time has passed is another clock's.
                if dated_s is not None and -target_s < dated_s < lost_s + late_s + 2 * target_s:
                    lost_s = dated_s if dated_s > _DATE_ERROR_S else 0
                elif late_s > target_s:  # polling explains half of that
                    lost_s += late_s
                late_s -= lost_s - missed * target_s
            yield PlaylistUpdate(
                segment, Discontinuity(lost_s, restarted) if lost_s or restarted else None
            )
            last, missed, restarted = segment, 0, False

    def _differs(self, segment: MediaSegment, seen: _Seen, behind: int) -> bool:
        """Names may change with every request, or stay across a restart. The bytes decide."""
        dates = segment.date, seen.segment.date
        redated = dates[0] and dates[1] and abs((dates[0] - dates[1]).total_seconds()) > 1
        renamed = _name(segment) != _name(seen.segment)
        if behind <= 0 and (self._names_vary or not (renamed or redated)):
            return False
        try:
            differs = zlib.crc32(self._fetch(segment)) != seen.checksum
        except MediaError:
            return False
        self._names_vary |= not differs and bool(renamed or redated)
        return differs


def _name(segment: MediaSegment) -> str:
    return segment.media.uri.partition("?")[0].rpartition("/")[2]


def _time_between(last: MediaSegment, segment: MediaSegment) -> float | None:
    if not (last.date and segment.date) or (segment.discontinuity and not segment.states_date):
        return None
    return (segment.date - last.date).total_seconds() - last.duration_s
