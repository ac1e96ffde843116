"""The cues in an HLS playlist's tags. Each counts from the first picture of a segment."""

import base64
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from math import isfinite

from rerunwatch.core.sources.cues import MAX_CUES, Cue
from rerunwatch.core.sources.http.playlists import (
    MAX_RANGES,
    Attributes,
    MediaSegment,
    Playlist,
    read_attributes,
)
from rerunwatch.core.sources.mpegts.scte35 import read_cues

_OUT, _CONT, _IN = "#EXT-X-CUE-OUT", "#EXT-X-CUE-OUT-CONT", "#EXT-X-CUE-IN"
_AHEAD_S = 5.0  # a dated cue is passed on this early, so that rounding cannot make it late
_MAX_SECTION = 2 * 4096 + 2  # characters


class CueTags:
    """Follows one rendition. A tag that cannot be read is passed over."""

    def __init__(self) -> None:
        self._playlist: Playlist | None = None
        self._dated: deque[tuple[float, Cue]] = deque()  # the soonest first
        self._given: set[tuple[float, Cue]] = set()
        self._starts: dict[str, float] = {}  # of the ranges, by id
        self._tags: list[Cue] = []  # that have not been given
        self._is_out, self._last_s = False, 0.0

    def note(self, segment: MediaSegment) -> None:
        """Call it for every segment, since one that cannot be fetched still has its tags."""
        self._tags = [replace(cue, offset_s=cue.offset_s - self._last_s) for cue in self._tags]
        self._tags = [*self._tags, *self._tagged(segment.tags)][-MAX_CUES:]
        self._last_s = segment.duration_s

    def before(self, segment: MediaSegment, playlist: Playlist) -> list[Cue]:
        """The cues to put ahead of a segment's bytes."""
        cues, self._tags = self._tags, []
        if playlist is not self._playlist:
            self._playlist, dated = playlist, dict.fromkeys(self._ranges(playlist))
            self._given &= dated.keys()
            fresh = (each for each in dated if each not in self._given)
            self._dated = deque(sorted(fresh, key=lambda each: each[0]))
        if segment.date:
            now = segment.date.timestamp()
            while self._dated and self._dated[0][0] < now + segment.duration_s + _AHEAD_S:
                self._given.add(given := self._dated.popleft())
                cues.append(replace(given[1], time_s=None, offset_s=given[0] - now, ongoing=False))
        return cues

    def _tagged(self, tags: dict[str, str]) -> Iterator[Cue]:
        if _IN in tags:
            self._is_out = False
            yield Cue("in", "")
        if _OUT in tags or (_CONT in tags and not self._is_out):
            self._is_out, value = True, tags.get(_OUT, tags.get(_CONT, ""))
            given, bare = read_attributes(value), value.partition(",")[0].split("/")
            duration_s = _seconds(given.get("DURATION", bare[-1]))
            elapsed_s = None if _OUT in tags else _seconds(given.get("ELAPSEDTIME", bare[0]))
            yield Cue("out", "tag", offset_s=-(elapsed_s or 0), duration_s=duration_s)
        if tags.keys().isdisjoint((_OUT, _CONT, _IN)):  # or else they say the same
            text = tags.get("#EXT-OATCLS-SCTE35", "")
            for name in "#EXT-X-SCTE35", "#EXT-SCTE35":
                text = read_attributes(tags[name]).get("CUE", "") if name in tags else text
            # Packagers change the timestamps, and leave the section's time as it was.
            yield from (replace(cue, time_s=None, ongoing=True) for cue in _section(text) or ())

    def _ranges(self, playlist: Playlist) -> Iterator[tuple[float, Cue]]:
        starts, self._starts = self._starts, dict(list(self._starts.items())[-MAX_RANGES:])
        for given in map(read_attributes, playlist.ranges):
            with suppress(ValueError, KeyError, OverflowError):
                yield from self._range(given, starts.get(given["ID"]))

    def _range(self, given: Attributes, start: float | None) -> Iterator[tuple[float, Cue]]:
        """A later tag with the same id adds to the first, which may have left the playlist."""
        id, own = given["ID"], _date(given["START-DATE"]) if "START-DATE" in given else None
        if (date := start or self._starts.get(id) or own) is None:
            return
        if "SCTE35-CMD" in given:
            yield from ((own or date, cue) for cue in _section(given["SCTE35-CMD"]) or ())
        # Some packagers put every start there, such as a programme's.
        if "SCTE35-OUT" in given and _section(given["SCTE35-OUT"]) != []:
            self._starts[id] = date
            planned_s = _seconds(given.get("PLANNED-DURATION", ""))
            yield date, Cue("out", "range", id, duration_s=planned_s)
        is_in = "SCTE35-IN" in given and _section(given["SCTE35-IN"]) != []
        if not (is_in or id in self._starts):
            return
        if "END-DATE" in given:
            yield _date(given["END-DATE"]), Cue("in", "range", id)
        elif duration_s := _seconds(given.get("DURATION", "")):
            yield date + duration_s, Cue("in", "range", id)
        elif is_in and own and (own > date or id not in self._starts):
            yield own, Cue("in", "range", id)


def _seconds(text: str) -> float | None:
    with suppress(ValueError):
        if isfinite(seconds := float(text.strip('" '))) and seconds > 0:
            return seconds
    return None


def _date(text: str) -> float:
    date = datetime.fromisoformat(text)
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


def _section(text: str) -> list[Cue] | None:
    """From hexadecimal or Base64."""
    text = text[:_MAX_SECTION]
    try:
        is_hex = text[:2].lower() == "0x"
        return read_cues(bytes.fromhex(text[2:]) if is_hex else base64.b64decode(text + "=="))
    except ValueError:
        return None
