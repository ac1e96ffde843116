"""The tables of a transport stream: PAT and PMT (ISO 13818-1), and DVB's SDT (EN 300 468)."""

import re
import unicodedata
import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

PAT_PID, SDT_PID, NULL_PID = 0x00, 0x11, 0x1FFF
MPEG2, H264, HEVC = 0x02, 0x1B, 0x24
VIDEO_TYPES = {
    0x01: "mpeg2video",
    MPEG2: "mpeg2video",
    0x10: "mpeg4",
    H264: "h264",
    HEVC: "hevc",
    0x33: "vvc",
    0xEA: "vc1",
}
PRIVATE, _CUES = 0x06, 0x86
# MPEG audio, AAC, and ATSC's AC-3 and E-AC-3; each with the type that FFmpeg is told.
_SOUND_TYPES = {0x03: 0x03, 0x04: 0x03, 0x0F: 0x0F, 0x81: 0x81, 0x87: 0x87}
_LATM = 0x11
_SOUND_DESCRIPTORS = {0x6A: 0x81, 0x7A: 0x87, 0x7B: 0x8A}  # DVB's AC-3, E-AC-3 and DTS
_REGISTRATION, _EXTENSION = 0x05, 0x7F
_REGISTERED_SOUND = (b"AC-3", b"EAC3", b"Opus", b"BSSD")  # the last is PCM, by SMPTE 302M
_MPEG_H, _AC_4 = 0x2D, b"\x15"  # a stream type and an extension, which FFmpeg cannot decode
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
# ISO 6937 writes an accent, from 0xC1 on, before its letter.
_ACCENTS = (
    "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u0308\u030a\u0327\u0332\u030b\u0328\u030c"
)
# Its other characters from 0xA0 on, in rows of 16, with DVB's euro sign. A NUL is unassigned.
_ISO_6937 = bytes(range(0xA0)).decode("latin-1") + (
    " ¡¢£€¥#§¤‘“«←↑→↓"  # noqa: RUF001
    "°±²³×µ¶·÷’”»¼½¾¿"  # noqa: RUF001
    f"\0{_ACCENTS}"
    "―¹®©™♪¬¦\0\0\0\0⅛⅜⅝⅞"
    "ΩÆĐªĦ\0ĲĿŁØŒºÞŦŊŉ"
    "ĸæđðħıĳŀłøœßþŧŋ\0"
)


class Coding(NamedTuple):
    """What a PMT must say of a stream for FFmpeg to read it."""

    kind: int  # the stream type; 0 for sound that cannot be decoded
    descriptors: bytes = b""
    codec: str | None = None  # the true one, where FFmpeg is told another


class Sections:
    """Puts sections together from their packets."""

    def __init__(self) -> None:
        self.unfinished: dict[int, bytes] = {}  # by PID

    def read(self, pid: int, packet: bytes) -> list[bytes]:
        """Those that this packet completes."""
        payload, earlier = payload_of(packet), self.unfinished.pop(pid, b"")
        if not packet[1] & 0x40 or not payload:
            return self._split(pid, earlier + payload) if earlier else []
        start = 1 + payload[0]
        sections = self._split(pid, earlier + payload[1:start]) if earlier else []
        self.unfinished.pop(pid, None)
        return sections + self._split(pid, payload[start:])

    def _split(self, pid: int, data: bytes) -> list[bytes]:
        sections = []
        while data and data[0] != 0xFF:
            end = 3 + _length(data, 1)
            if len(data) < end:
                self.unfinished[pid] = data
                break
            sections.append(data[:end])
            data = data[end:]
        return sections


