"""Making spots, airing them and reading the result, all through real encoders."""

import zlib
from functools import lru_cache
from itertools import chain, count

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from rerunwatch.core.recordings import make_signatures, scan
from rerunwatch.core.references.library import Library
from rerunwatch.core.references.signatures import Signatures
from rerunwatch.core.synthetic import encode, footage

FPS, SIZE = 25, (320, 180)
FRAME = 1 / FPS + 1e-3
_PARTS = {}  # of the spots that were added, by their pictures: many tests add the same ones


@lru_cache(maxsize=8)
def _clip(seed, seconds, size, shot_s):
    return tuple(footage(seed, seconds, size, shot_s=shot_s))


def clip(seed, seconds, size=SIZE, shot_s=None):
    return list(_clip(seed, seconds, size, shot_s))


def part(pictures, start_s, end_s):
    return pictures[round(start_s * FPS) : round(end_s * FPS)]


def hold(picture, seconds):
    return [picture] * round(seconds * FPS)


def black(seconds, size=SIZE):
    return hold(np.zeros((size[1], size[0], 3), np.uint8), seconds)


def bars(seconds, size=SIZE):
    colours = [(1, 1, 1), (1, 1, 0), (0, 1, 1), (0, 1, 0), (1, 0, 1), (1, 0, 0), (0, 0, 1)]
    strip = Image.fromarray(np.array([colours], np.uint8) * 191)
    return hold(np.asarray(strip.resize(size, Image.Resampling.NEAREST)), seconds)


def lettered(picture, *lines):
    """Each line is (text, its height as a share of the picture's, its place from the top)."""
    image = Image.fromarray(picture)
    for text, share, down in lines:
        font = ImageFont.load_default(round(share * image.height))
        place = image.width / 2, down * image.height
        ImageDraw.Draw(image).text(place, text, "white", font, anchor="mm")
    return np.asarray(image)


def card(*lines, size=SIZE, colour=(20, 40, 110)):
    return lettered(np.full((size[1], size[0], 3), colour, np.uint8), *lines)


def faded(pictures, in_s=0.0, out_s=0.0):
    numbers = np.arange(len(pictures))
    levels = np.ones(len(pictures))
    for seconds, distance in ((in_s, numbers), (out_s, numbers[::-1])):
        if seconds:
            levels = np.minimum(levels, distance / (seconds * FPS))
    return [(p * level).astype(np.uint8) for p, level in zip(pictures, levels, strict=True)]


def placed(pictures, box, backgrounds):
    """Each picture scaled into the box (left, top, width, height) of its background."""
    result = []
    for picture, background in zip(pictures, backgrounds, strict=False):
        image = Image.fromarray(background)
        image.paste(Image.fromarray(picture).resize(box[2:], Image.Resampling.BOX), box[:2])
        result.append(np.asarray(image))
    return result


class Studio:
    """A library, and a place for files."""

    def __init__(self, folder):
        self.library = Library()
        self._paths = (folder / str(number) for number in count())

    def file(self, pictures, suffix=".ts", **encoding):
        path = next(self._paths).with_suffix(suffix)
        encode(pictures, path, **encoding)
        return path

    def add(self, name, pictures, **encoding):
        pictures = list(pictures)
        key = str(encoding), *(zlib.crc32(np.ascontiguousarray(each)) for each in pictures)
        if key not in _PARTS:
            path = self.file(pictures, ".mp4", codec="libx264", options={"crf": "20"}, **encoding)
            _PARTS[key] = dict(make_signatures(path).parts)
        self.library.add(name, 1, signatures := Signatures(_PARTS[key]))
        return signatures

    def events(self, *parts, **encoding):
        return list(scan(self.file(chain(*parts), **encoding), self.library))

    def airings(self, *parts, **encoding):
        """What `scan` reports. Each must have had its `start`, and nothing be withdrawn."""
        events = self.events(*parts, **encoding)
        starts, ends = ([e.airing for e in events if e.type == kind] for kind in ("start", "end"))
        assert sorted(a.serial for a in starts) == sorted(a.serial for a in ends)
        return sorted(ends, key=lambda airing: (airing.start_s, airing.reference))


def summary(airings):
    return [(a.reference, a.start_s, a.end_s, a.complete) for a in airings]


def airing(reference, start_s, end_s, complete=True, within=FRAME):
    """What `summary` should hold."""
    return reference, pytest.approx(start_s, abs=within), pytest.approx(end_s, abs=within), complete
