"""Real adverts, aired back to back through every chain. Each must be one complete airing.

    python -m tests.benchmarks.adverts ADVERTS --out FOLDER [--chains a,b]

Needs the ffmpeg command. The feeds are kept in `--out` for the next run. Writes adverts.md there.
"""

import argparse
import json
from collections import Counter
from itertools import accumulate, pairwise
from pathlib import Path

import av
import numpy as np

from rerunwatch.core.recordings import make_signatures, scan
from rerunwatch.core.references.library import Library
from rerunwatch.core.synthetic import encode, footage
from tests.benchmarks.suite import breaks, make, spots

SEED = 1
FITTED = (
    "scale=iw*sar:ih,scale=640:360:force_original_aspect_ratio=decrease:force_divisible_by=2,"
    "pad=640:360:-1:-1,setsar=1,fps=25"
)
COLUMNS = "complete", "accused", "covered", "lettering checked", "sound checked"


class Station:
    """Plays the adverts out as the suites do their spots, and sends them through a chain."""

    def __init__(self, adverts, out):
        self._adverts, self._out = adverts, out
        self.chains = make.CHAINS | {
            f"breaks-{name}": chain for name, chain in breaks.CHAINS.items() if chain.picture
        }
        self._clips = [self._ingest(advert) for advert in adverts]
        self._frames = [self._count_frames(clip) for clip in self._clips]
        self.ends = [frames / make.FPS for frames in accumulate(self._frames)]
        # Where make.py looks for what surrounds an inset.
        if not (background := out / "no-airings.ts").exists():
            encode(footage(SEED, 10, (640, 360)), background)

    def feed(self, name):
        chain, path = self.chains[name], self._out / f"{name}.ts"
        if not path.exists():
            unfinished = self._out / f"unfinished-{name}.ts"
            if name in make.CHAINS:
                make.transmit(self._clips, self.ends, chain, unfinished, SEED)
            else:
                whole = [{"start_s": 0, "end_s": self.ends[-1]}]
                breaks.transmit(self._clips, self._sound(), chain, whole, unfinished)
            unfinished.rename(path)
        return path

    def _ingest(self, advert):
        if not (clip := self._out / f"{advert.stem}.mp4").exists():
            unfinished = self._out / "unfinished.mp4"
            make.ffmpeg("-i", advert, "-vf", FITTED, *make.MASTER.split(), unfinished)
            unfinished.rename(clip)
        return clip

    @staticmethod
    def _count_frames(clip):
        with av.open(clip) as container:
            return container.streams.video[0].frames

    def _sound(self):
        rate, parts = spots.RATE, []
        for advert, frames in zip(self._adverts, self._frames, strict=True):
            exact = f"aresample={rate},apad,atrim=end_sample={frames * spots.SAMPLES}"
            parts.append(make.ffmpeg("-i", advert, "-af", exact, "-ac", 1, "-f", "f32le", "-"))
        return np.frombuffer(b"".join(parts), np.float32)


def judge(airings, slots):
    """The counts for one feed, and its faults."""
    counts, faults = Counter(), []
    for name, (start_s, end_s) in slots.items():
        here = [each for each in airings if start_s < (each.start_s + each.end_s) / 2 < end_s]
        kinds = {difference.kind for each in here for difference in each.differences}
        whole = [(each.reference, each.complete) for each in here] == [(name, True)]
        counts.update(complete=whole, accused=bool(kinds - {"covered"}), covered="covered" in kinds)
        counts.update(f"{what} checked" for each in here[:1] for what in each.checked)
        if not whole:
            brief = [(a.reference, a.coverage, [d.kind for d in a.differences]) for a in here]
            faults.append(f"{name} at {start_s:.1f} s: {json.dumps(brief)}")
    return counts, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("adverts", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--chains", help="all, if left out")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    adverts, library = sorted(arguments.adverts.iterdir()), Library()
    station = Station(adverts, arguments.out)
    for advert in adverts:
        library.add(advert.stem, 1, make_signatures(advert))
    lines = [f"| Chain, with {len(adverts)} adverts | {' | '.join(COLUMNS)} |", "|---" * 6 + "|"]
    total = Counter()
    for name in arguments.chains.split(",") if arguments.chains else station.chains:
        ends = np.array([0, *station.ends]) / station.chains[name].speed
        slots = dict(zip((advert.stem for advert in adverts), pairwise(ends), strict=True))
        airings = [e.airing for e in scan(station.feed(name), library) if e.type == "end"]
        counts, faults = judge(airings, slots)
        total.update(counts)
        lines.append(f"| `{name}` | {' | '.join(str(counts[each]) for each in COLUMNS)} |")
        print(lines[-1], *faults, sep="\n", flush=True)
    lines.append(f"| All | {' | '.join(str(total[each]) for each in COLUMNS)} |")
    (arguments.out / "adverts.md").write_text(text := "\n".join(lines) + "\n")
    print(text)


if __name__ == "__main__":
    main()
