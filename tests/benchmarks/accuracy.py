"""Accuracy beside vPDQ's.

    python -m tests.benchmarks.accuracy SUITE... --out FOLDER

`tests.benchmarks.suite.make` makes a suite. Needs the `benchmarks` extra. Writes
accuracy.md, over all the suites.
"""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from dataclasses import asdict
from math import exp, lgamma, log
from pathlib import Path

import numpy as np

from rerunwatch.core.recordings import scan
from tests.benchmarks.reruns import library_of
from tests.benchmarks.suite.score import Tally, score_feed
from tests.core.watching import watched


def upper_bound(events):
    """The Poisson mean that would give so few events only 5% of the time."""
    low, high = events, 2 * events + 10
    for _ in range(40):
        mean = (low + high) / 2
        chance = sum(exp(k * log(mean) - mean - lgamma(k + 1)) for k in range(events + 1))
        low, high = (mean, high) if chance > 0.05 else (low, mean)
    return high


def with_history(path, library, on_batch):
    for batch, outcome in watched(path, library):
        on_batch(batch)
        yield from outcome.airings


class Alerts:
    """What only the events show."""

    def __init__(self):
        self.starts = self.withdrawn = 0
        self.end_delays = []

    def reports(self, path, library, read_as):
        read, found = [], []
        for event in read_as(path, library, on_batch=lambda batch: read.append(batch.newest_s)):
            self.starts += event.type == "start"
            self.withdrawn += event.type == "withdrawn"
            if event.type == "end":
                self.end_delays.append(read[-1] - event.airing.end_s)
                found.append(asdict(event.airing))
        return found

    def summary(self):
        median, late, latest = np.percentile(self.end_delays, [50, 95, 100])
        return (
            f"`end` came {median:.1f} s after the last picture at the median, {late:.1f} s at the"
            f" 95th percentile and {latest:.1f} s at most."
            f" {self.withdrawn} of {self.starts} starts were withdrawn."
        )


def peer_reports(suite, out):
    results = out / f"vpdq-{suite.name}"
    if not all((results / f"{p.stem}.jsonl").exists() for p in suite.glob("feeds/*.ts")):
        subprocess.run(
            [sys.executable, "-m", "tests.benchmarks.suite.peer_vpdq", suite, results], check=True
        )
    return {p.stem: list(map(json.loads, p.read_text().splitlines())) for p in results.iterdir()}


def row(name, tally, hours):
    found, bound = max(tally.found, 1), upper_bound(tally.false) / hours
    delay = f"{tally.delay(0.5):.1f} s, {tally.delay(0.95):.1f} s" if tally.delays else ""
    return (
        f"| {name} | {tally.found}/{tally.aired} ({tally.found / tally.aired:.1%})"
        f" | {tally.false} | {tally.false / hours:.1f} (at most {bound:.1f})"
        f" | {tally.exact / found:.1%} | {tally.right_completeness / found:.1%} | {delay} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--history", action="store_true", help="as `watch` reads, not `scan`")
    parser.add_argument("--alone", action="store_true", help="only rerunwatch's own table")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    tallies, hours, alerts = defaultdict(Tally), defaultdict(float), Alerts()
    for suite in arguments.suites:
        truth, library = json.loads((suite / "truth.json").read_text()), library_of(suite)
        feeds = {name: suite / "feeds" / f"{name}.ts" for name in truth}
        read_as = with_history if arguments.history else scan
        own = {name: alerts.reports(path, library, read_as) for name, path in feeds.items()}
        systems = {"rerunwatch": own}
        if not arguments.alone:
            systems["vPDQ"] = peer_reports(suite, arguments.out)
        for name, feed in truth.items():
            hours[feed["tier"]] += feed["seconds"] / 3600
            for system, reports in systems.items():
                tallies[feed["tier"], system] += score_feed(feed["airings"], reports[name])
    lines = [
        "| | Found | False | For each feed-hour | Both ends within 2 frames"
        " | Complete or partial right | `start` after: median, 95% |",
        "|---" * 7 + "|",
        *(
            row(f"`{tier}`, {system}", tallies[tier, system], hours[tier])
            for tier, system in sorted(tallies)
        ),
        "",
        ", ".join(f"`{tier}`: {total:.1f} hours" for tier, total in hours.items()) + ".",
        alerts.summary(),
    ]
    (arguments.out / "accuracy.md").write_text(text := "\n".join(lines) + "\n")
    faults = [f for (_, system), t in tallies.items() if system == "rerunwatch" for f in t.faults]
    print(text, *faults, sep="\n")


if __name__ == "__main__":
    main()
