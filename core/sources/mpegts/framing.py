"""Finding the packets of a transport stream in its bytes."""

import re

import numpy as np

from rerunwatch.core.sources.chunks import Chunks, Mark

PACKET = 188
SNIFF_BYTES = 2048
_HEADER = rb"G..[^\x00-\x0f\x40-\x4f\x80-\x8f\xc0-\xcf]"  # has a payload or an adaptation field
# Blu-ray and camcorder files put 4 bytes between packets, and some tuners 16.
_IN_STEP = re.compile(
    b"G(?:%s)"
    % b"|".join(
        b"(%s.{%d})(?:%s.{%d}){2}%s" % (_HEADER[1:], size - 4, _HEADER, size - 4, _HEADER)
        for size in (PACKET, 192, 204)
    ),
    re.DOTALL,
)
# A flat uncompressed picture in one of these can look like a run of packets.
_OTHER_FORMAT = re.compile(
    rb"....(ftyp|styp|moov|mdat|wide|free)|RIFF|YUV4|nut/|\x1aE\xdf\xa3|\x06\x0e\+4", re.DOTALL
)
_SEARCH_TAIL = 4 * 204


def is_transport_stream(head: bytes) -> bool:
    return not _OTHER_FORMAT.match(head) and _IN_STEP.search(head) is not None


class Framer:
    """Turns chunks into blocks of whole 188-byte packets, passing over whatever lies between."""

    def __init__(self, chunks: Chunks) -> None:
        self.found_packets = False
        self.cut_short = False  # whether the last run ended inside a packet
        self._chunks = chunks
        self._data = b""
        self._stride = 0  # zero while out of step

    def take(self) -> bytes | Mark | None:
        """The next block or mark of this run, or None at its end."""
        while not (block := self._split()):
            item = self._chunks.take()
            if item is None:
                return self._finish()
            if not isinstance(item, bytes):
                return item
            self._data += item
        return block

    def _split(self) -> bytes:
        while len(self._data) >= (self._stride or PACKET):
            if not self._stride:
                match = _IN_STEP.search(self._data)
                if not match:
                    self._data = self._data[-_SEARCH_TAIL:]
                    break
                self._data = self._data[match.start() :]
                self._stride = 1 + len(match[match.lastindex or 0])
                self.found_packets = True
            data, stride = self._data, self._stride
            marks = data[: len(data) - stride + 1 : stride]
            count = len(marks)
            if marks != b"G" * count:
                count -= len(marks.lstrip(b"G"))
                self._stride = 0
            block, self._data = data[: count * stride], data[count * stride :]
            if block and stride != PACKET:
                return np.frombuffer(block, np.uint8).reshape(-1, stride)[:, :PACKET].tobytes()
            if block:
                return block
        return b""

    def _finish(self) -> bytes | None:
        data, in_step = self._data, bool(self._stride)
        self._data, self._stride = b"", 0
        if in_step:
            self.cut_short = data[:1] == b"G" and len(data) < PACKET
        return data[:PACKET] if in_step and data[:1] == b"G" and len(data) >= PACKET else None
