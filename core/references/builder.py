"""Making a reference's signatures from its batches."""

from collections import deque
from collections.abc import Mapping

import numpy as np

from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.errors import MediaError
from rerunwatch.core.pictures import images
from rerunwatch.core.pictures.descriptors import describe, flatness
from rerunwatch.core.pictures.planes import Bytes, Floats, Pictures, Times
from rerunwatch.core.pictures.views import View
from rerunwatch.core.references.posters import PosterChoice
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


class ReferenceBuilder:
    """Takes batches that hold every picture. Keeps descriptors, and only the last pictures."""

    def __init__(self, view: View, posters: PosterChoice | None = None) -> None:
        self.view = view
        self._posters = posters or PosterChoice()
        self._times: list[Times] = []
        self._descriptors: list[Floats] = []
        self._pieces: list[tuple[float, float, np.ndarray]] = []
        self._shot_closer = ShotCloser()
        self._shots: list[tuple[float, float]] = []
        self._motion: list[Bytes] = []
        self._thumbnails: list[tuple[float, Bytes]] = []
        self._shot_has_thumbnail = False
        self._recent: deque[Pictures] = deque(maxlen=4)  # the last that were not flat
        self._picture_s = 0.0

    def push(self, batch: Batch) -> None:
        if len(batch.pictures):
            descriptors = describe(batch.pictures, self.view)
            self._times.append(batch.pictures.times)
            self._descriptors.append(descriptors)
            self._picture_s = batch.picture_s
            if (lit := flatness(descriptors) < 0.5).any():
                self._recent.append(batch.pictures[lit])
        for piece in batch.pieces:
            self._shot_has_thumbnail &= not piece.opens_shot
            if piece.entropy and self._recent:
                features = quantise_features(piece.features([self.view])[0])
                self._pieces.append((piece.start_s, piece.end_s - piece.start_s, features))
                self._keep_thumbnail((piece.start_s + piece.end_s) / 2)
        self._add_shots(self._shot_closer.push(batch))

    def finish(self, extras: Mapping[str, bytes] = {}) -> Signatures:
        if not self._times:
            raise MediaError("has no picture that can be decoded")
        self._add_shots(self._shot_closer.flush())
        times = np.concatenate(self._times)
        in_s = float(times[0])
        duration_s = float(times[-1]) - in_s + self._picture_s
        if not self._pieces and duration_s >= MIN_DURATION_S - 1e-3:
            raise MediaError(
                "has nothing to recognise: every picture is black, flat or colour bars"
            )
        if duration_s < MIN_DURATION_S - 1e-3:
            raise MediaError(f"lasts {duration_s:.2f} s; a reference needs {MIN_DURATION_S:g} s")
        step_s = self._step_s(duration_s / len(times))
        grid = in_s + (np.arange(int(np.ceil(duration_s / step_s - 0.25))) + 0.25) * step_s
        showing = times.searchsorted(grid - max(step_s - self._picture_s, 0) / 4, "right") - 1
        signatures = Signatures.build(
            in_s=in_s,
            duration_s=duration_s,
            step_s=step_s,
            descriptors=np.concatenate(self._descriptors)[showing],
            pieces=np.array([(start - in_s, *rest) for start, *rest in self._pieces], PIECE),
            shots=np.array([(start - in_s, entropy) for start, entropy in self._shots], SHOT),
            motion_levels=self._motion,
            thumbnails=[(time - in_s, pixels) for time, pixels in self._thumbnails],
            card=self._card(in_s),
            extras=extras,
        )
        return self._posters.added_to(signatures)

    @staticmethod
    def _step_s(picture_s: float) -> float:
        """The video's own pace, or the nearest whole multiple or part of it that is in range."""
        return float(
            picture_s * np.ceil(1 / MAX_RATE / picture_s) / np.ceil(picture_s * MIN_RATE - 0.01)
        )

    def _add_shots(self, shots: list[Shot]) -> None:
        self._shots += [(shot.start_s, shot.motion_entropy) for shot in shots]
        self._motion += [quantise_motion(shot.motion) for shot in shots]

    def _keep_thumbnail(self, time: float) -> None:
        since_s = time - self._thumbnails[-1][0] if self._thumbnails else np.inf
        if since_s >= THUMBNAIL_SPACING_S[self._shot_has_thumbnail]:
            recent = Pictures.join(list(self._recent))
            picture = recent.nearest(time)
            size = images.THUMBNAIL_WIDTH, images.THUMBNAIL_HEIGHT
            self._thumbnails.append((time, images.to_rgb(picture, self.view, *size)))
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
