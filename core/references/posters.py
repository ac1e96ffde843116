"""A few large colour pictures of a reference, for people to compare with what aired."""

import numpy as np

from rerunwatch.core.decoding.stills import Still
from rerunwatch.core.pictures import images
from rerunwatch.core.references.signatures import Signatures

STEP_S = 1.0  # between the pictures that are chosen from, at first
MAX_HELD = 48  # of those, at a quarter of a megabyte each
SHARES = 0.15, 0.5  # of the reference's length; the third poster is of its end card
END_CARD_S = 1.2  # before the end, which is clear of a fade
CUT_S = 0.15  # nearer to a cut, a feed's picture may be of the other shot
MIN_CONTRAST = 4.0  # luma levels; a picture with less is blank
MAX_BYTES = 14_000  # for one poster
# Posters take what the other parts leave of this, so that a spot stays within 100 kB of Redis.
SPOT_BYTES, SPOT_S = 94_000, 30.0
# Width and quality, the best first.
GRADES = (
    (640, 60),
    (640, 30),
    (480, 30),
    (320, 35),
    (224, 25),
    (160, 25),
)


class PosterChoice:
    """Holds pictures from all through a reference, until its length and its cuts are known."""

    def __init__(self) -> None:
        self._step_s = STEP_S
        self._held: dict[float, Still] = {}  # by the number of their step

    def wants(self, time: float) -> bool:
        return self._step(time) not in self._held

    def push(self, still: Still) -> None:
        self._held[self._step(still.time)] = still
        if len(self._held) > MAX_HELD:
            self._step_s *= 2
            self._held = {self._step(each.time): each for each in self._held.values()}

    def added_to(self, signatures: Signatures) -> Signatures:
        length_s = signatures.duration_s
        clear = {
            time: still
            for still in self._held.values()
            if _is_clear_of_cuts(signatures, time := still.time - signatures.in_s)
            and still.luma[::8, ::8].std() >= MIN_CONTRAST
        }
        if not clear:
            return signatures
        wanted = [*(share * length_s for share in SHARES), signatures.lit[1] - END_CARD_S]
        times = sorted({min(clear, key=lambda time: abs(time - each)) for each in wanted})
        spare = SPOT_BYTES * max(length_s / SPOT_S, 1) - sum(map(len, signatures.parts.values()))
        max_bytes = min(MAX_BYTES, spare / len(times))
        posters = {time: webp for time in times if (webp := _within(clear[time], max_bytes))}
        return signatures.with_posters(posters) if posters else signatures

    def _step(self, time: float) -> float:
        """Steps begin at half a second, as cuts tend to fall on whole ones."""
        return (time + STEP_S / 2) // self._step_s


def _is_clear_of_cuts(signatures: Signatures, time: float) -> bool:
    start_s, end_s = signatures.shot_around(time)
    return start_s + CUT_S <= time <= end_s - CUT_S


def _within(still: Still, max_bytes: float) -> bytes | None:
    """As WebP, in the best grade that fits."""
    image = still.image()
    for width, quality in GRADES:
        pixels = np.asarray(image.resize((width, width * image.height // image.width)))
        if len(webp := images.to_webp(pixels, quality, hurried=True)) <= max_bytes:
            return webp
    return None
