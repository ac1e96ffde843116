"""Making a reference's signatures from its batches."""

from collections import deque
from collections.abc import Mapping

import numpy as np

from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.errors import MediaError
from rerunwatch.core.formats.descriptors import CHUNK
from rerunwatch.core.pictures import images
from rerunwatch.core.pictures.descriptors import describe, flatness, unit
from rerunwatch.core.pictures.planes import Floats, Pictures, Times
from rerunwatch.core.pictures.views import View
from rerunwatch.core.references.growing import PackedMotion, PackedThumbnails, PackedTrack
from rerunwatch.core.references.posters import PosterChoice
from rerunwatch.core.references.programmes import ENDS_S
from rerunwatch.core.references.signatures import (
    PIECE,
    SHOT,
    Card,
    Signatures,
    quantise_features,
    quantise_motion,
)
from rerunwatch.core.shots.closer import Shot, ShotCloser

MIN_DURATION_S = 1.0
MAX_RATE, MIN_RATE = 31, 20  # descriptors a second
THUMBNAIL_SPACING_S = (3.0, 10.0)  # at least, and within a shot at most
CARD_WINDOW_S, CARD_MARGIN_S = 2.0, 0.3
PACKED_AFTER_S = 240.0  # of descriptors, which is longer than any spot
MAX_SKIPPED_S = 0.95  # pictures further apart were not skipped: the video holds the first
CUT_RESIDUAL = 0.9  # between two pictures, past which nothing lies between them


