"""Score reported airings against a suite's ground truth.

    python -m tests.benchmarks.suite.score SUITE RESULTS [--verbose]

RESULTS holds <chain>.jsonl, one airing a line, with at least `reference`, `start_s`,
`end_s` (seconds from the feed's first picture) and `complete`, and `reference_start_s` and
`detected_s` where the system has them. A report is right when it names the reference that aired
and overlaps that airing by half of their union. Every other report, a sibling variant or a second
report of one airing included, is a false alarm. A feed with no results file has missed everything.
"""

import argparse
import json
from dataclasses import dataclass, field
from math import inf, nan
from pathlib import Path

EXACT_S = 0.081  # two frames at 25 fps


@dataclass
class Tally:
    aired: int = 0
    found: int = 0
    false: int = 0
    right_completeness: int = 0
    exact: int = 0
    delays: list[float] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def delay(self, quantile: float) -> float:
        return sorted(self.delays)[int(quantile * (len(self.delays) - 1))] if self.delays else nan

    def row(self, name: str) -> str:
        found = max(self.found, 1)
        return (
            f"{name:16} found {self.found:3}/{self.aired:<3}"
            f" ({self.found / max(self.aired, 1):6.1%})"
            f"  false {self.false:3}  both ends within 2 frames {self.exact / found:6.1%}"
            f"  complete/partial right {self.right_completeness / found:6.1%}"
            f"  alert after {self.delay(0.5):.1f} s (p95 {self.delay(0.95):.1f})"
        )


def overlap(a: dict, b: dict) -> float:
    shared = min(a["end_s"], b["end_s"]) - max(a["start_s"], b["start_s"])
    return shared / (max(a["end_s"], b["end_s"]) - min(a["start_s"], b["start_s"]))


def score_feed(airings: list[dict], reports: list[dict]) -> Tally:
    tally, unclaimed = Tally(aired=len(airings)), list(reports)
    for airing in airings:
        same = [report for report in unclaimed if report["reference"] == airing["reference"]]
        best = max(same, key=lambda report: overlap(report, airing), default=None)
        if best is None or overlap(best, airing) < 0.5:
            tally.faults.append(f"missed {airing}")
            continue
        unclaimed.remove(best)
        tally.found += 1
        tally.right_completeness += best["complete"] == airing["complete"]
        times = [key for key in ("start_s", "end_s", "reference_start_s") if key in best]
        tally.exact += all(abs(best[key] - airing[key]) <= EXACT_S for key in times)
        if "detected_s" in best:
            delay = best["detected_s"] - airing["start_s"]
            tally.delays.append(delay if delay >= 0 else inf)  # no alert can precede its airing
    tally.false = len(unclaimed)
    tally.faults += [f"false  {report}" for report in unclaimed]
    return tally


def score(suite: Path, results: Path, verbose: bool = False) -> dict[str, Tally]:
    """Print a row for each feed, and return the totals of each tier."""
    tiers: dict[str, Tally] = {}
    for name, feed in json.loads((suite / "truth.json").read_text()).items():
        path = results / f"{name}.jsonl"
        lines = path.read_text().splitlines() if path.exists() else []
        reports = [json.loads(line) for line in lines if line.strip()]
        tally = score_feed(feed["airings"], reports)
        print(tally.row(name), *(tally.faults if verbose else ()), sep="\n    ")
        tiers[feed["tier"]] = tiers.get(feed["tier"], Tally()) + tally
    for tier, tally in tiers.items():
        print(tally.row(f"ALL {tier}"))
    return tiers


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--verbose", action="store_true", help="list each miss and false alarm")
    args = parser.parse_args()
    score(args.suite, args.results, args.verbose)
