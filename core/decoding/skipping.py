"""Choosing which of a feed's packets are worth decoding."""

import re
from collections import deque
from math import inf

from rerunwatch.core.decoding.decoder import MIN_SPACING_S, Decoder
from rerunwatch.core.decoding.fields import FIELD_S
from rerunwatch.core.sources.timeline import Packet

# Usually, and when relaxed.
MAX_GAP_S = 0.37, 0.52  # between decoded pictures, where the choice is ours
HOLD_S = 0.19, 0.41  # how long a packet waits to see whether a key frame makes it needless
BRIDGE_AFTER_S = 1.4  # without vectors, so that each piece has some
MIN_RATE = 2.5  # pictures a second; below it, less is skipped
RATE_WINDOW_S = 2.0
RETRY_AFTER_S = 120.0

# HEVC encoders code their anchors as B pictures too, and its decoder needs every reference.
_LEVELS = {"hevc": ("NONREF", "DEFAULT")}
_USUAL_LEVELS = ("BIDIR", "NONREF", "DEFAULT")
_IDR_SLICE = re.compile(rb"\x00\x00\x01[\x25\x45\x65]")


class Skipper:
    """Feeds a decoder the anchor pictures, less the last few before each key frame.

    Nothing that is decoded depends on those. How much the decoder itself may skip follows the
    rate that the stream really yields, since that is the encoder's choice.
    """

    def __init__(self, decoder: Decoder) -> None:
        self.relaxed = False
        self._decoder = decoder
        self._levels = _LEVELS.get(decoder.context.name, _USUAL_LEVELS)
        self._has_vectors = decoder.context.name != "hevc"
        self._b_is_unused = decoder.context.name == "mpeg2video"
        # Any other H.264 key frame carries on the numbering and references of those before it.
        self._needs_idr = decoder.context.name == "h264"
        self._held: deque[tuple[float, Packet]] = deque()
        self._newest_s = self._sent_s = self._vectors_s = self._lowered_s = -inf
        self._after_key_frame = False
        self._window: tuple[float, int, int] | None = None  # its start, pictures and packets then
        self._packets = 0
        self._use_level(0)

    def push(self, packet: Packet, time: float) -> None:
        self._packets += 1
        if packet.is_keyframe:
            self._key_frame(packet, time)
        elif self._after_key_frame and time < self._newest_s:
            self._bridge(packet, time)
        elif time < self._newest_s and self._b_is_unused and not self._level:
            return  # the decoder would only read its header and skip it
        else:
            self._after_key_frame = False
            self._held.append((time, packet))
            if time > self._newest_s:
                self._newest_s = time
                while self._held[0][0] < time - HOLD_S[self.relaxed]:
                    self._send()
                self._check_rate(time)
            elif len(self._held) > 64:
                self._send()

    def flush(self) -> None:
        while self._held:
            self._send()

    def _send(self) -> None:
        time, packet = self._held.popleft()
        self._sent_s = max(self._sent_s, time)
        if not packet.is_keyframe:
            self._vectors_s = time
        self._decoder.decode(packet)

    def _key_frame(self, packet: Packet, time: float) -> None:
        # A packet right after an anchor may be its second field.
        while self._held and (
            time - self._sent_s > MAX_GAP_S[self.relaxed]
            or 0 <= self._held[0][0] - self._sent_s < FIELD_S
        ):
            self._send()
        if self._held and self._needs_idr and not _IDR_SLICE.search(bytes(packet)):
            self.flush()
        all_key_frames = self._after_key_frame
        self._held.clear()
        self._after_key_frame, self._newest_s = True, time
        self._held.append((time, packet))
        # In a run of key frames most are needless, but the last is needed by what follows it.
        if not (all_key_frames and FIELD_S < time - self._sent_s < MIN_SPACING_S):
            self._send()

    def _bridge(self, packet: Packet, time: float) -> None:
        """A B picture shown before the key frame. Its vectors hold, though its pixels may not."""
        due = time - self._vectors_s >= BRIDGE_AFTER_S
        if self._has_vectors and due and not (self.relaxed or self._held):
            self._vectors_s, self._decoder.bridge_pts = time, packet.pts
            self._decoder.context.skip_frame = "DEFAULT"
            self._decoder.decode(packet)
            self._use_level(self._level)

    def _check_rate(self, time: float) -> None:
        decoded = self._decoder.decoded
        if self.relaxed:
            self._window = None
            return
        if self._window is not None:
            start_s, decoded_then, packets_then = self._window
            if time - start_s < RATE_WINDOW_S:
                return
            pictures, packets = decoded - decoded_then, self._packets - packets_then
            if pictures < min(MIN_RATE * (time - start_s), packets / 4):
                self._lowered_s = time
                self._use_level(min(self._level + 1, len(self._levels) - 1))
            elif self._level and time - self._lowered_s > RETRY_AFTER_S:
                self._use_level(0)
        if decoded:
            self._window = time, decoded, self._packets

    def _use_level(self, level: int) -> None:
        self._level = level
        self._decoder.context.skip_frame = self._levels[level]  # type: ignore[assignment]
