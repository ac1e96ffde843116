"""Picking the chosen services' video and sound out of a transport stream.

FFmpeg is shown only those, under tables written here. So it opens at once, spends nothing on
other streams, and never meets a new one, which PyAV cannot follow. When the real tables move a
service to another PID or codec, the selection ends and a new one starts at that very packet.
"""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.chunks import Chunks, Mark
from rerunwatch.core.sources.mpegts import tables
from rerunwatch.core.sources.mpegts.framing import PACKET, Framer
from rerunwatch.core.sources.mpegts.scte35 import read_cues
from rerunwatch.core.sources.services import (
    NO_VIDEO,
    NOT_SENT,
    NOTHING,
    SCRAMBLED,
    SOUND_NOT_SENT,
    UNDECODABLE_SOUND,
    AmbiguousService,
    Service,
    choose,
    number_in,
)
from rerunwatch.core.sources.sound import MAX_TRACKS
from rerunwatch.core.sources.track import Track

# Waits are counted in pictures. PMTs repeat within 0.5 s and the SDT within 2 s.
_WAIT_FOR_TABLES, _WAIT_FOR_NAMES = 40, 130
_MAX_HELD_BYTES = 32 << 20
_MAX_VIDEOS_IN_SERVICE = 4
_FOR_GOOD = (NO_VIDEO, NOTHING, UNDECODABLE_SOUND)  # problems that no wait mends
_KEEP, _CUE, _INSPECT = 1, 2, 4
_WHOLE_PACKET = np.dtype((np.void, PACKET))
_VIDEO_PES = re.compile(rb"\0\0\x01[\xe0-\xef]")
_FIRST_UNIT = re.compile(rb"\0+\x01(?:([\0\xb3\xb8])|(\x09)|(\x46\x01))")
# FFmpeg reads 8 kB to find the packet size before it starts.
_PADDING = b"G\x1f\xff\x10".ljust(PACKET, b"\xff") * 48


class Streams(NamedTuple):
    """What is read of one service: PIDs with their codings, in the order listed."""

    videos: tuple[tuple[int, tables.Coding], ...] = ()
    sounds: tuple[tuple[int, tables.Coding], ...] = ()


class Pids(NamedTuple):
    """Where a track finds its streams in a selection. Sound that cannot be read has no PID."""

    videos: list[int]
    sounds: list[tuple[int | None, str | None]]  # each with its `Coding.codec`


