"""Radio's accuracy and speed beside audfprint's.

    python -m tests.benchmarks.radio SUITE... [--audfprint COMMAND]

`tests.benchmarks.suite.breaks` makes a suite. audfprint is `audfprint2` on PyPI, and needs ffmpeg.
It says where a reference's landmarks line up, and not whether it aired. So its matches are made
into airings here, with whichever thresholds get it the most slots right.
`watch` is timed with its defaults and all its processes, less its start-up, as audfprint is.
"""

import argparse
import json
import re
import resource
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import asdict
from itertools import product
from pathlib import Path

from rerunwatch.core.recordings import make_signatures, scan
from rerunwatch.core.references.library import Library
from tests.benchmarks import speed
from tests.benchmarks.suite.score_breaks import is_right
from tests.core.watching import watched

DENSITIES = (20, 70)  # landmarks a second: its default, and a denser index
LEAST_LANDMARKS, LEAST_SHARES = (5, 10, 20, 40, 80), (0.3, 0.5, 0.7, 0.8, 0.9)
MATCH = re.compile(
    r"Matched +(\S+) s starting at +(\S+) s in .* to time +(\S+) s in (.*) with +(\d+) of"
)


def tally(feed, airings):
    counts = Counter(slots=len(feed["slots"]))
    for slot in feed["slots"]:
        here = [
            a for a in airings if slot["start_s"] < (a["start_s"] + a["end_s"]) / 2 < slot["end_s"]
        ]
        airings = [each for each in airings if each not in here]
        aired = None if slot["differs"] else slot["reference"]
        counts["right"] += is_right(slot, here)
        counts["wrongly"] += sum(a["complete"] and a["reference"] != aired for a in here)
    return counts + Counter(false=len(airings))


def ours(library, path):
    """The airings and the CPU time, without history and with it."""
    remembered = (event for _, outcome in watched(path, library) for event in outcome.airings)
    for name, events in ("rerunwatch", scan(path, library)), ("with history", remembered):
        began = time.process_time()
        airings = [asdict(event.airing) for event in events if event.type == "end"]
        yield name, airings, time.process_time() - began


def by_watch(stored, feed):
    """The CPU time, from a copy of a data folder that has the references."""
    data, opening = stored.with_name("data"), stored.with_name("opening.ts")
    speed.cpu_s(speed.ffmpeg("-i", feed, "-t", speed.OPENING_S, "-c", "copy", opening))
    idle_s, spent_s = (
        speed.cpu_from([*speed.RERUNWATCH, "watch", each], stored, data) for each in (opening, feed)
    )
    return spent_s - idle_s


def run(*command):
    def spent_s():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = spent_s()
    output = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True)
    return output.stdout + output.stderr, spent_s() - before


def peer_matches(command, references, feeds, density):
    """Each feed's matches, and the CPU time for all, less that of starting and of the library."""
    with tempfile.TemporaryDirectory() as folder:
        options = "--dbase", Path(folder, "index.pklz"), "--density", density
        run(command, *options, "new", *references)
        match = command, *options, "-v", "-R", "-x", 300, "-D", 300, "-Q", 0.01, "match"
        idle_s = run(*match, min(references, key=lambda path: path.stat().st_size))[1]
        outputs = [run(*match, feed) for feed in feeds]
    if not any(MATCH.search(text) for text, _ in outputs):
        raise SystemExit("audfprint printed no match at all: has its output changed?")
    return [MATCH.findall(text) for text, _ in outputs], sum(cpu - idle_s for _, cpu in outputs)


def peer_airings(matches, library, least_landmarks, least_share):
    """Of matches that overlap, the one with the most landmarks."""
    airings = []
    for length, start, offset, file, count in sorted(matches, key=lambda each: -int(each[4])):
        name, start_s = Path(file).stem, float(start) - float(offset)
        duration_s = library[name].signatures.duration_s
        middle_s = float(start) + float(length) / 2
        is_free = not any(a["start_s"] < middle_s < a["end_s"] for a in airings)
        if int(count) >= least_landmarks and is_free:
            complete = float(length) >= least_share * duration_s
            airing = {"reference": name, "start_s": start_s, "end_s": start_s + duration_s}
            differences = [] if complete else [{"kind": "sound"}]
            airings.append(airing | {"complete": complete, "differences": differences})
    return airings


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", type=Path, nargs="+")
    parser.add_argument("--audfprint", default="audfprint")
    args = parser.parse_args()
    thresholds = list(product(LEAST_LANDMARKS, LEAST_SHARES))
    own, cpu_s, seconds = defaultdict(Counter), Counter(), 0
    peer = {density: {each: Counter() for each in thresholds} for density in DENSITIES}
    for suite in args.suites:
        truth = json.loads((suite / "truth.json").read_text())
        feeds = {suite / f"feeds/{n}.ts": f for n, f in truth.items() if f["tier"] == "radio"}
        references, library = sorted((suite / "references").iterdir()), Library()
        for path in references:
            library.add(path.stem, 1, make_signatures(path))
        with tempfile.TemporaryDirectory() as folder:
            speed.cpu_s([*speed.RERUNWATCH, "add", *references], stored := Path(folder, "stored"))
            cpu_s["watch"] += sum(by_watch(stored, path) for path in feeds)
        for path, feed in feeds.items():
            for name, airings, spent_s in ours(library, path):
                own[name] += tally(feed, airings)
                cpu_s[name] += spent_s
            seconds += feed["seconds"]
        for density in DENSITIES:
            found, spent_s = peer_matches(args.audfprint, references, feeds, density)
            cpu_s[density] += spent_s
            for (feed, matches), each in product(
                zip(feeds.values(), found, strict=True), thresholds
            ):
                peer[density][each] += tally(feed, peer_airings(matches, library, *each))

    def row(name, counts, spent_s):
        right, times = f"{counts['right']} of {counts['slots']}", round(seconds / spent_s)
        print(f"| {name} | {right} | {counts['wrongly']} | {counts['false']} | {times} |")

    print("| | Slots right | Billed wrongly | False airings | Times real time |")
    print("|---|---|---|---|---|")
    for name, counts in own.items():
        row(name, counts, cpu_s[name])
    for density, tallies in peer.items():
        best = max(tallies.values(), key=lambda c: c["right"] - c["false"] - c["wrongly"])
        row(f"audfprint, density {density}", best, cpu_s[density])
    watch_s, peer_s = cpu_s["watch"], min(cpu_s[density] for density in DENSITIES)
    print(f"watch: {seconds / watch_s:.0f} times real time, {peer_s / watch_s:.1f} times audfprint")


if __name__ == "__main__":
    main()
