"""Comparing end cards, where a reference was stored without the rest of its lettering."""

from collections.abc import Iterator
from functools import cache
from itertools import product

import numpy as np

from rerunwatch.core.errors import FormatError
from rerunwatch.core.pictures.planes import HEIGHT, WIDTH, Floats, Mask
from rerunwatch.core.pictures.views import CENTRE

PATCH = 6  # pixels along the side of the squares that are compared
MIN_DIFFERENCE = 3.0  # luma levels by which two cards must differ in a patch to be told apart
# Coding changes all of a card's detail about alike. An edit changes one patch this many times as
# much as nine in ten, or by as large a share of its energy as other lettering would.
EDIT_TIMES, EDIT_SHARE = 5.5, 1.5
MIN_DETAIL = 5.0  # luma levels; a patch with less is plain
OTHER = 0.48  # a patch of lettering that correlates less shows something else


def _band(size: int, taps: list[float]) -> Floats:
    half = len(taps) // 2
    matrix = sum(tap * np.eye(size, k=place - half) for place, tap in enumerate(taps))
    return np.asarray(matrix / np.sum(matrix, axis=1, keepdims=True), np.float32)


@cache
def _filters(size: int) -> tuple[Floats, Floats, Floats]:
    """Slight blur, wide blur, and the means of overlapping patches."""
    starts = np.arange(0, size - PATCH + 1, PATCH // 2)[:, None]
    patches = (np.arange(size) >= starts) & (np.arange(size) < starts + PATCH)
    return _band(size, [1, 4, 1]), _band(size, [1, 2, 3, 4, 3, 2, 1]), (patches / PATCH).astype("f")


def _detail(luma: Floats) -> Floats:
    (slight_y, wide_y, _), (slight_x, wide_x, _) = _filters(HEIGHT), _filters(WIDTH)
    return slight_y @ luma @ slight_x.T - wide_y @ luma @ wide_x.T


def _patches(values: Floats) -> Floats:
    return _filters(HEIGHT)[2] @ values @ _filters(WIDTH)[2].T


def _shifts(detail: Floats) -> Iterator[Floats]:
    """Blanking and overscan move a picture by a pixel or so."""
    return (np.roll(detail, shift, (0, 1)) for shift in product((0, -1, 1), repeat=2))


def absent_lettering(
    card: Floats, bold: Mask, seen: list[Floats]
) -> tuple[float, float, float, float] | None:
    """The region of the card's lettering that none of the feed's pictures has, if there is any.

    `bold` marks the central patches that hold lettering. What a picture adds on a plain part of
    the card is a station's overlay, and does not count.
    """
    known = _detail(card)
    energy = _patches(known * known)
    top, left = (int(size * (1 - CENTRE) / 2) + 1 for size in energy.shape)
    absent = np.zeros(energy.shape, bool)
    if (centre := absent[top:-top, left:-left]).size != bold.size:
        raise FormatError("signatures are damaged")
    centre[:] = bold.reshape(centre.shape)
    for shifted in (each for picture in seen for each in _shifts(_detail(picture))):
        shared, own = _patches(shifted * known), _patches(shifted * shifted)
        absent &= shared <= OTHER * np.sqrt(energy * (own + 4))
        if not absent.any():
            return None
    corners = np.argwhere(absent)[:, ::-1] * (PATCH // 2)
    place = np.array([corners.min(axis=0), np.ptp(corners, axis=0) + PATCH]) / (WIDTH, HEIGHT)
    x, y, width, height = place.round(3).ravel().tolist()
    return x, y, width, height


def closer(first: Floats, second: Floats, seen: Floats) -> float:
    """From 1 if the picture shows the first card to -1 for the second; 0 if they are alike."""
    one, other, detail = _detail(first), _detail(second), _detail(seen)
    difference = one - other
    apart = _patches(difference * difference)
    # Coding noise grows with the detail that it sits on.
    telling = apart > MIN_DIFFERENCE**2 + 0.04 * _patches(one * one + other * other) / 2
    if not telling.any():
        return 0.0
    telling &= apart > apart[telling].max() / 4
    errors = []
    for card in (one, other):
        least = np.inf
        for shifted in _shifts(detail):
            gain = np.sqrt(np.vdot(card, card) / (np.vdot(shifted, shifted) + 1))
            error = (shifted * np.clip(gain, 0.7, 1.6) - card) ** 2
            least = min(least, float(_patches(error)[telling].sum()))
        errors.append(least)
    return (errors[1] - errors[0]) / (errors[1] + errors[0] + 1e-6)


def edited(first: Floats, second: Floats) -> bool:
    """Whether two cards differ by more than how they were encoded."""
    one, other = _detail(first), _detail(second)
    energy = _patches(one * one + other * other) / 2
    changed = _patches((one - other) ** 2) / (energy + MIN_DETAIL**2)
    detailed = changed[energy > MIN_DETAIL**2]
    usual = float(np.quantile(detailed, 0.9)) if len(detailed) else np.inf
    return bool(changed.max() > min(EDIT_TIMES * usual, EDIT_SHARE))
