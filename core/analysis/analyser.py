"""One feed's packets in, batches of pictures and signatures out."""

from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from math import ceil, inf

import av
import numpy as np
from av.audio.stream import AudioStream

from rerunwatch.core.analysis.batch import Batch, Feedback
from rerunwatch.core.analysis.pieces import PIECE_S, KeyFrameCloser, Piece, PieceCloser
from rerunwatch.core.decoding.geometry import Display
from rerunwatch.core.decoding.intake import Intake
from rerunwatch.core.decoding.joins import Join, examine, falls_silent
from rerunwatch.core.decoding.stills import Still, StillRequest
from rerunwatch.core.pictures import blank
from rerunwatch.core.pictures.planes import Floats, Pictures
from rerunwatch.core.pictures.views import WIDESCREEN
from rerunwatch.core.pictures.wavelet import small_planes
from rerunwatch.core.sound.levels import STEP_S, Sound
from rerunwatch.core.sound.reading import SoundReader
from rerunwatch.core.sources.cues import ServiceCues
from rerunwatch.core.sources.sound import ServiceSound, SoundRing
from rerunwatch.core.sources.timeline import Packet
from rerunwatch.core.spans import Span

SILENT_BATCH_S = 3.0  # packets that give no picture for this long still make a batch
MAX_PICTURES = 512
# Usually, and while an `end` waits. Much of radio's cost is by the batch, but alerts wait for one.
RADIO_BATCH_S = 2.0, 1.0

OnPicture = Callable[[av.VideoFrame, Display, float], None]  # at full size, with its feed time