class Multiplex:
    """Follows a transport stream's tables and gives each track its service's streams."""

    def __init__(self, chunks: Chunks, sound: bool) -> None:
        self.framer = Framer(chunks)
        self.is_hopeless = False  # whether the last survey found that waiting would not help
        self.has_more = False  # whether the last selection ended before its run did
        self._tables, self._wants_sound = tables.Tables(), sound
        self._cue_sections = tables.Sections()
        self._sent: dict[int, int] = {}  # video PIDs seen in the clear, with the type they look
        self._radio_sent: set[int] = set()  # likewise, the PIDs of services with sound alone
        self._television: set[int] = set()  # service numbers
        self._scrambled: set[int] = set()
        self._starts: Counter[int] = Counter()  # pictures that the survey saw, by PID
        self._rest = b""  # read, but not yet inspected
        self._held: deque[bytes | Mark] = deque()  # inspected by the survey
        self._plan: list[Streams] = []
        self._kept: set[int] = set()
        self._has_played = False
        self._mark_pids()

    def services(self) -> dict[Service, Streams]:
        """Every service, with those of its streams that can be read."""
        listed = {number: self._tables.streams.get(number) for number in self._tables.pmt_pids}
        found = dict(self._describe(number, streams) for number, streams in sorted(listed.items()))
        if not any(service.problem in (None, SCRAMBLED) and not service.radio for service in found):
            # A stray PID is more likely a damaged header than a service.
            most = max(self._starts.values(), default=0)
            unlisted = [pid for pid in self._sent if self._starts[pid] * 8 >= most]
            found.update(self._describe(pid, {pid: 0}) for pid in sorted(unlisted))
        return found

    def survey(self, tracks: Sequence[Track]) -> None:
        """Read ahead until it is clear what the tracks get; with no tracks, what there is."""
        self._sent, self._scrambled, self._starts = {}, set(), Counter()
        self._radio_sent.clear()
        self._held.clear()
        self.is_hopeless = False
        held_bytes = 0
        while (block := self._take()) is not None:
            self._held.append(block)
            if not isinstance(block, bytes):
                continue
            for at, pid in self._notable(block, self._kinds_of(block)):
                changed = self._inspect(block, at, pid)
                if block[at + 1] & 0x40 and self._has_seen(pid):
                    self._starts[pid] += 1
                    changed |= self._starts[pid] in (_WAIT_FOR_TABLES, _WAIT_FOR_NAMES)
                if changed and self._is_clear(tracks):
                    self._held[-1], self._rest = block[: at + PACKET], block[at + PACKET :]
                    return
            held_bytes += len(block)
            while held_bytes > _MAX_HELD_BYTES:
                oldest = self._held.popleft()
                held_bytes -= len(oldest) if isinstance(oldest, bytes) else 0

    def select(self, tracks: Sequence[Track]) -> tuple[list[Pids], Iterator[bytes | Mark]]:
        """After a survey: each track's candidate PIDs, and a transport stream of just those."""
        plan = self._assign(tracks)
        for track, before, now in zip(tracks, self._plan, plan, strict=False):
            track.is_unchanged = self.has_more and before.videos == now.videos
        self._plan = plan
        self._kept = {
            pid for each in plan for pid, coding in each.videos + each.sounds if coding.kind
        }
        self._has_played |= bool(self._kept)
        self.has_more = bool(self._kept)
        self._mark_pids()
        # Services may share streams, but tracks cannot share a decoder: they get copies.
        spare = (pid for pid in range(0x100, tables.NULL_PID) if pid not in self._kept)
        codings: dict[int, tables.Coding] = {}
        copies: dict[int, int] = {}

        def own_pid(pid: int, coding: tables.Coding) -> int:
            own = next(spare) if pid in codings else pid
            if own != pid:
                copies[own] = pid
            codings[own] = coding
            return own

        pids = [
            Pids(
                [own_pid(*video) for video in videos],
                [(own_pid(pid, how) if how.kind else None, how.codec) for pid, how in sounds],
            )
            for videos, sounds in plan
        ]
        return pids, self._selection(tracks, tables.write_tables(codings) + _PADDING, copies)

    def _selection(
        self, tracks: Sequence[Track], header: bytes, copies: dict[int, int]
    ) -> Iterator[bytes | Mark]:
        yield header
        has_changed = False
        while not has_changed:
            surveyed = bool(self._held)
            block = self._held.popleft() if surveyed else self._take()
            if block is None:
                self.has_more = False
                return
            if not isinstance(block, bytes):
                yield block
                continue
            kinds = self._kinds_of(block)
            for at, pid in () if surveyed else self._notable(block, kinds):
                if self._inspect(block, at, pid) and self._assign(tracks) != self._plan:
                    self._rest, has_changed = block[at:], True
                    kinds[at // PACKET :] = 0
                    break
            is_kept = (kinds & _KEEP).view(bool)
            kept, sent = np.frombuffer(block, _WHOLE_PACKET)[is_kept], 0
            for number, cue in self._cues(block, kinds) if self._tables.cue_pids else ():
                before = np.count_nonzero(is_kept[:number])  # an immediate splice is at its place
                yield from (kept[sent:before].tobytes(), cue)
                sent = int(before)
            yield kept[sent:].tobytes()
            for own, pid in copies.items():
                rows = kept.view(np.uint8).reshape(-1, PACKET)
                copy = rows[(rows[:, 1] & 0x1F == pid >> 8) & (rows[:, 2] == pid & 0xFF)]
                copy[:, 1], copy[:, 2] = copy[:, 1] & 0xE0 | own >> 8, own & 0xFF
                yield copy.tobytes()

    def _cues(self, block: bytes, kinds: npt.NDArray[np.uint8]) -> Iterator[tuple[int, Mark]]:
        """Each with the number of the packet that completes it."""
        for number in (kinds & _CUE).nonzero()[0].tolist():
            packet = block[number * PACKET : (number + 1) * PACKET]
            pid = (packet[1] & 0x1F) << 8 | packet[2]
            for section in self._cue_sections.read(pid, packet):
                for cue in read_cues(section) or ():
                    for service in self._tables.cue_pids.get(pid, ()):
                        yield number, replace(cue, service=service)

    def _take(self) -> bytes | Mark | None:
        block, self._rest = self._rest, b""
        return block or self.framer.take()

    def _mark_pids(self) -> None:
        """Tabulate what to do with a packet, by the two header bytes that hold its PID."""
        kinds = np.zeros((8, 0x2000), np.uint8)  # by the error, start and priority flags, and PID
        kinds[2:4] = _INSPECT
        self._table_pids = set(self._tables.pids)
        self._radio_pids = {pid for number in self._tables.sounds for pid in self._radio(number)}
        kinds[:4, list(self._table_pids)] = _INSPECT
        kinds[:4, list(self._tables.cue_pids)] |= _CUE
        kinds[:, list(self._kept)] |= _KEEP
        self._kinds = kinds.reshape(256, 256).T.ravel()  # the two bytes are read little-endian

    def _kinds_of(self, block: bytes) -> npt.NDArray[np.uint8]:
        headers = np.ndarray(len(block) // PACKET, "<u2", block, 1, (PACKET,))
        return self._kinds.take(headers)

    @staticmethod
    def _notable(block: bytes, kinds: npt.NDArray[np.uint8]) -> list[tuple[int, int]]:
        """The place and PID of each packet that starts a picture or holds a table."""
        places = ((kinds >= _INSPECT).nonzero()[0] * PACKET).tolist()
        return [(at, (block[at + 1] & 0x1F) << 8 | block[at + 2]) for at in places]

    def _inspect(self, block: bytes, at: int, pid: int) -> bool:
        """Learn from one packet. Returns whether `services` may have changed."""
        if pid in self._tables.pids:
            changed = self._tables.read(pid, block[at : at + PACKET])
            if changed or self._tables.pids != self._table_pids:
                self._mark_pids()
            return changed
        if not block[at + 1] & 0x40:  # noted when its PID still seemed to hold tables
            return False
        if (block[at + 3] >= 0x80) != (pid in self._scrambled):
            self._scrambled ^= {pid}
            return self._has_seen(pid) or self._inspect(block, at, pid) or self._wants_sound
        if self._has_seen(pid):
            return False
        if pid in self._radio_pids:
            self._radio_sent.add(pid)
            return True
        payload = tables.payload_of(block[at : at + PACKET])
        if not (_VIDEO_PES.match(payload) and len(payload) > 8):
            return False
        unit = _FIRST_UNIT.match(payload, 9 + payload[8])
        looks = (0, tables.MPEG2, tables.H264, tables.HEVC)[unit.lastindex or 0] if unit else 0
        listed = any(s.get(pid) in tables.VIDEO_TYPES for s in self._tables.streams.values())
        if looks or listed:
            self._sent[pid] = looks
        return pid in self._sent

    def _has_seen(self, pid: int) -> bool:
        return pid in self._sent or pid in self._scrambled or pid in self._radio_sent

    def _sounds(self, number: int) -> dict[int, tables.Coding]:
        return self._tables.sounds.get(number, {}) if self._wants_sound else {}

    def _radio(self, number: int) -> dict[int, tables.Coding]:
        """A service's sound, if it has never listed video: losing that is a fault."""
        if tables.VIDEO_TYPES.keys() & self._tables.streams.get(number, {}).values():
            self._television.add(number)
        return {} if number in self._television else self._sounds(number)

    def _describe(self, number: int, streams: dict[int, int] | None) -> tuple[Service, Streams]:
        name = self._tables.names.get(number, "")
        kinds = {
            pid: kind if kind in tables.VIDEO_TYPES else self._sent.get(pid, 0)
            for pid, kind in (streams or {}).items()
        }
        listed = [(pid, kind) for pid, kind in kinds.items() if kind]
        if not listed and self._radio(number):
            return self._describe_radio(number, name)
        if not listed:
            lacking = NOTHING if self._wants_sound and not self._sounds(number) else NO_VIDEO
            problem = "is listed but not sent" if streams is None else lacking
            return Service(number, name, problem=problem), Streams()
        sent = [video for video in listed if video[0] in self._sent][:_MAX_VIDEOS_IN_SERVICE]
        clear = [video for video in sent if video[0] not in self._scrambled]
        scrambled = [video for video in listed if video[0] in self._scrambled]
        pid, kind = (clear or scrambled or listed)[0]
        fault = None if clear else SCRAMBLED if scrambled else NOT_SENT
        videos = tuple((pid, tables.Coding(kind)) for pid, kind in sent)
        sounds = tuple(self._sounds(number).items())[: MAX_TRACKS if sent else 0]
        service = Service(number, name, pid, tables.VIDEO_TYPES[kind], problem=fault)
        return service, Streams(videos, sounds)

    def _describe_radio(self, number: int, name: str) -> tuple[Service, Streams]:
        listed = [sound for sound in self._radio(number).items() if sound[1].kind]
        sent = [sound for sound in listed if sound[0] in self._radio_sent][:1]
        pid = next((pid for pid, _ in sent + listed), None)
        fault = SCRAMBLED if pid in self._scrambled else None if sent else SOUND_NOT_SENT
        problem = fault if listed else UNDECODABLE_SOUND
        return Service(number, name, pid, problem=problem, radio=True), Streams((), tuple(sent))

    def _assign(self, tracks: Sequence[Track]) -> list[Streams]:
        """Tell each track its service, or why it has none."""
        services = self.services()
        plan: list[Streams] = []
        for track in tracks:
            # A service that was found stays chosen when it is renamed or others join it.
            same = [service for service in services if service.number == track.number]
            try:
                service = same[0] if same else choose(track.choice, list(services))
            except MediaError as error:
                track.failure = error
                plan.append(Streams())
            else:
                track.assign(service)
                plan.append(streams := services[service])
                track.sound.note_scrambling(any(p in self._scrambled for p, _ in streams.sounds))
        return plan

    def _is_clear(self, tracks: Sequence[Track]) -> bool:
        """Whether reading on could not improve the choice."""
        pictures = max(self._starts.values(), default=0)
        names_known = self._tables.has_names or pictures >= _WAIT_FOR_NAMES
        listed = {
            number: {pid for pid, kind in streams.items() if kind in tables.VIDEO_TYPES}
            or set(self._radio(number))
            for number, streams in self._tables.streams.items()
        }
        heard = {n for n, pids in listed.items() if all(map(self._has_seen, pids))}
        waited = pictures >= _WAIT_FOR_TABLES
        all_heard = waited or (self._tables.complete and heard == listed.keys())
        if not tracks:
            self.is_hopeless = all_heard and (names_known or not pictures)
            return self.is_hopeless
        services = self.services()
        playable = hopeful = False
        for track in tracks:
            number = track.number
            if number is None and track.choice is not None:
                number = number_in(track.choice)
            if number not in listed:
                if not all_heard or (track.choice is not None and not names_known):
                    return False
            elif number not in heard and not waited:
                return False
            try:
                service = choose(str(number) if number in listed else track.choice, list(services))
            except AmbiguousService:
                if not names_known:  # the message should list them by name
                    return False
            except MediaError as error:
                hopeful |= self._has_played or str(error) in (NOT_SENT, SOUND_NOT_SENT)
            else:
                playable |= any(services[service])
                hopeful |= self._has_played or service.problem not in _FOR_GOOD
        # A service that is scrambled or off the air may come back, so the survey goes on.
        self.is_hopeless = not playable and not hopeful
        return playable or self.is_hopeless
