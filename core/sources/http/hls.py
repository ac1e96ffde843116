"""Following HLS: choosing a variant, and turning its playlist into runs of bytes.

FFmpeg's own HLS reader hides dates and discontinuities and takes a frozen playlist for the end.
"""

import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain, islice

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.chunks import Discontinuity, Item, SourceFrozen, Transport
from rerunwatch.core.sources.http import playlists
from rerunwatch.core.sources.http.client import Web
from rerunwatch.core.sources.http.cue_tags import CueTags
from rerunwatch.core.sources.http.deadline import TooSlow
from rerunwatch.core.sources.http.playlists import MediaSegment, Playlist, Variant
from rerunwatch.core.sources.http.renditions import Rendition, unpacked
from rerunwatch.core.sources.http.segments import Scrambled, Segments
from rerunwatch.core.sources.http.sequence import PlaylistUpdate, Sequence
from rerunwatch.core.sources.sound import ServiceSound

_ENOUGH_LINES = 360  # larger pictures cost more to decode and match no better
_AUDIO_CODECS = ("mp4a", "ac-3", "ec-3", "ac-4", "opus", "flac")
_VARIANTS_TRIED = 4
_MAX_RENDITIONS = 4  # of sound; each costs two requests for each segment
_OVERDUE_TARGETS, _FROZEN_TARGETS = 2, 3  # a playlist must grow within 1.5 target durations
_MAX_FAILURES = 3  # segments in a row
_MP4_RUN_SEGMENTS = 200  # FFmpeg keeps an index of every MP4 sample until its demuxer is closed


def open_hls(web: Web, playlist: Playlist, sound: ServiceSound | None, only_new: bool) -> Transport:
    """Read a media playlist, or the best variant of a master playlist that works."""
    if not playlist.variants:
        return _start(web, playlist, [web.url], {}, list, only_new)
    ranked = sorted(playlist.variants, key=_rank)
    ranked = [variant for variant in ranked if not _is_sound(variant)] or ranked
    failures = []
    for variant in ranked[:_VARIANTS_TRIED]:
        twins = [other for other in ranked if other != variant and _rank(other) == _rank(variant)]
        try:
            urls = [each.playlist.url for each in (variant, *twins[:1])]
            media = _load(web, urls[0], playlist.variables)
            renditions = partial(_renditions, web, playlist, variant, sound)
            return _start(web, media, urls, playlist.variables, renditions, only_new)
        except MediaError as error:
            failures.append(error)
    raise failures[0]


def _start(
    web: Web,
    playlist: Playlist,
    urls: list[str],
    names: Mapping[str, str],
    renditions: Callable[[], list[Rendition]],
    only_new: bool,
) -> Transport:
    frozen_s = max(web.timeout_s, _FROZEN_TARGETS * playlist.target_s)
    follower = _Follower(web, playlist, urls, names, frozen_s)
    items = follower.items(only_new)
    first = list(islice(items, 1))  # a variant has failed if its segments do
    follower.renditions = renditions()
    return Transport(
        chain(first, items), live=not playlist.ended, patience_s=2 * frozen_s, dated=True
    )


def _renditions(
    web: Web, master: Playlist, variant: Variant, sound: ServiceSound | None
) -> list[Rendition]:
    """The sound of the variant's group, the default first."""
    if not sound or _is_sound(variant):
        return []
    group = variant.attributes.get("AUDIO")
    listed = [each for each in master.sounds if each.attributes.get("GROUP-ID") == group]
    listed.sort(key=lambda each: each.attributes.get("DEFAULT") != "YES")

    def load(rendition: Variant) -> Playlist:
        return _load(web, rendition.playlist.url, master.variables)

    for _ in listed[_MAX_RENDITIONS:][:1]:
        sound.add_rendition()  # it stays empty, to show that not every track is heard
    chosen = listed[:_MAX_RENDITIONS]
    return [Rendition(web, partial(load, each), sound.add_rendition()) for each in chosen]


def _load(web: Web, url: str, variables: Mapping[str, str]) -> Playlist:
    playlist = playlists.parse(*web.fetch(url, playlists.MAX_BYTES), variables)
    if playlist.variants:
        raise MediaError("has a master playlist where segments should be listed")
    return playlist


def _is_sound(variant: Variant) -> bool:
    codecs = variant.attributes.get("CODECS", "video").lower().split(",")
    return all(codec.strip().startswith(_AUDIO_CODECS) for codec in codecs)


def _rank(variant: Variant) -> tuple[int, int]:
    """The cheapest rendition with enough lines comes first, or else the best that there is."""
    size = re.search(r"[xX](\d{1,9})", variant.attributes.get("RESOLUTION", ""))
    bandwidth = re.match(r"\d{1,18}", variant.attributes.get("BANDWIDTH", ""))
    lines, rate = int(size[1]) if size else 0, int(bandwidth[0]) if bandwidth else 0
    return -min(lines, _ENOUGH_LINES), rate if lines >= _ENOUGH_LINES else -rate