class ReferenceBuilder:
    """Takes batches that hold every picture, or few if `is_thin`. It packs them as it goes."""

    def __init__(
        self, view: View, posters: PosterChoice | None = None, is_thin: bool = False
    ) -> None:
        self.view, self._is_thin = view, is_thin
        self._track, self._thumbnails = PackedTrack(), PackedThumbnails()
        self._in_s = self._step_s = 0.0  # the step is fixed once the first chunks are packed
        self._posters = posters or PosterChoice()
        self._times: list[Times] = []
        self._descriptors: list[Floats] = []
        self._pieces = bytearray()  # rows of PIECE
        self._shot_closer = ShotCloser()
        self._shots: list[tuple[float, float]] = []
        self._motion = PackedMotion()
        self._shot_has_thumbnail = False
        self._recent: deque[Pictures] = deque(maxlen=4)  # the last that were not flat
        self._picture_s = 0.0

    def push(self, batch: Batch) -> None:
        if len(batch.pictures):
            descriptors = describe(batch.pictures, self.view)
            if not self._times:
                self._in_s = float(batch.pictures.times[0])
            self._times.append(batch.pictures.times)
            self._descriptors.append(descriptors)
            self._picture_s = batch.picture_s
            if (lit := flatness(descriptors) < 0.5).any():
                self._recent.append(batch.pictures[lit])
            if (pending_s := self._times[-1][-1] - self._times[0][0]) > PACKED_AFTER_S:
                self._pack(float(pending_s))
        for piece in batch.pieces:
            self._shot_has_thumbnail &= not piece.opens_shot
            if piece.entropy and self._recent:
                features = quantise_features(piece.features([self.view])[0])
                row = piece.start_s - self._in_s, piece.end_s - piece.start_s, features
                self._pieces += np.array([row], PIECE).tobytes()
                self._keep_thumbnail((piece.start_s + piece.end_s) / 2)
        self._add_shots(self._shot_closer.push(batch))

    def finish(self, extras: Mapping[str, bytes] = {}) -> Signatures:
        if not self._times:
            raise MediaError("has no picture that can be decoded")
        self._add_shots(self._shot_closer.flush())
        in_s = self._in_s
        duration_s = float(self._times[-1][-1]) - in_s + self._picture_s
        if not self._pieces and duration_s >= MIN_DURATION_S - 1e-3:
            raise MediaError(
                "has nothing to recognise: every picture is black, flat or colour bars"
            )
        if duration_s < MIN_DURATION_S - 1e-3:
            raise MediaError(f"lasts {duration_s:.2f} s; a reference needs {MIN_DURATION_S:g} s")
        step_s = self._fixed_step_s(duration_s)
        self._track.add(self._next_descriptors(int(np.ceil(duration_s / step_s - 0.25))))
        signatures = Signatures.build(
            in_s=in_s,
            duration_s=duration_s,
            step_s=step_s,
            track=self._track,
            pieces=np.frombuffer(self._pieces, PIECE),
            shots=np.array([(start - in_s, entropy) for start, entropy in self._shots], SHOT),
            motion_levels=self._motion,
            thumbnails=self._thumbnails,
            sparse=self._is_thin,
            card=self._card(in_s),
            extras=extras,
        )
        return self._posters.added_to(signatures)

    def _fixed_step_s(self, length_s: float) -> float:
        """The video's own pace, or the nearest whole multiple or part of it that is in range."""
        if not self._step_s:
            pace_s = length_s / sum(map(len, self._times))
            if self._is_thin:  # timestamps may be rounded, so the step is refined by a long count
                pace_s = length_s / round(length_s / self._thin_picture_s())
            steps = np.ceil(1 / MAX_RATE / pace_s) / np.ceil(pace_s * MIN_RATE - 0.01)
            self._step_s = float(pace_s * steps)
        return self._step_s

    def _thin_picture_s(self) -> float:
        """From the start, where there is every picture."""
        times = np.concatenate(self._times)
        dense = times[: max(int(times.searchsorted(times[0] + ENDS_S)), 2)]
        return float(np.diff(dense).mean()) if len(dense) > 1 else self._picture_s

    def _pack(self, pending_s: float) -> None:
        """All but the last chunk or so."""
        step_s = self._fixed_step_s(pending_s + self._picture_s)
        count = int((self._times[-1][-1] - self._in_s) / step_s - 1) // CHUNK * CHUNK
        if count > self._track.count:
            self._track.add(self._next_descriptors(count))
            times, descriptors = np.concatenate(self._times), np.concatenate(self._descriptors)
            first = max(int(times.searchsorted(self._in_s + (count - 1) * step_s)) - 1, 0)
            self._times, self._descriptors = [times[first:]], [descriptors[first:]]

    def _next_descriptors(self, count: int) -> Floats:
        """Those that follow the packed ones, up to a count. One that was skipped is guessed."""
        times, seen, step_s = (
            np.concatenate(self._times),
            np.concatenate(self._descriptors),
            self._step_s,
        )
        grid = self._in_s + np.arange(self._track.count, count) * step_s
        showing = times.searchsorted(grid + min(step_s, self._picture_s) / 4, "right") - 1
        if not self._is_thin:
            return seen[showing]
        following = np.minimum(showing + 1, len(times) - 1)
        gaps = times[following] - times[showing]
        share = ((grid - times[showing]) / gaps.clip(1e-3)).clip(0, 1) * (gaps < MAX_SKIPPED_S)
        is_cut = 2 - 2 * np.vecdot(seen[showing], seen[following]) > CUT_RESIDUAL
        share = np.where(is_cut, np.rint(share), share).astype(np.float32)[:, None]
        return unit(seen[showing] * (1 - share) + seen[following] * share)

    def _add_shots(self, shots: list[Shot]) -> None:
        for shot in shots:
            self._shots.append((shot.start_s, shot.motion_entropy))
            self._motion.add(quantise_motion(shot.motion))

    def _keep_thumbnail(self, time: float) -> None:
        times = self._thumbnails.times
        since_s = time - self._in_s - times[-1] if times else np.inf
        if since_s >= THUMBNAIL_SPACING_S[self._shot_has_thumbnail]:
            recent = Pictures.join(list(self._recent))
            picture = recent.nearest(time)
            size = images.THUMBNAIL_WIDTH, images.THUMBNAIL_HEIGHT
            self._thumbnails.add(time - self._in_s, images.to_rgb(picture, self.view, *size))
            self._shot_has_thumbnail = True

    def _card(self, in_s: float) -> Card:
        """A picture from just before the end, or before the fade that ends the reference."""
        recent = Pictures.join(list(self._recent))
        recent = recent.between(recent.times[-1] - CARD_WINDOW_S, np.inf)
        contrast = recent.luma.std(axis=(1, 2))
        bright_s = recent.times[contrast >= 0.9 * np.median(contrast)][-1]
        picture = recent.between(bright_s - CARD_MARGIN_S, np.inf)[:1]
        time, luma = float(picture.times[0]), images.framed_luma(picture, self.view)
        pixels = np.clip(np.rint(luma), 0, 255).astype(np.uint8)
        return Card(time - in_s, pixels)
