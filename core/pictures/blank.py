"""Pictures that say nothing about what is on air: black, flat, frozen and colour bars."""

import numpy as np

from rerunwatch.core.pictures.planes import SMALL_HEIGHT, SMALL_WIDTH, Floats

_CENTRE = np.s_[..., SMALL_HEIGHT // 6 : -SMALL_HEIGHT // 6, SMALL_WIDTH // 7 : -SMALL_WIDTH // 7]
_BARS_BAND = np.s_[SMALL_HEIGHT // 6 : SMALL_HEIGHT // 2]  # above the strips of SMPTE's patterns
BLACK_LEVEL = 6.0
FLAT_RANGE = 4.0
FROZEN_CHANGE = 2.0


def centre(small: Floats) -> Floats:
    """Small planes without the edges, where logos, clocks and tickers live."""
    return small[_CENTRE]


def is_black(small: Floats) -> bool:
    """Whether one picture, or each of several, is black."""
    return bool(centre(small[..., 0, :, :]).max() < BLACK_LEVEL)


def is_frozen(small: Floats) -> bool:
    """Whether several pictures are all the same."""
    luma = centre(small[:, 0])
    return len(luma) > 1 and bool(np.abs(luma - luma[0]).max() < FROZEN_CHANGE)


def is_flat(picture: Floats) -> bool:
    luma = centre(picture[0])
    return bool(luma.max() - luma.min() < FLAT_RANGE)


def is_bars(picture: Floats) -> bool:
    """Upright stripes of strong colours that get darker to the right."""
    band = picture[:, _BARS_BAND, SMALL_WIDTH // 7 : -SMALL_WIDTH // 6]
    if np.abs(band[0, 1:] - band[0, 0]).mean() > 1.5:
        return False
    luma, blue, red = band.mean(axis=1)
    hues = {(b > 0, r > 0) for b, r in zip(blue, red, strict=True) if np.hypot(b, r) > 50}
    return len(hues) >= 3 and bool(luma[0] > luma[-1])