class _Follower:
    """Fetches a media playlist's segments as they appear.

    The playlist is loaded again from where its redirects led, since each visit to the first
    address may open a new session. `spares` are turned to when that fails or falls behind.
    """

    def __init__(
        self,
        web: Web,
        playlist: Playlist,
        spares: list[str],
        variables: Mapping[str, str],
        frozen_s: float,
    ) -> None:
        self.renditions: list[Rendition] = []
        self._web, self._playlist, self._spares = web, playlist, spares
        self._live, self._unheard_s = not playlist.ended, 0.0
        self._variables, self._frozen_s = variables, frozen_s
        self._segments = Segments(web)
        self._sequence = Sequence(playlist, time.monotonic(), self._segments.media)
        self._break: Discontinuity | None = (
            None  # what has happened since the last segment delivered
        )
        self._header: bytes | None = None  # of the current run
        self._run_length = 0
        self._cue_tags = CueTags()
        self._failures: list[MediaError] = []

    def items(self, only_new: bool) -> Iterator[Item]:
        listed = self._playlist.segments
        steps = self._join(only_new) if self._live else list(map(PlaylistUpdate, listed))
        while True:
            for segment, before in steps:
                if before:
                    self._interrupt(before)
                yield from self._deliver(segment)
            if self._playlist.ended:
                break
            steps = self._wait_for_more()
        if self._failures:
            raise self._failures[-1]

    def _join(self, only_new: bool) -> list[PlaylistUpdate]:
        """Where a live playlist is joined: at its newest segment, as older ones have aired.

        That one may be hours old. Without a date, only a prompt sequel shows that it is not.
        """
        newest = [] if only_new else list(map(PlaylistUpdate, self._playlist.segments[-1:]))
        if newest and newest[0].segment.date:
            return newest
        overdue_at = time.monotonic() + _OVERDUE_TARGETS * self._playlist.target_s
        more = self._wait_for_more()
        breaks_off = any(before or segment.discontinuity for segment, before in more[:1])
        if newest and time.monotonic() < overdue_at and not breaks_off:
            return newest + more
        return [PlaylistUpdate(step.segment) for step in more[-1:]]

    def _wait_for_more(self) -> list[PlaylistUpdate]:
        target_s, began = self._playlist.target_s, time.monotonic()
        has_failed = False
        while (waited_s := time.monotonic() - began) < self._frozen_s:
            threading.Event().wait(target_s / 2)  # time.sleep fails under libfaketime
            failure = None
            try:
                if (steps := self._reload(self._playlist.url, may_restart=True)) is not None:
                    return steps
            except MediaError as error:
                failure = error
            # One failure may be a playlist caught while it was being rewritten.
            is_lost, has_failed = has_failed and bool(failure), bool(failure)
            if failure or waited_s >= _OVERDUE_TARGETS * target_s:
                for url in self._spares:
                    with suppress(MediaError):
                        if url != self._playlist.url and (steps := self._reload(url, is_lost)):
                            return steps
            if failure and (is_lost or time.monotonic() - began >= self._frozen_s):
                raise failure
        raise SourceFrozen(f"has a frozen playlist: no new segment for {self._frozen_s:g} s")

    def _reload(self, url: str, may_restart: bool) -> list[PlaylistUpdate] | None:
        """What is new at `url`, which is followed from now on; or None if nothing is."""
        new = _load(self._web, url, self._variables)
        now = time.monotonic()
        restarted = self._sequence.has_restarted(new)
        if restarted and not may_restart:
            return None
        steps = self._sequence.advance(new, now, restarted=restarted)
        if not steps and not (new.ended and url == self._playlist.url):
            return None
        self._playlist = new
        return steps

    def _deliver(self, segment: MediaSegment) -> Iterator[Item]:
        self._unheard_s += segment.duration_s
        self._cue_tags.note(segment)
        if segment.discontinuity:
            self._interrupt(Discontinuity(new_clock=True))
        if segment.is_gap:
            lost_s = self._interrupt(Discontinuity(segment.duration_s)).lost_s
            is_newest = not self._playlist.ended and segment is self._playlist.segments[-1]
            if is_newest and lost_s > self._frozen_s:
                raise MediaError(f"has listed only gaps for more than {self._frozen_s:g} s")
            return
        try:
            header = self._segments.header(segment, anew=bool(self._break))
            data = self._segments.media(segment)
        except MediaError as error:
            self._failures.append(error)
            is_hopeless = isinstance(error, Scrambled) or (
                isinstance(error, TooSlow) and self._header is None
            )
            if is_hopeless or len(self._failures) >= _MAX_FAILURES:
                raise
            self._interrupt(Discontinuity(segment.duration_s))
            return
        self._sequence.remember(segment, data)
        before = self._break or self._end_of_run(header)
        self._break, self._failures = None, []
        if before and self._header is not None:
            yield before
        if segment.date and (segment.states_date or (before and not before.seamless)):
            yield segment.date
        if before:
            self._header, self._run_length = header, 0
            yield header
        self._run_length += 1
        for rendition in self.renditions:
            rendition.keep_up(self._unheard_s, live=self._live)
        self._unheard_s = 0.0
        yield from self._cue_tags.before(segment, self._playlist)
        yield unpacked(data)[0]

    def _end_of_run(self, header: bytes) -> Discontinuity | None:
        if header != self._header:
            return Discontinuity()
        is_long_mp4 = header[:1] not in b"G" and self._run_length >= _MP4_RUN_SEGMENTS
        return Discontinuity(seamless=True) if is_long_mp4 else None

    def _interrupt(self, gap: Discontinuity) -> Discontinuity:
        earlier = self._break or Discontinuity()
        self._break = Discontinuity(earlier.lost_s + gap.lost_s, earlier.new_clock or gap.new_clock)
        return self._break
