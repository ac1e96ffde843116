"""Still images as slides."""

import numpy as np
import pytest
from PIL import Image

from rerunwatch.core.errors import MediaError
from rerunwatch.core.recordings import make_signatures, scan
from rerunwatch.core.references.library import Library
from tests.core.studio import Studio, airing, clip, hold, lettered, summary

SLIDE = lettered(clip(5, 1)[0], ("SALE NOW ON", 0.2, 0.5))


def sideways(image, path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    image.rotate(90, expand=True).save(path, exif=exif)


def see_through(image, path):
    """Twice as bright and half as opaque, where it can be."""
    rgb = np.asarray(image).astype(int)
    alpha = rgb.max(axis=2, keepdims=True).clip(1)
    Image.fromarray(np.dstack([rgb * 255 // alpha, alpha]).astype(np.uint8)).save(path)


def save(image, path):
    image.save(path)


@pytest.fixture(scope="module")
def feed(tmp_path_factory):
    return Studio(tmp_path_factory.mktemp("feed")).file(
        clip(900, 5) + hold(SLIDE, 5) + clip(901, 4)
    )


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *((f"a.{kind}", save) for kind in ("png", "jpg", "webp", "tiff", "bmp")),
        *((f"a.{kind}", sideways) for kind in ("jpg", "tiff", "webp")),
        ("a.png", see_through),
        ("a.jpg", lambda image, path: image.convert("CMYK").save(path)),
        ("a.png", lambda image, path: image.resize((1921, 1081)).save(path)),
        ("a.mp4", lambda image, path: image.quantize().save(path, "PNG")),
    ],
)
def test_a_still_is_found_as_a_slide(feed, tmp_path, name, write):
    write(Image.fromarray(SLIDE), path := tmp_path / name)
    library, notes = Library(), []
    library.add("slide", 1, make_signatures(path, out_s=5, on_note=notes.append))
    ends = [event.airing for event in scan(feed, library) if event.type == "end"]
    assert summary(ends) == [airing("slide", 5, 10)]
    assert bool(notes) == (write is see_through)


def test_sixteen_bits_of_grey_are_not_clipped(tmp_path):
    grey = np.asarray(Image.fromarray(SLIDE).convert("L"))
    tracks = []
    for pixels in (grey, grey.astype(np.uint16) * 257):
        Image.fromarray(pixels).save(path := tmp_path / "a.png")
        tracks.append(make_signatures(path, out_s=2).parts["track"])
    assert tracks[0] == tracks[1]


@pytest.mark.parametrize(
    ("out_s", "cause"), [(None, "give its length"), (0.5, "needs 1 s"), (np.inf, "at most")]
)
def test_a_still_needs_a_fit_length(tmp_path, out_s, cause):
    Image.fromarray(SLIDE).save(path := tmp_path / "a.png")
    with pytest.raises(MediaError, match=cause):
        make_signatures(path, out_s=out_s)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.webp", "a.tiff"])
def test_a_truncated_still_is_refused(tmp_path, name):
    Image.fromarray(SLIDE).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(MediaError):
        make_signatures(path, out_s=5)