class Tables:
    """What a transport stream says about its services, kept up to date packet by packet."""

    def __init__(self) -> None:
        self.pmt_pids: dict[int, int] = {}  # by service number
        self.streams: dict[int, dict[int, int]] = {}  # by service number: each PID's stream type
        self.sounds: dict[int, dict[int, Coding]] = {}  # likewise, for the PIDs that have sound
        self.cue_pids: dict[int, list[int]] = {}  # each with the numbers of its services
        self.names: dict[int, str] = {}
        self.pids = {PAT_PID, SDT_PID}  # where tables are found
        self.has_names = False
        self._parts: dict[tuple[int, int], bytes] = {}  # PAT and SDT sections, by table and number
        self._sections = Sections()
        self._repeated: dict[int, bytes] = {}  # the last payload, if it was a table by itself

    @property
    def complete(self) -> bool:
        """Whether every service's streams are known."""
        return bool(self.pmt_pids) and self.pmt_pids.keys() == self.streams.keys()

    def read(self, pid: int, packet: bytes) -> bool:
        """Take in a packet from one of `pids`. Returns whether it said anything new."""
        if packet[4:] == self._repeated.get(pid):
            return False
        self._repeated.pop(pid, None)
        changed = False
        for section in self._sections.read(pid, packet):
            is_current = len(section) >= 12 and section[5] & 1
            if is_current and is_intact(section):
                changed |= self._read_section(pid, section[:-4])
        if packet[1] & 0x40 and pid not in self._sections.unfinished:
            self._repeated[pid] = packet[4:]
        return changed

    def _read_section(self, pid: int, section: bytes) -> bool:
        table, number = section[0], int.from_bytes(section[3:5])
        if table == 0x02 and self.pmt_pids.get(number) == pid:
            entries = list(_entries(section, 12 + _length(section, 10)))
            streams = {_pid(entry, 1): entry[0] for entry in entries}
            sounds = {_pid(entry, 1): found for entry in entries if (found := _sound_of(entry))}
            changed = (self.streams.get(number), self.sounds.get(number)) != (streams, sounds)
            self.streams[number], self.sounds[number] = streams, sounds
            self._find_pids()
            return changed
        if (pid, table) not in ((PAT_PID, 0x00), (SDT_PID, 0x42)):
            return False
        if self._parts.get((table, section[6])) == section:
            return False
        self._parts[table, section[6]] = section
        parts = [self._parts.get((table, index), b"") for index in range(section[7] + 1)]
        if table == 0x00:
            self._read_pat(b"".join(part[8:] for part in parts))
        else:
            self.names = dict(name for part in parts for name in _service_names(part))
            self.has_names = all(parts)
        return True

    def _read_pat(self, data: bytes) -> None:
        listed = {
            int.from_bytes(data[at : at + 2]): _pid(data, at + 2) for at in range(0, len(data), 4)
        }
        listed.pop(0, None)  # the network's own table
        self.streams = {n: s for n, s in self.streams.items() if listed.get(n) == self.pmt_pids[n]}
        self.sounds = {number: self.sounds[number] for number in self.streams}
        self.pmt_pids = listed
        self._find_pids()
        self._repeated.clear()

    def _find_pids(self) -> None:
        """Outside DVB, the SDT's PID is free to carry a stream."""
        self.pids = {PAT_PID, *self.pmt_pids.values()}
        if not any(SDT_PID in streams for streams in self.streams.values()):
            self.pids.add(SDT_PID)
        self.cue_pids = {}
        for number, streams in self.streams.items():
            for pid in (pid for pid, kind in streams.items() if kind == _CUES):
                self.cue_pids.setdefault(pid, []).append(number)


def is_intact(section: bytes) -> bool:
    return _crc(section[:-4]) == section[-4:]


def payload_of(packet: bytes) -> bytes:
    return packet[5 + packet[4] :] if packet[3] & 0x20 else packet[4:]


def write_tables(streams: Mapping[int, Coding]) -> bytes:
    """A PAT and a PMT for one service with these PIDs."""
    pmt_pid = next(pid for pid in range(0x20, NULL_PID) if pid not in streams)
    entries = b"".join(
        bytes([kind]) + (0xE000 | pid).to_bytes(2) + (0xF000 | len(said)).to_bytes(2) + said
        for pid, (kind, said, _) in streams.items()
    )
    pat = write_section(PAT_PID, 0x00, 1, b"\0\1" + (0xE000 | pmt_pid).to_bytes(2))
    return pat + write_section(pmt_pid, 0x02, 1, b"\xff\xff\xf0\0" + entries)


