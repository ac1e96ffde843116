"""Labelled material for shot detection: shots of real footage joined by known transitions."""

import json
from fractions import Fraction
from itertools import islice, pairwise
from pathlib import Path

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rerunwatch.core.synthetic import encode

FPS = 25  # of the footage
WIDTH, HEIGHT = 256, 144
MIN_FRAMES = 45
# name: frames a second, how many frames show each picture at 25 a second, brightness
VARIANTS = {
    "25 fps": (25, 1, 1.0),
    "29.97 fps": (Fraction(30000, 1001), 1, 1.0),
    "50 fps": (50, 1, 1.0),
    "on twos": (25, 2, 1.0),
    "dark": (25, 1, 0.25),
}


def frames(video, first, count, size=(WIDTH, HEIGHT), pixels="rgb24"):
    with av.open(video) as container:
        stream = container.streams.video[0]
        zero = stream.start_time or 0
        container.seek(zero + int(first / FPS / stream.time_base), stream=stream)
        decoded = container.decode(stream)
        wanted = (f for f in decoded if (f.pts - zero) * stream.time_base * FPS > first - 0.5)
        shrink = av.video.reformatter.VideoReformatter().reformat
        small = (shrink(f, *size, pixels, interpolation="AREA", threads=1) for f in wanted)
        return np.array([frame.to_ndarray() for frame in islice(small, count)])


def unbroken_stretches(footage):
    """(video, first, last): no sudden change and no flat picture, by a rule of neither detector."""
    stretches = []
    for video in sorted(Path(footage).glob("*.mp4")):
        grey = frames(video, 0, None, (32, 18), "gray").reshape(-1, 32 * 18).astype(np.float32)
        steps = np.abs(np.diff(grey, axis=0, prepend=grey[:1])).mean(axis=1)
        usual = np.quantile(sliding_window_view(np.pad(steps, 6, "edge"), 13), 0.6, axis=1)
        breaks = np.flatnonzero((steps > 1.6 * usual + 2) | (grey.std(axis=1) < 8))
        for first, last in pairwise([0, *breaks.tolist(), len(grey)]):
            if last - first >= MIN_FRAMES + 6:
                stretches.append((str(video), first + 3, last - 3))
    return stretches


def flash(shot, at, rng):
    """A photographer's flash or lightning: up to four frames, dying away, perhaps twice."""
    strength, length = rng.uniform(0.4, 1.3), rng.integers(1, 5)
    for start in [at, at + length + 2][: rng.integers(1, 3)]:
        for step, picture in enumerate(shot[start : start + length]):
            level = strength * 0.7**step
            picture[:] = np.minimum(picture * (1 + 2 * level) + 130 * level, 255)


def pan(shot, at, rng):
    """A whip pan of up to 1.5 widths, with the blur of a half-open shutter, over mirror images."""
    length, distance = rng.integers(8, 16), rng.uniform(0.5, 1.5) * WIDTH * rng.choice([-1, 1])
    for number in range(at, len(shot)):
        progress = np.clip((number - at + np.linspace(0, 0.5, 8)) / length, 0, 1)
        shifts = np.unique(np.rint(distance * (1 - np.cos(np.pi * progress)) / 2).astype(int))
        wide = np.concatenate([shot[number], shot[number][:, ::-1]], axis=1)
        views = [wide.take(np.arange(WIDTH) + shift, axis=1, mode="wrap") for shift in shifts]
        shot[number] = np.mean(views, axis=0)


def ramp(length, rng):
    rising = np.arange(1, length + 1, dtype=np.float32) / (length + 1)
    eased = rising * rising * (3 - 2 * rising)
    return (eased if rng.random() < 0.3 else rising)[:, None, None, None]


def shots(stretches, rng):
    """Half follow a near neighbour in the same video, as the shots of one scene do."""
    number, before = 0, None
    while True:
        near = (number + rng.choice([-2, -1, 1, 2])) % len(stretches)
        number = near if rng.random() < 0.5 else rng.integers(len(stretches))
        video, first, last = stretches[number]
        count = min(last - first, rng.integers(MIN_FRAMES, 110))
        shot = frames(video, rng.integers(first, last - count + 1), count).astype(np.float32)
        # Two stretches may be one shot, and a join that shows nothing is no transition.
        if before is None or np.abs(shot[0] - before).mean() > 12:
            before = shot[-1].copy()
            yield shot


def edit(stretches, joins, rng, labels):
    """Pictures at 25 a second. `labels` gains (kind, first frame, last frame) as they are made."""
    source = shots(stretches, rng)
    shot, position, used = next(source), 0, 0
    for _ in range(joins):
        following = next(source)
        kind = rng.choice(["cut", "dissolve", "fade"], p=[0.56, 0.28, 0.16]).item()
        room = min(len(shot) - used, len(following) - 15) - 15
        length = (
            0 if kind == "cut" else min(rng.integers(8, 51 if kind == "dissolve" else 26), room)
        )
        if len(shot) - used - length >= 40 and rng.random() < 0.6:
            effect, at = rng.choice([flash, pan]), rng.integers(used + 10, len(shot) - length - 24)
            effect(shot, at, rng)
            labels.append((effect.__name__, position + at, position + at + 15))
        end = position + len(shot)
        if kind == "dissolve":
            following[:length] += ramp(length, rng)[::-1] * (shot[-length:] - following[:length])
            shot = shot[:-length]
            labels.append((kind, end - length, end))
        elif kind == "fade":
            colour, hold = (255 if rng.random() < 0.2 else 0), rng.integers(0, 10)
            shot[-length:] += ramp(length, rng) * (colour - shot[-length:])
            following[:length] += ramp(length, rng)[::-1] * (colour - following[:length])
            shot = np.concatenate([shot, np.full((hold, *shot.shape[1:]), colour, np.float32)])
            labels.append((kind, end - length, end + hold + length))
        else:
            labels.append((kind, end, end))
        yield from shot
        shot, position, used = following, position + len(shot), length
    yield from shot


def make(footage, folder, seed, joins=80):
    """Write a video for each variant, unless it is there. Returns {name: (path, labels)}."""
    folder.mkdir(parents=True, exist_ok=True)
    listed, made = folder / "stretches.json", {}
    if not listed.exists():
        listed.write_text(json.dumps(unbroken_stretches(footage)))
    for number, (name, (fps, held, brightness)) in enumerate(VARIANTS.items()):
        video = folder / f"{seed}-{joins}-{number}.mp4"
        truth = video.with_suffix(".json")
        if not truth.exists():
            labels, rng = [], np.random.default_rng([seed, number])
            pictures = edit(json.loads(listed.read_text()), joins, rng, labels)
            encode(retimed(pictures, fps, held, brightness), video, "h264", fps, {"g": "50"})
            shown = [
                (kind, *(float(first_showing(int(n), fps, held) / fps) for n in span))
                for kind, *span in labels
            ]
            truth.write_text(json.dumps(shown))
        made[name] = video, json.loads(truth.read_text())
    return made


def first_showing(number, fps, held):
    """The first frame of a variant that shows this picture or a later one."""
    return -(-(number + -number % held) * Fraction(fps) // FPS)


def retimed(pictures, fps, held, brightness):
    for number, picture in enumerate(pictures):
        repeats = first_showing(number + 1, fps, held) - first_showing(number, fps, held)
        yield from [(picture * brightness + 0.5).astype(np.uint8)] * repeats
