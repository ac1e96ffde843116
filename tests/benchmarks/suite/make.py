"""Build a rerun-detection test suite with exact ground truth from real footage.

    python -m tests.benchmarks.suite.make FOOTAGE OUT [--seed N] [--airings N] [--chains a,b]

Writes OUT/references/*.mp4, OUT/feeds/<chain>.ts and OUT/truth.json.
The footage must be *.mp4, 640x360 at 25 fps. Needs numpy and the ffmpeg command.
"""

import argparse
import json
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.benchmarks.suite.chains import CHAINS, LOGO, Chain

FPS = 25
SPOT_SECONDS = (5, 10, 10, 15, 15, 20, 30)
FILLER_SECONDS = (4, 7, 11, 16)
END_CARD_FRAMES = 3 * FPS
MASTER = "-c:v libx264 -preset veryfast -crf 19 -pix_fmt yuv420p -an"


@dataclass(frozen=True)
class Span:
    """A run of frames in one video file."""

    video: Path
    first: int
    frames: int

    def part(self, first: int, frames: int) -> "Span":
        return Span(self.video, self.first + first, frames)


def ffmpeg(*args: object) -> bytes:
    command = ["ffmpeg", "-v", "error", "-nostdin", "-y", *map(str, args)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def thumbnails(video: Path) -> np.ndarray:
    raw = ffmpeg("-i", video, "-vf", "scale=32:18:flags=area,format=gray", "-f", "rawvideo", "-")
    return np.frombuffer(raw, np.uint8).reshape(-1, 32 * 18).astype(np.float32)


def repeats(pictures: np.ndarray, known: np.ndarray) -> bool:
    """Whether two or more of one-a-second samples are the very pictures of an earlier span."""
    samples = pictures[::FPS]
    samples = samples[samples.std(axis=1) > 6]
    if not len(samples) or not len(known):
        return False
    nearest = ((known**2).sum(axis=1) - 2 * samples @ known.T).argmin(axis=1)
    return int((np.abs(samples - known[nearest]).max(axis=1) < 8).sum()) >= 2


def split_footage(videos: list[Path], rng: random.Random) -> tuple[list[Span], list[Span]]:
    """Cut each video into alternating spots and fillers, so fillers resemble the spots."""
    spots, fillers = [], []
    for video in videos:
        pictures, first, want_spot = thumbnails(video), 0, True
        known = pictures[:0]
        while True:
            frames = FPS * rng.choice(SPOT_SECONDS if want_spot else FILLER_SECONDS)
            window = pictures[first : first + frames]
            if len(window) < frames:
                break
            if not repeats(window, known):
                watchable = (window.std(axis=1) > 10).mean() > 0.8 and window.std(axis=0).mean() > 2
                (spots if want_spot and watchable else fillers).append(Span(video, first, frames))
                known = np.concatenate([known, window])
            first, want_spot = first + frames, not want_spot
    return spots, fillers


def render(edit: list[Span], path: Path) -> None:
    inputs = [a for s in edit for a in ("-ss", max(0, s.first - 0.5) / FPS, "-i", s.video)]
    trims = "".join(f"[{i}:v]trim=end_frame={s.frames}[v{i}];" for i, s in enumerate(edit))
    joined = "".join(f"[v{i}]" for i in range(len(edit)))
    graph = f"{trims}{joined}concat={len(edit)},settb=1/{FPS},setpts=N"
    ffmpeg(*inputs, "-filter_complex", graph, "-r", FPS, *MASTER.split(), path)


def length(edit: list[Span]) -> int:
    return sum(span.frames for span in edit)


def add_variants(
    library: dict[str, list[Span]], fillers: list[Span], rng: random.Random
) -> list[list[str]]:
    """Give some long spots a sibling: a cut-down, or the same spot with another end card."""
    long_spots = [name for name, edit in library.items() if length(edit) >= 20 * FPS]
    families = []
    for number, name in enumerate(rng.sample(long_spots, min(8, len(long_spots)))):
        spot = library[name][0]
        if number % 2:
            sibling = f"{name}-cutdown"
            library[sibling] = [spot.part(0, 6 * FPS), spot.part(spot.frames - 4 * FPS, 4 * FPS)]
        else:
            sibling = f"{name}-endcard"
            card = fillers.pop(rng.randrange(len(fillers))).part(0, END_CARD_FRAMES)
            library[sibling] = [spot.part(0, spot.frames - END_CARD_FRAMES), card]
        families.append([name, sibling])
    return families


def plan_feed(
    library: dict[str, list[Span]],
    families: list[list[str]],
    fillers: list[Span],
    airings: int,
    rng: random.Random,
) -> list[tuple[str | None, str, list[Span], int]]:
    """A running order of (reference, kind of airing, edit, first frame of the reference)."""
    related = {name for family in families for name in family}
    plain = [name for name in library if name not in related]
    names = rng.sample(plain, min(airings - 4, len(plain)))
    cut_short = [name for name in names if length(library[name]) >= 10 * FPS][:2]
    twice = next(name for name in names if name not in cut_short)
    breaks = [
        [(name, "plain", library[name], 0)] for name in names if name not in (*cut_short, twice)
    ]
    breaks.append([(twice, "back-to-back", library[twice], 0)] * 2)
    for from_head, name in enumerate(cut_short):
        spot = library[name][0]
        kept = int(spot.frames * 0.6)
        first = 0 if from_head else spot.frames - kept
        breaks.append([(name, "partial", [spot.part(first, kept)], first)])
    for family in rng.sample(families, min(3, len(families))):
        name = rng.choice(family)
        breaks.append([(name, "variant", library[name], 0)])
    rng.shuffle(breaks)

    programme = rng.sample(fillers, len(fillers))
    order = [(None, "filler", [programme.pop()], 0)]
    for items in breaks:
        order += items
        if programme and rng.random() < 0.7:
            order.append((None, "filler", [programme.pop()], 0))
    return order


def segments(edits: list[list[Span]], speed: float) -> list[dict]:
    """Where every stretch of a feed comes from: the truth about reruns, fillers included."""
    rows, frame = [], 0
    for span in (span for edit in edits for span in edit):
        rows.append({
            "start_s": frame / FPS / speed,
            "end_s": (frame + span.frames) / FPS / speed,
            "video": span.video.stem,
            "video_start_s": span.first / FPS,
        })  # fmt: skip
        frame += span.frames
    return rows


def drop_packets(path: Path, share: float, seed: int) -> None:
    packets = np.fromfile(path, np.uint8).reshape(-1, 188)
    kept = np.random.default_rng(seed).random(len(packets)) >= share
    kept[:1000] = True
    packets[kept].tofile(path)


def transmit(clips: list[Path], ends: list[float], chain: Chain, path: Path, seed: int) -> None:
    playlist = path.with_suffix(".txt")
    playlist.write_text("".join(f"file '{clip.resolve()}'\n" for clip in clips))
    size, place = np.random.default_rng(seed).random(2)
    odd = "+".join(
        f"between(t,{a - 0.02:.2f},{b - 0.02:.2f})"
        for a, b in zip(ends[::2], ends[1::2], strict=False)
    )
    background = path.with_name("no-airings.ts")
    filters = chain.filters.format(size=size, place=place, odd=odd, background=background)
    filters = f"settb=1/{FPS},setpts=N,settb=AVTB,{filters}"
    ffmpeg("-f", "concat", "-safe", 0, "-i", playlist, "-vf", filters, *chain.encoder.split(), path)
    playlist.unlink()
    if chain.packet_loss:
        drop_packets(path, chain.packet_loss, seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("footage", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--airings", type=int, default=18, help="airings in each feed")
    parser.add_argument("--chains", default=",".join(CHAINS))
    args = parser.parse_args()
    for folder in ("references", "feeds", "clips"):
        (args.out / folder).mkdir(parents=True, exist_ok=True)

    rng = random.Random(args.seed)
    spots, fillers = split_footage(sorted(args.footage.glob("*.mp4")), rng)
    library = {f"spot-{number:03}": [spot] for number, spot in enumerate(spots)}
    families = add_variants(library, fillers, rng)
    files = {tuple(edit): args.out / "references" / f"{name}.mp4" for name, edit in library.items()}

    truth, playlists = {}, {}
    for name in args.chains.split(","):
        chain, frame, airings = CHAINS[name], 0, []
        order = plan_feed(
            library, families, fillers, args.airings, random.Random(f"{args.seed}{name}")
        )
        for reference, kind, edit, first in order:
            files.setdefault(tuple(edit), args.out / "clips" / f"{len(files)}.mp4")
            if reference:
                airings.append({
                    "reference": reference,
                    "kind": kind,
                    "start_s": frame / FPS / chain.speed,
                    "end_s": (frame + length(edit)) / FPS / chain.speed,
                    "reference_start_s": first / FPS,
                    "complete": kind != "partial",
                })  # fmt: skip
            frame += length(edit)
        playlists[name] = [edit for _, _, edit, _ in order]
        truth[name] = {"tier": chain.tier, "seconds": frame / FPS / chain.speed, "airings": airings}

    # Every filler once and no reference at all: whatever is reported here is a false alarm.
    for filler in fillers:
        files.setdefault((filler,), args.out / "clips" / f"{len(files)}.mp4")
    playlists["no-airings"] = [[filler] for filler in fillers]
    truth["no-airings"] = {"tier": "broadcast", "seconds": length(fillers) / FPS, "airings": []}

    def transmit_feed(name: str) -> None:
        chain = CHAINS.get(name, Chain("broadcast", LOGO))
        edits = playlists[name]
        ends = list(np.cumsum([length(edit) for edit in edits]) / FPS)
        clips = [files[tuple(edit)] for edit in edits]
        transmit(clips, ends, chain, args.out / "feeds" / f"{name}.ts", args.seed)
        truth[name]["segments"] = segments(edits, chain.speed)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda edit: render(list(edit), files[edit]), files))
        transmit_feed("no-airings")  # first, because it is the inset's background
        list(pool.map(transmit_feed, args.chains.split(",")))
    (args.out / "truth.json").write_text(json.dumps(truth, indent=1))
    print(f"{len(library)} references, {sum(len(t['airings']) for t in truth.values())} airings")


if __name__ == "__main__":
    main()
