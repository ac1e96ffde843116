"""One coded stream's packets on their way to its decoder: all, the anchors, or key frames alone."""

from collections import deque
from itertools import pairwise
from math import inf
from typing import cast

import av

from rerunwatch.core.decoding.decoder import Decoder, Effort
from rerunwatch.core.decoding.fields import CodedPicture
from rerunwatch.core.decoding.geometry import Display
from rerunwatch.core.decoding.ring import RECOVERY_GROUPS, PacketRing
from rerunwatch.core.decoding.skipping import Skipper
from rerunwatch.core.errors import MediaError
from rerunwatch.core.pictures.motion import Field
from rerunwatch.core.sources.timeline import Packet

SKIM_EVERY_S = 1.5  # at most, where key frames are closer together; any wider costs short reruns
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
        self.awaits_motion = False  # the P picture after the skimmed key frame is still to come
        self._key_frame: list[Packet] = []
        self._next_picture: list[Packet] = []
        self._first_field: CodedPicture | None = None
        self._skipper = None if every_picture else Skipper(self.decoder)
        self._waiting: deque[tuple[float, Packet]] = deque()
        self._key_frames = deque[float](maxlen=5)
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
        elif picture := self._first_field:
            picture.packets.append(packet)
            self._take_skimmed(picture)
        elif (is_key_frame and self._is_due(time)) or (
            self.awaits_motion and time > self._skimmed_s
        ):
            self._take_skimmed(CodedPicture(time, [packet]))
        elif not is_key_frame and time - self._skimmed_s > self._max_gap_s + 0.5:
            self._give_up_skimming()  # the key frames have stopped coming

    def key_frame_motion(self, origin_s: float) -> list[Field]:
        """Of the key frame that was skimmed last."""
        return self.decoder.motion_after(self._key_frame, self._next_picture, origin_s)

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
        if self.skimming or self._waiting or self._key_frame_gap_s() > max_gap_s:
            return
        if self._key_frames[-1] >= max(self._retry_s, analysed_s - max_gap_s):
            self.skimming = True
            self._skimmed_s = self._analysed_s = analysed_s
            self.decoder.restart()

    def relax(self, relaxed: bool) -> None:
        if self._skipper:
            self._skipper.relaxed = relaxed

    def replay(self, start_s: float, lead_in: int = 0) -> None:
        """Stop skimming, and go back through the ring to a time that was skimmed over."""
        if self.skimming:
            self.skimming = self.awaits_motion = False
            self._first_field = None
            self.decoder.restart()
            self._skipper = Skipper(self.decoder)
            self.decoder.keep_from(self._analysed_s + 0.1)
            self._waiting += self.ring.since(max(start_s, self._analysed_s), lead_in)

    def _is_due(self, time: float) -> bool:
        """Whether the key frame after this one would come too late."""
        return time + self._key_frame_gap_s() - self._skimmed_s > min(self._max_gap_s, SKIM_EVERY_S)

    def _take_skimmed(self, picture: CodedPicture) -> None:
        self._first_field = None if picture.is_whole else picture
        if self._first_field:
            return
        self.awaits_motion = False
        if not picture.is_key_frame:
            self._next_picture = picture.packets
        elif not self._is_due(picture.time):
            return
        elif self.decoder.decode_alone(picture.packets):
            self._skimmed_s, self._key_frame, self._next_picture = *picture, []
            self.awaits_motion = self.decoder.has_vectors
        else:
            self._retry_s = picture.time + RETRY_AFTER_S
            self._give_up_skimming(RECOVERY_GROUPS)

    def _give_up_skimming(self, lead_in: int = 0) -> None:
        """Go back far enough for an airing that the last key frames had only begun to show."""
        self.replay(self._skimmed_s - UNSETTLED_S, lead_in)

    def _key_frame_gap_s(self) -> float:
        return max((later - time for time, later in pairwise(self._key_frames)), default=inf)
