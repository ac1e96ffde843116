"""One coded stream's packets on their way to its decoder: all, the anchors, or key frames alone."""

from collections import deque
from math import inf
from typing import cast

import av

from rerunwatch.core.decoding.decoder import Decoder, Effort
from rerunwatch.core.decoding.geometry import Display
from rerunwatch.core.decoding.ring import RECOVERY_GROUPS, PacketRing
from rerunwatch.core.decoding.skipping import Skipper
from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.timeline import Packet

SKIM_EVERY_S = 1.5  # at most, where key frames are closer together than this
UNSETTLED_S = 5.0  # two key frames' gaps and a margin: an airing may take that long to stand out
RETRY_AFTER_S = 60.0


class Intake:
    """It is replaced with the stream. Times are the stream's own seconds."""

    def __init__(self, stream: av.stream.Stream, tick_s: float, every_picture: bool) -> None:
        self.stream = stream
        context = cast(av.VideoCodecContext | None, stream.codec_context)
        if context is None:
            raise MediaError("has video in a format that cannot be decoded")
        self.display = Display(cast(av.VideoStream, stream))
        effort = Effort.FULL if every_picture else Effort.REDUCED
        self.decoder = Decoder(context, tick_s, effort, self.display)
        self.ring = PacketRing(context, tick_s, self.display)
        self.skimming = False
        self._skipper = None if every_picture else Skipper(self.decoder)
        self._waiting: deque[tuple[float, Packet]] = deque()
        self._key_frames = deque([-inf] * 5, maxlen=5)
        self._max_gap_s = 0.0
        self._skimmed_s = self._analysed_s = -inf
        self._retry_s = -inf  # when to skim again, after a key frame that gave no picture

    def take(self, packet: Packet, time: float) -> None:
        if self._skipper is None:
            self._waiting.append((time, packet))
            return
        self.ring.push(packet, time)
        if is_key_frame := packet.is_keyframe:
            self._key_frames.append(time)
        if not self.skimming:
            self._waiting.append((time, packet))
        elif not is_key_frame:
            if time - self._skimmed_s > self._max_gap_s + 0.5:
                self._give_up_skimming()  # the key frames have stopped coming
        elif time + self._key_frame_gap_s() - self._skimmed_s > min(self._max_gap_s, SKIM_EVERY_S):
            if self.decoder.decode_alone(packet):
                self._skimmed_s = time
            else:
                self._retry_s = time + RETRY_AFTER_S
                self._give_up_skimming(RECOVERY_GROUPS)

    def decode_until(self, due_s: float) -> None:
        """Work through the waiting packets, and stop at a picture that is due."""
        waiting, times = self._waiting, self.decoder.times
        while waiting and not (times and times[-1] >= due_s):
            time, packet = waiting.popleft()
            if self._skipper:
                self._skipper.push(packet, time)
            else:
                self.decoder.decode(packet)

    def drain(self) -> None:
        self.decode_until(inf)
        if self._skipper:
            self._skipper.flush()
        self.decoder.decode(None)

    def skim(self, max_gap_s: float, analysed_s: float) -> None:
        """From now on decode only key frames, if they come at least this often."""
        self._max_gap_s = max_gap_s
        if self.skimming or self._waiting or self._key_frames[-1] < self._retry_s:
            return
        if self._key_frame_gap_s() <= max_gap_s:
            self.skimming = True
            self._skimmed_s = self._analysed_s = analysed_s
            self.decoder.restart()

    def relax(self, relaxed: bool) -> None:
        if self._skipper:
            self._skipper.relaxed = relaxed

    def replay(self, start_s: float, lead_in: int = 0) -> None:
        """Stop skimming, and go back through the ring to a time that was skimmed over."""
        if self.skimming:
            self.skimming = False
            self._skipper = Skipper(self.decoder)
            self.decoder.keep_from(self._analysed_s + 0.1)
            self._waiting += self.ring.since(max(start_s, self._analysed_s), lead_in)

    def _give_up_skimming(self, lead_in: int = 0) -> None:
        """Go back far enough for an airing that the last key frames had only begun to show."""
        self.decoder.restart()
        self.replay(self._skimmed_s - UNSETTLED_S, lead_in)

    def _key_frame_gap_s(self) -> float:
        *earlier, _ = times = self._key_frames
        return max(times[n + 1] - time if time > -inf else inf for n, time in enumerate(earlier))
