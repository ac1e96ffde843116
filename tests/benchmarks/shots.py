"""Shot boundaries on labelled edits of real footage, beside PySceneDetect's AdaptiveDetector.

python -m tests.benchmarks.shots FOOTAGE WORK [--seed N]
"""

import argparse
import time
from collections import Counter
from pathlib import Path

from rerunwatch.core.recordings import find_shots
from tests.benchmarks import edits

TOLERANCE_S = 0.09  # two frames at 25 a second
GRADUAL = ("dissolve", "fade")


def rerunwatch(video):
    return [shot.start_s for shot in find_shots(video)][1:]


def adaptive_detector(video):
    from scenedetect import AdaptiveDetector, detect

    return [start.seconds for start, _ in detect(str(video), AdaptiveDetector())][1:]


def score(found, labels):
    """Counts, and the false boundaries. A second boundary in one transition is false."""
    counts, left = Counter(reported=len(found)), list(found)
    for kind, start_s, end_s in labels:
        counts[kind] += 1
        near = [time for time in left if start_s - TOLERANCE_S <= time <= end_s + TOLERANCE_S]
        if kind in ("flash", "pan"):
            counts[f"{kind} mistaken"] += bool(near)
        elif near:
            left.remove(near[0])
            counts.update(["right", f"{kind} found"])
            counts["exact"] += kind == "cut" and abs(near[0] - start_s) < 0.005
    return counts, left


def f1(counts):
    return 2 * counts["right"] / (counts["reported"] + sum(counts[k] for k in ("cut", *GRADUAL)))


def column(counts):
    def share(parts, wholes):
        part, whole = (sum(counts[key] for key in keys) for keys in (parts, wholes))
        return f"{part}/{whole} ({part / max(whole, 1):.1%})"

    return {
        "Cuts found": share(["cut found"], ["cut"]),
        "- to the frame": share(["exact"], ["cut"]),
        "Gradual transitions found": share([f"{kind} found" for kind in GRADUAL], GRADUAL),
        "- dissolves": share(["dissolve found"], ["dissolve"]),
        "- fades": share(["fade found"], ["fade"]),
        "Precision": share(["right"], ["reported"]),
        "Flashes taken for a boundary": share(["flash mistaken"], ["flash"]),
        "Fast pans taken for a boundary": share(["pan mistaken"], ["pan"]),
        "F1": f"{f1(counts):.3f}",
    }


def run(footage: Path, work: Path, seed: int) -> str:
    """The table. The edits are made in `work`, and kept for the next run."""
    columns = []
    material = edits.make(footage, work, seed)
    for detect in (rerunwatch, adaptive_detector):
        detect(next(iter(material.values()))[0])  # imports and caches are not what is timed
        started = time.process_time()
        each = {name: score(detect(video), labels)[0] for name, (video, labels) in material.items()}
        seconds = time.process_time() - started
        columns.append(
            column(sum(each.values(), Counter()))
            | {f"- {name}": f"{f1(counts):.3f}" for name, counts in each.items()}
            | {"Processor time, with decoding": f"{seconds:.1f} s"}
        )
    rows = [f"| {key} | {columns[0][key]} | {columns[1][key]} |\n" for key in columns[0]]
    return "| | rerunwatch | AdaptiveDetector |\n| --- | --- | --- |\n" + "".join(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("footage", type=Path, help="a folder of MP4 files at 25 fps")
    parser.add_argument("work", type=Path)
    parser.add_argument("--seed", type=int, default=2)
    args = parser.parse_args()
    print(run(args.footage, args.work, args.seed))


if __name__ == "__main__":
    main()
