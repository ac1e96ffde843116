"""Query by clip on a suite: the right reference first, ranking time, and precision against recall.

python -m tests.benchmarks.search SUITE OUT [--hours 1000]
"""

import argparse
import itertools
import json
import random
import resource
import tempfile
import time
from functools import cache
from pathlib import Path

import av
import numpy as np

from rerunwatch.core.errors import MediaError
from rerunwatch.core.formats.descriptors import decode_chunk
from rerunwatch.core.recordings import make_signatures
from rerunwatch.core.references.library import Library
from rerunwatch.core.references.signatures import Signatures
from rerunwatch.core.search.clip import read_clip
from rerunwatch.core.search.motion import choose
from rerunwatch.core.search.ranking import METHODS, Searcher
from tests.benchmarks.edits import FPS, frames
from tests.benchmarks.padding import disguises

CLIP_S, CLIPS_OF_AIRING = 5.0, 2
PAPER_SHOTS = 1682
TIERS = "broadcast", "hard"
PLACE_TOLERANCE_S = 0.1


def cut_clips(feed, airings, folder):
    """(file, airing, start in the feed), copied from key frames, so as the chain encoded them."""
    rng = random.Random(feed.name)
    with av.open(feed) as container:
        stream = container.streams.video[0]
        packets = [packet for packet in container.demux(stream) if packet.pts is not None]
        zero = min(packet.pts for packet in packets)
        times = np.array([packet.pts - zero for packet in packets]) * float(stream.time_base)
        keys = [number for number, packet in enumerate(packets) if packet.is_keyframe]
        for airing in airings:
            earliest_s, latest_s = airing["start_s"] - 0.001, airing["end_s"] - CLIP_S + 0.001
            starts = [key for key in keys if earliest_s <= times[key] <= latest_s]
            for _ in range(CLIPS_OF_AIRING):
                if not starts:
                    break
                key = rng.choice(starts)
                starts = [other for other in starts if abs(times[other] - times[key]) >= CLIP_S]
                past = np.flatnonzero(times[key:] >= times[key] + CLIP_S - 0.001)
                path = folder / f"{feed.stem}-{key}.ts"
                with av.open(path, "w") as output:
                    copy = output.add_stream_from_template(stream)
                    for packet in packets[key : key + past[0] if len(past) else None]:
                        if packet.pts >= packets[key].pts:
                            packet.stream = copy
                            output.mux(packet)
                yield path, airing, float(times[key])


@cache
def grey(video):
    return frames(video, 0, None, (32, 18), "gray").reshape(-1, 32 * 18).astype(np.int16)


def holders(suite, name, start_s):
    """The reference, and each of its siblings that holds the same pictures."""
    family = "-".join(name.split("-")[:2])
    siblings = [p for p in (suite / "references").glob(f"{family}*") if p.stem != name]
    if not siblings:
        return {name}
    first = round(start_s * FPS)
    shown = grey(suite / "references" / f"{name}.mp4")[first : first + int(CLIP_S * FPS) : 5]
    return {name} | {
        sibling.stem
        for sibling in siblings
        if all(np.abs(grey(sibling) - picture).mean(axis=1).min() < 1.5 for picture in shown)
    }


def queries(suite):
    """(chain, tier, clip, reference, start in it, right answers)"""
    for chain, truth in json.loads((suite / "truth.json").read_text()).items():
        if truth["tier"] not in TIERS:
            continue
        with tempfile.TemporaryDirectory() as folder:
            feed = suite / "feeds" / f"{chain}.ts"
            for path, airing, start_s in cut_clips(feed, truth["airings"], Path(folder)):
                name, clip = airing["reference"], read_clip(path)
                if clip.duration_s < CLIP_S - 0.5:
                    continue  # cut at a key frame that lacks its headers
                speed = 1.04 if chain == "sped-up" else 1.0
                place_s = airing["reference_start_s"] + (start_s - airing["start_s"]) * speed
                right = holders(suite, name, max(place_s, 0))
                yield chain, truth["tier"], clip, name, place_s, right


def padded(signatures, size_of, wanted):
    """The references, then disguises of them up to a size. Plain copies would be one family."""
    real, library, size = list(signatures.values()), Library(), 0
    copies = int(wanted / sum(map(size_of, real)))
    disguised = itertools.chain.from_iterable(zip(*disguises(real, copies, seed=1), strict=True))
    for number, each in enumerate(itertools.chain(real, map(Signatures, disguised))):
        if size >= wanted:
            break
        library.add(f"{number:07}", 1, each)
        size += size_of(each)
    return library


def timed(searcher, clip, method):
    """The results, and the processor's seconds."""
    started = time.process_time()
    try:
        results = searcher.rank(clip, method).results
    except MediaError:
        results = []
    return results, time.process_time() - started


