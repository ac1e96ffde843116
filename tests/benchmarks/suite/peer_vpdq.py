"""Run Meta's vPDQ on a suite, writing results that `score` reads.

    python -m tests.benchmarks.suite.peer_vpdq SUITE RESULTS

vPDQ only hashes frames and compares sets of hashes, so this adds the usual offset voting
to place a match in time. References are hashed at every frame and feeds once a second,
with vPDQ's own suggested limits (distance 31, quality 50). Needs numpy and `vpdq`, which
builds against Debian's libavcodec-dev, libavformat-dev, libavdevice-dev and libswscale-dev.
"""

import json
import sys
from pathlib import Path

import numpy as np
import vpdq

MAX_DISTANCE, MIN_QUALITY, MIN_VOTES = 31, 50, 3


def hashes(video: Path, seconds_per_hash: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Times and +-1 bits of the usable frames, and the video's length."""
    frames = vpdq.computeHash(
        str(video), seconds_per_hash=seconds_per_hash, downsample_width=64, downsample_height=64
    )
    usable = [frame for frame in frames if frame.quality >= MIN_QUALITY]
    packed = np.frombuffer(b"".join(bytes.fromhex(f.hex) for f in usable), np.uint8)
    bits = np.unpackbits(packed).reshape(-1, 256).astype(np.float32) * 2 - 1
    return np.array([f.timestamp for f in usable]), bits, frames[-1].timestamp + 0.04


def airings(feed: Path, references: dict[str, tuple[np.ndarray, np.ndarray, float]]) -> list[dict]:
    times, bits, _ = hashes(feed, 1.0)
    found = []
    for name, (reference_times, reference_bits, seconds) in references.items():
        distance = (256 - bits @ reference_bits.T) / 2
        rows, columns = np.nonzero(distance <= MAX_DISTANCE)
        offsets, weights = times[rows] - reference_times[columns], 64 - distance[rows, columns]
        while len(rows):
            slots = np.round(offsets / 0.04).astype(int)
            offset = (np.bincount(slots - slots.min(), weights).argmax() + slots.min()) * 0.04
            seen = times[np.unique(rows[np.abs(offsets - offset) < 0.5])]
            if len(seen) < MIN_VOTES:
                break
            complete = bool(np.ptp(seen) + 1 >= 0.8 * seconds)
            start, end = (offset, offset + seconds) if complete else (seen[0] - 0.5, seen[-1] + 0.5)
            report = {"reference": name, "start_s": start, "end_s": end, "complete": complete}
            found.append(((complete, len(seen)), report))
            rest = (times[rows] < start) | (times[rows] > end)
            rows, offsets, weights = rows[rest], offsets[rest], weights[rest]

    kept: list[dict] = []
    for _, report in sorted(found, key=lambda item: item[0], reverse=True):
        shared = (
            min(report["end_s"], k["end_s"]) - max(report["start_s"], k["start_s"]) for k in kept
        )
        if all(seconds < 2 for seconds in shared):
            kept.append(report)
    return kept


if __name__ == "__main__":
    suite, results = map(Path, sys.argv[1:3])
    results.mkdir(parents=True, exist_ok=True)
    library = {path.stem: hashes(path, 0) for path in sorted(suite.glob("references/*.mp4"))}
    for feed in sorted(suite.glob("feeds/*.ts")):
        try:
            lines = [json.dumps(airing) + "\n" for airing in airings(feed, library)]
        except Exception as error:  # vPDQ raises a bare Exception on a damaged stream
            print(f"{feed.stem}: {error}", file=sys.stderr)
            lines = []
        (results / f"{feed.stem}.jsonl").write_text("".join(lines))
