"""Whether a programme, which `add` reads thinly, is still found with the right ends.

    python -m tests.benchmarks.programmes FOOTAGE WORK [--chains a,b]

FOOTAGE has 25 pictures a second and lasts 190 s or more. Its master is the hardest kind to read
thinly: it has no B frames, and no key frames at its cuts. Feeds show it whole, then in parts.
"""

import argparse
import random
from pathlib import Path
from statistics import median

from rerunwatch.core.recordings import make_signatures, scan
from rerunwatch.core.references.library import Library
from tests.benchmarks.speed import cpu_s, ffmpeg
from tests.benchmarks.suite.chains import CHAINS

FPS, PARTS = 25, 8
WHOLE, PART, BETWEEN = 190 * FPS, 12 * FPS, 4 * FPS  # pictures
MASTER = "-an -c:v libx264 -preset superfast -crf 20 -bf 0 -g 50 -sc_threshold 0"


def made(path, *arguments):
    if not path.exists():
        cpu_s(ffmpeg(*arguments, part := path.with_stem("part")))
        part.rename(path)
    return path


def playout(footage, work):
    """The clean feed, and where each airing lies in it. Between them it is upside down."""
    rng, inputs, graph, spans, at = random.Random(1), [], "", [], 0
    shown = [(0, WHOLE), *((rng.randrange(WHOLE - PART), PART) for _ in range(PARTS))]
    cuts = [cut for each in shown for cut in (None, each)] + [None]
    for number, cut in enumerate(cuts):
        first, count = cut or (rng.randrange(WHOLE - BETWEEN), BETWEEN)
        inputs += ["-ss", first / FPS, "-t", count / FPS, "-i", footage]
        graph += f"[{number}:v]{'null' if cut else 'vflip'},scale=640:360,setsar=1[v{number}];"
        spans += [(at / FPS, (at + count) / FPS)] * bool(cut)
        at += count
    graph += "".join(f"[v{n}]" for n in range(len(cuts))) + f"concat={len(cuts)}"
    options = "-filter_complex", graph, "-an", "-preset", "ultrafast", "-crf", 16
    return made(work / "playout.mp4", *inputs, *options), spans


def score(library, clean, spans, name):
    chain = CHAINS[name]
    options = "-vf", chain.filters.format(size=0.5, place=0.5), *chain.encoder.split()
    feed = made(clean.with_name(f"{name}.ts"), "-i", clean, *options)
    found = [event.airing for event in scan(feed, library) if event.type == "end"]
    errors, once = [], 0
    for start_s, end_s in ((a / chain.speed, b / chain.speed) for a, b in spans):
        own = [each for each in found if each.start_s < end_s and start_s < each.end_s]
        if len(own) == 1:
            once += 1
            errors += [abs(own[0].start_s - start_s) * FPS, abs(own[0].end_s - end_s) * FPS]
    whole = sum(each.complete for each in found)
    differences = sum(len(each.differences) for each in found)
    near = sum(error < 1.5 for error in errors)
    return (
        f"{name}: {once} of {len(spans)} found once, {len(found)} in all, {whole} complete, "
        f"{differences} differences; {near} of {len(errors)} ends within a picture, "
        f"median {median(errors or [0]):.1f}, worst {max(errors, default=0):.1f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("footage", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--chains", default="mpeg2-576i,mpeg2-480-2997,h264-starved,sped-up,ticker")
    arguments = parser.parse_args()
    (work := arguments.work / arguments.footage.stem).mkdir(parents=True, exist_ok=True)
    master = made(work / "master.ts", "-i", arguments.footage, "-t", WHOLE / FPS, *MASTER.split())
    (library := Library()).add("programme", 1, make_signatures(master))
    clean, spans = playout(arguments.footage, work)
    for name in arguments.chains.split(","):
        print(score(library, clean, spans, name), flush=True)


if __name__ == "__main__":
    main()