def measure(signatures, asked):
    library = Library()
    for name, each in signatures.items():
        library.add(name, 1, each)
    searcher = Searcher(library)
    large = padded(signatures, lambda each: each.shot_count, PAPER_SHOTS)
    papers = {method: Searcher(large) for method in METHODS}
    rows = []
    for chain, tier, clip, name, place_s, right in asked:
        for method in METHODS:
            decode_chunk.cache_clear()
            _, seconds = timed(papers[method], clip, method)  # while nothing of the clip is cached
            results, _ = timed(searcher, clip, method)
            own = [result for result in results[: len(right)] if result.reference == name]
            rows.append(
                {
                    "method": method,
                    "chain": chain,
                    "tier": tier,
                    "reference": name,
                    "complete_shot": choose(clip.shots).complete,
                    "first": bool(results) and results[0].reference in right,
                    "placed": any(abs(r.start_s - place_s) <= PLACE_TOLERANCE_S for r in own),
                    "relevant": len(right),
                    "results": [(r.distance, r.reference in right) for r in results],
                    "seconds": seconds,
                }
            )
    return rows


def table(rows):
    def share(key, **where):
        chosen = [row for row in rows if where.items() <= row.items()]
        cells = [[row[key] for row in chosen if row["method"] == method] for method in METHODS]
        return [f"{sum(c)}/{len(c)} ({np.mean(c):.1%})" if c else "none" for c in cells]

    times = [[row["seconds"] * 1000 for row in rows if row["method"] == m] for m in METHODS]
    lines = [
        ["", *(f"`{method}`" for method in METHODS)],
        ["---"] * (1 + len(METHODS)),
        ["Right reference first, `broadcast` chains", *share("first", tier="broadcast")],
        ["- clips with a complete shot", *share("first", tier="broadcast", complete_shot=True)],
        ["- clips without", *share("first", tier="broadcast", complete_shot=False)],
        ["- HEVC clips, whose vectors are estimated", *share("first", chain="hevc")],
        ["Right reference first, `hard` chains", *share("first", tier="hard")],
        ["Also placed within 0.1 s, `broadcast`", *share("placed", tier="broadcast")],
        [
            f"Ranking {PAPER_SHOTS:,} shots: median, 95th percentile",
            *(f"{np.median(t[1:]):.1f} ms, {np.quantile(t[1:], 0.95):.1f} ms" for t in times),
        ],
        ["First ranking, which opens the signatures", *(f"{t[0]:.1f} ms" for t in times)],
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def plot(rows, path):
    """The second paper's equations 1 and 2 for the first 1 to 10 results, averaged over clips."""
    from matplotlib.figure import Figure

    figure = Figure((7.2, 3.2), layout="constrained")
    for axes, tier in zip(figure.subplots(1, 2, sharey=True), TIERS, strict=True):
        for method, style in zip(METHODS, ("o-", "s:", "x--"), strict=True):
            chosen = [row for row in rows if (row["method"], row["tier"]) == (method, tier)]
            if chosen:
                ranks = np.arange(1, 11)
                rights = [[right for _, right in row["results"]] for row in chosen]
                hits = np.array([[sum(each[:rank]) for rank in ranks] for each in rights])
                recall = hits / np.array([[row["relevant"]] for row in chosen])
                axes.plot(recall.mean(axis=0), (hits / ranks).mean(axis=0), style, label=method)
        axes.set(title=f"{tier} chains", xlabel="recall", xlim=(0, 1.02), ylim=(0, 1.02))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("precision")
    figure.axes[0].legend(loc="upper left")
    figure.savefig(path, dpi=100)


def at_scale(signatures, clip, hours):
    """One search as the command makes it, with nothing open yet."""
    for method in ("lsi", "combined", "motion"):  # the hungriest last
        library = padded(signatures, lambda each: each.duration_s, hours * 3600)
        _, seconds = timed(Searcher(library), clip, method)
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        yield f"{hours:g} hours, {method}: {seconds:.1f} s, process peak {megabytes:.0f} MB"
        del library


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", type=Path)
    parser.add_argument("out", type=Path, help="for search.json and precision-recall.png")
    parser.add_argument("--hours", type=float, help="also time one search of a library this long")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    paths = sorted((args.suite / "references").iterdir())
    signatures = {path.stem: make_signatures(path) for path in paths}
    rows = measure(signatures, queries(args.suite))
    (args.out / "search.json").write_text(json.dumps(rows))
    plot(rows, args.out / "precision-recall.png")
    print(table(rows), flush=True)
    if args.hours:
        print(*at_scale(signatures, next(queries(args.suite))[2], args.hours), sep="\n")


if __name__ == "__main__":
    main()
