"""From the results for single texts to an airing's differences."""

from collections.abc import Iterable
from functools import reduce

import numpy as np
from PIL import Image

from rerunwatch.core.airing import Difference
from rerunwatch.core.checking.lettering.cases import TextResult
from rerunwatch.core.checking.lettering.comparison import Verdict
from rerunwatch.core.decoding.stills import FRAME
from rerunwatch.core.pictures import images
from rerunwatch.core.pictures.boxes import Box
from rerunwatch.core.spans import overlap_s

JOINED_S = 0.5  # between two results for one line, which a cut may have parted
PROOF_QUALITY = 80


def differences(results: Iterable[TextResult]) -> list[Difference]:
    """One for each line that is wrong or covered, though it may have been stored in parts."""
    groups: list[list[TextResult]] = []
    for result in sorted(results, key=lambda each: each.span):
        promised = result.text is None or result.text.promised
        if result.verdict is Verdict.DIFFERENT or (result.verdict is Verdict.COVERED and promised):
            if group := next((g for g in groups if any(_joins(e, result) for e in g)), None):
                group.append(result)
            else:
                groups.append([result])
    wrong = [each for group in groups for each in group if each.verdict is Verdict.DIFFERENT]
    return [
        _difference(group)
        for group in groups
        if group[0].verdict is Verdict.DIFFERENT or not _is_part_of(group[0], wrong)
    ]


def _is_part_of(result: TextResult, wrong: list[TextResult]) -> bool:
    """Large glyphs may be stored as two lines. Other ones then seem to cover the lesser line."""
    return any(
        overlap_s(result.span, each.span) > 0
        and each.box.height > result.box.height
        and (each.box.grown(0, each.box.height) & result.box) == result.box
        for each in wrong
    )


def _joins(earlier: TextResult, later: TextResult) -> bool:
    near = later.span[0] < earlier.span[1] + JOINED_S and (earlier.box & later.box).area > 0
    return near and earlier.verdict is later.verdict


def _difference(group: list[TextResult]) -> Difference:
    box = reduce(Box.__or__, (each.box for each in group))
    region = np.divide((box.left, box.top, box.width, box.height), FRAME[2:] * 2)
    left, top, width, height = region.round(3).tolist()
    wrong = group[0].verdict is Verdict.DIFFERENT
    return Difference(
        "lettering" if wrong else "covered",
        round(group[0].span[0], 3),
        round(max(each.span[1] for each in group), 3),
        (left, top, width, height),
        _pictures(max(group, key=lambda each: each.box.width)) if wrong else None,
    )


def _pictures(result: TextResult) -> tuple[bytes, bytes] | None:
    """The reference's frame, of which only the line is stored sharp, and the frame that aired."""
    if not (text := result.text) or not (still := result.still):
        return None
    backdrop, (luma, chroma) = text.backdrop_planes(), text.planes()
    known = images.in_colour(backdrop[0], backdrop[1:], (FRAME.width, FRAME.height))
    known.paste(images.in_colour(luma, chroma, (text.box.width, text.box.height)), text.box[:2])
    return _as_webp(known), _as_webp(still.image())


def _as_webp(image: Image.Image) -> bytes:
    return images.to_webp(np.asarray(image), PROOF_QUALITY, hurried=True)