def write_section(pid: int, table: int, number: int, body: bytes) -> bytes:
    """The transport packets of a table that has one section."""
    section = bytes([table]) + (0xB000 | len(body) + 9).to_bytes(2) + number.to_bytes(2)
    section += b"\xc1\0\0" + body
    data = b"\0" + section + _crc(section)
    return b"".join(
        b"G"
        + (pid | (0 if start else 0x4000)).to_bytes(2)
        + bytes([0x10 | count % 16])
        + data[start : start + 184].ljust(184, b"\xff")
        for count, start in enumerate(range(0, len(data), 184))
    )


def decode_text(data: bytes) -> str:
    """A DVB string, whose first bytes name its character set (EN 300 468, annex A)."""
    if data[:1] >= b" ":
        text = "".join(_ISO_6937[byte] for byte in re.sub(rb"([\xc1-\xcf])(.)", rb"\2\1", data))
    else:
        first = int.from_bytes(data[:1])
        part, start = (int.from_bytes(data[1:3]), 3) if first == 0x10 else (first + 4, 1)
        others = {0x11: "utf-16-be", 0x12: "euc-kr", 0x13: "gb2312", 0x14: "utf-16-be"}
        is_8859 = 1 <= part <= 15 and part != 12
        text = data[start:].decode(
            f"iso8859-{part}" if is_8859 else others.get(first, "utf-8"), "replace"
        )
    return "".join(filter(str.isprintable, unicodedata.normalize("NFC", text))).strip()


def _service_names(section: bytes) -> Iterator[tuple[int, str]]:
    for entry in _entries(section, 11):
        for tag, body in _descriptors(entry):
            if tag == 0x48 and len(body) >= 3:  # its type, its provider's name, then its own
                yield int.from_bytes(entry[:2]), decode_text(body[3 + body[1] :])


def _sound_of(entry: bytes) -> Coding | None:
    """Languages and the like are left out, so that a change of them restarts no demuxer."""
    if entry[0] == _LATM:  # FFmpeg knows it only by probing, but passes on PCM's packets whole
        return Coding(PRIVATE, b"\x05\x04BSSD", "aac_latm")
    if entry[0] != PRIVATE:
        kind = 0 if entry[0] == _MPEG_H else _SOUND_TYPES.get(entry[0])
        return None if kind is None else Coding(kind)
    found = dict(_descriptors(entry))
    for tag in found.keys() & _SOUND_DESCRIPTORS.keys():
        return Coding(_SOUND_DESCRIPTORS[tag])
    if found.get(_REGISTRATION, b"")[:4] in _REGISTERED_SOUND:
        needed = [(tag, found[tag][:4]) for tag in (_REGISTRATION, _EXTENSION) if tag in found]
        return Coding(PRIVATE, b"".join(bytes([tag, len(body)]) + body for tag, body in needed))
    return Coding(0) if found.get(_EXTENSION, b"")[:1] == _AC_4 else None


def _descriptors(entry: bytes) -> Iterator[tuple[int, bytes]]:
    rest = entry[5:]
    while len(rest) >= 2:
        yield rest[0], rest[2 : 2 + rest[1]]
        rest = rest[2 + rest[1] :]


def _entries(section: bytes, start: int) -> Iterator[bytes]:
    """The entries of a PMT or SDT: five bytes that end in the length of their descriptors."""
    while start + 5 <= len(section):
        end = start + 5 + _length(section, start + 3)
        yield section[start:end]
        start = end


def _length(data: bytes, at: int) -> int:
    return int.from_bytes(data[at : at + 2]) & 0x0FFF


def _pid(data: bytes, at: int) -> int:
    return int.from_bytes(data[at : at + 2]) & 0x1FFF


def _crc(data: bytes) -> bytes:
    """MPEG-2's CRC, which is zlib's with every bit order reversed and no final inversion."""
    crc = zlib.crc32(data.translate(_REVERSED_BITS)) ^ 0xFFFFFFFF
    return crc.to_bytes(4, "little").translate(_REVERSED_BITS)