class Analyser:
    """Decodes a feed and closes its shots.

    A feed is decoded in part. With `every_picture`, as for a reference, nothing is skipped, and
    `keep` limits the work to a stretch. `start_s` is the time given to the first picture.
    `sound` is the track's. It is decoded where feedback asks for it; on radio, or with
    `all_sound`, all the time and on every track. `reach_s` is for a master: how far back it may
    be asked to decode again.
    """

    def __init__(
        self,
        sound: ServiceSound | None = None,
        cues: ServiceCues | None = None,
        *,
        start_s: float = 0.0,
        every_picture: bool = False,
        keep: Span = (-inf, inf),
        all_sound: bool = False,
        reach_s: float | None = None,
    ) -> None:
        self._start_s, self._every_picture, self._keep = start_s, every_picture, keep
        self._reach_s = reach_s
        self.on_picture: OnPicture | None = None
        self.all_sound = all_sound
        self._sound = SoundReader(sound, every_track=all_sound)
        self._radio_frame: int | None = None  # the next to be heard, while the feed is radio
        self._tick: tuple[object, float] = None, 0.0  # a stream, and its time base
        self._intake: Intake | None = None
        self._pieces, self._key_frames = PieceCloser(), KeyFrameCloser()
        self._origin_s: float | None = None  # the stream's own time at the feed's zero
        self._newest_s = self._emitted_s = -inf
        self._recent: deque[float] = deque(maxlen=24)
        self._reviewed: list[Pictures] = []
        self._cues, self._joins = cues or ServiceCues(), dict[Span, Join | None]()
        self._stills: dict[StillRequest, Still] = {}
        self._urgent = self._flushed = False
        self._last_s = 0.0
        self._last_key_frame: list[Floats] = []

    @property
    def codec(self) -> str | None:
        return self._intake.decoder.context.name if self._intake else None

    @property
    def sound_rings(self) -> list[SoundRing]:
        return self._sound.rings

    @property
    def newest_s(self) -> float:
        """The newest packet's place in the feed."""
        return 0.0 if self._origin_s is None else self._newest_s - self._origin_s

    def push(self, packet: Packet) -> Batch | None:
        """Take a packet with a `pts`, and return a batch whenever a piece is due to close."""
        intake = self._intake
        if intake is None or packet.stream is not intake.stream:
            if isinstance(packet.stream, AudioStream):
                return self._push_radio(packet)
            last, self._radio_frame = self._drain(end_of_feed=False), None
            assert packet.stream
            self._intake = Intake(packet.stream, float(packet.time_base), self._every_picture)
            if self._reach_s:
                self._intake.ring.hold_for_master(self._reach_s)
            if self.on_picture:
                self._intake.decoder.on_picture = self._pass_on
            self._take(self._intake, packet)
            return last
        time = self._take(intake, packet)
        if not intake.skimming:
            intake.decode_until(self._due_s(intake))
        times = intake.decoder.times
        if times and self._origin_s is None:
            self._origin_s = times[0] - self._start_s
        has_key_frame = intake.skimming and not intake.awaits_motion
        due = times and (
            has_key_frame or times[-1] >= self._due_s(intake) or len(times) >= MAX_PICTURES
        )
        if due or self._reviewed or self._urgent or time - self._emitted_s > SILENT_BATCH_S:
            return self._batch(intake, end_of_feed=False)
        return None

    def flush(self) -> Batch | None:
        """What is left when the packets end. Call it until it gives None: feedback may follow."""
        if self._flushed:
            return self._batch(self._intake, True) if self._intake and self._urgent else None
        self._flushed = True
        if self._radio_frame is not None:
            return self._radio_batch(end_of_feed=True)
        return self._drain(end_of_feed=True)

    def review(self, spans: list[Span]) -> None:
        """Decode every picture of these stretches. They come with the next batch, at once."""
        if self._intake is not None and self._origin_s is not None:
            self._reviewed += [self._intake.ring.decode(*span, self._origin_s) for span in spans]

    def apply(self, feedback: Feedback) -> None:
        """Do as the pipeline asks after each batch."""
        self._sound.listen(feedback.listen_s)
        self.all_sound, self._urgent = feedback.all_sound, feedback.urgent
        if (intake := self._intake) is None or self._origin_s is None:
            return
        self.review(feedback.review)
        for request in feedback.stills:
            if still := intake.ring.still(request, self._origin_s):
                self._stills[request] = still
        for span in feedback.joins:
            silent = falls_silent(self._sound.rings, *(self._origin_s + time for time in span))
            self._joins[span] = examine(intake.ring.look_back(*span, self._origin_s), silent)
        intake.relax((pace := feedback.pace).relaxed)
        if not pace.skim_s:
            intake.replay(self._origin_s + pace.replay_s)
        elif not self._reviewed:
            intake.skim(pace.skim_s, self._origin_s + self._last_s)
            if intake.skimming and self._pieces.start_s is not None:
                self._pieces, self._key_frames = PieceCloser(), KeyFrameCloser()

    def feed_time(self, packet: Packet) -> float | None:
        """A packet's place in the feed, once there is a first picture to count from."""
        if self._origin_s is None or packet.pts is None:
            return None
        return self._time_of(packet) - self._origin_s

    def intake_at(self, feed_s: float) -> tuple[Intake | None, float] | None:
        """Where the pictures' packets are kept, and a feed time in their own seconds."""
        return None if self._origin_s is None else (self._intake, self._origin_s + feed_s)

    def _time_of(self, packet: Packet) -> float:
        if packet.stream is not self._tick[0]:  # asking a packet for its time base is slow
            self._tick = packet.stream, float(packet.time_base)
        return (packet.pts or 0) * self._tick[1]

    def _push_radio(self, packet: Packet) -> Batch | None:
        time = self._time_of(packet)
        if self._radio_frame is None:
            self._origin_s, self._emitted_s = time - self._start_s, time
            self._radio_frame = ceil(self._start_s / STEP_S)
        if time > self._newest_s:
            self._newest_s = time
        if time - self._emitted_s >= RADIO_BATCH_S[self._urgent]:
            return self._radio_batch(end_of_feed=False)
        return None

    def _radio_batch(self, end_of_feed: bool) -> Batch | None:
        assert self._origin_s is not None
        assert self._radio_frame is not None
        self._emitted_s = self._newest_s
        if not (sound := self._sound.read(self._origin_s, always=True, last=end_of_feed)[:1]):
            return None
        frames = range(max(self._radio_frame, sound[0].first), sound[0].last)
        self._radio_frame = max(frames.start, frames.stop)
        return Batch(
            Pictures.blank(0),
            aspect=WIDESCREEN,
            picture_s=STEP_S,
            newest_s=self.newest_s,
            last=end_of_feed,
            has_sound=True,
            all_sound=True,
            silent=self._sound.silent,
            sound=sound,
            cues=self._cues.take(self._origin_s),
            radio=range(frames.start, self._radio_frame),
        )

    def _take(self, intake: Intake, packet: Packet) -> float:
        time = (packet.pts or 0) * intake.decoder.tick_s
        self._recent.append(time)
        if time > self._newest_s:
            self._newest_s = time
        if self._emitted_s == -inf:
            self._emitted_s = time
        intake.take(packet, time)
        return time

    def _pass_on(self, frame: av.VideoFrame, time: float) -> None:
        assert self._intake and self.on_picture
        first_s = self._intake.decoder.times[0]
        time -= first_s - self._start_s if self._origin_s is None else self._origin_s
        if self._keep[0] <= time < self._keep[1]:
            self.on_picture(frame, self._intake.display, time)

    def _due_s(self, intake: Intake) -> float:
        """When the open piece is long enough to close."""
        if self._pieces.start_s is not None and self._origin_s is not None:
            return (
                self._origin_s + max(self._pieces.start_s, self._last_s - PIECE_S + 1e-3) + PIECE_S
            )
        return intake.decoder.times[0] + PIECE_S if intake.decoder.times else -inf

    def _drain(self, end_of_feed: bool) -> Batch | None:
        if (intake := self._intake) is None:
            return None
        intake.replay(self._newest_s)  # so that the last picture marks the end
        intake.drain()
        if self._origin_s is None and intake.decoder.times:
            self._origin_s = intake.decoder.times[0] - self._start_s
        return None if self._origin_s is None else self._batch(intake, end_of_feed)

    def _picture_s(self) -> float:
        times = sorted(set(self._recent))
        steps = sorted(later - earlier for earlier, later in pairwise(times))
        return steps[len(steps) // 2] if steps else 0.04

    def _batch(self, intake: Intake, end_of_feed: bool) -> Batch:
        decoder, picture_s = intake.decoder, self._picture_s()
        origin_s = self._newest_s - self._start_s if self._origin_s is None else self._origin_s
        pictures = decoder.take_pictures(origin_s)
        newest_picture_s = float(pictures.times[-1]) if len(pictures) else self._last_s
        pictures, fields = pictures.between(*self._keep), decoder.take_fields(origin_s)
        shots, pieces, black, frozen = self._pieces.shots, list[Piece](), False, False
        if len(pictures):
            small = small_planes(pictures)
            if intake.skimming:
                motion = partial(intake.key_frame_motion, origin_s)
                pieces = self._key_frames.push(pictures.times, small, picture_s, motion)
                shots -= sum(piece.opens_shot for piece in pieces)
                small, self._last_key_frame = (
                    np.concatenate([*self._last_key_frame, small]),
                    [small],
                )
            else:
                pieces, self._last_key_frame = self._pieces.push(pictures.times, small, fields), []
            black, frozen = blank.is_black(small), blank.is_frozen(small)
        if not intake.skimming:
            self._last_s = newest_picture_s
        if end_of_feed:
            pieces += self._pieces.close(min(self._last_s + picture_s, self._keep[1]))
        reviewed, self._reviewed = Pictures.merge(self._reviewed), []
        stills, self._stills, self._urgent = self._stills, {}, False
        joins, self._joins = self._joins, {}
        errors, decoder.errors = decoder.errors, 0
        self._emitted_s = self._newest_s
        sound: tuple[Sound, ...] = ()
        if self._origin_s is not None:
            sound = self._sound.read(origin_s, always=self.all_sound, last=end_of_feed)
        return Batch(
            pictures=pictures,
            pieces=pieces,
            reviewed=reviewed,
            stills=stills,
            joins=joins,
            cues=() if self._origin_s is None else self._cues.take(origin_s),
            last=end_of_feed,
            skimmed=intake.skimming,
            aspect=intake.display.aspect,
            picture_s=picture_s,
            newest_s=self._newest_s - origin_s,
            shots=self._pieces.shots - shots,
            decode_errors=errors,
            black=black,
            frozen=frozen,
            has_sound=bool(self._sound.rings),
            all_sound=self.all_sound,
            silent=self._sound.silent,
            sound=sound,
        )
