"""Score reported airings and breaks against the truth of a suite from `breaks`.

    python -m tests.benchmarks.suite.score_breaks SUITE RESULTS [--verbose]

RESULTS holds <chain>.jsonl from `scan --json`, and <chain>.breaks.jsonl from
`scan --breaks --json`.

- A spot in the library is right as one complete airing of itself, with no `alternatives`.
- A version that is not, or a silent or frozen airing, is right as one airing of its parent that is
  not complete, and whose `differences` name that kind. Only `covered` may be named beside it.
- A spot under a banner is right as one complete airing whose `differences` name `covered`.
- A stranger is right with no airing. A stranger's slide may also differ from a known slide.
- *Billed wrongly* counts the complete airings of something that did not air.
- A break is right with both ends within 0.1 s if it was cued, and otherwise within 1 s.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from tests.benchmarks.suite.score import overlap

EXACT_S = {"television": 0.081, "radio": 0.15}


def read(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def kinds(airing: dict) -> set[str]:
    return {difference["kind"] for difference in airing.get("differences", ())}


def is_right(slot: dict, airings: list[dict]) -> bool:
    if slot["kind"] == "stranger slide":
        return all(kinds(airing) and not airing["complete"] for airing in airings)
    if not slot["reference"] or len(airings) != 1:
        return not slot["reference"] and not airings
    (airing,) = airings
    if airing["reference"] != slot["reference"] or overlap(airing, slot) < 0.8:
        return False
    if slot["differs"] == "covered":
        return airing["complete"] and kinds(airing) == {"covered"}
    if slot["differs"]:
        return not airing["complete"] and kinds(airing) - {"covered"} == {slot["differs"]}
    return airing["complete"] and not airing.get("alternatives")


def near(a: dict, b: dict, within_s: float) -> bool:
    return all(abs(a[end] - b[end]) <= within_s for end in ("start_s", "end_s"))


def score(suite: Path, results: Path, verbose: bool = False) -> tuple[Counter, Counter]:
    """Print the table, and return how many of each row were right, and how many were due."""
    right, due, wrongly, false = Counter(), Counter(), 0, 0

    def count(row: str, holds: bool, fault: object) -> None:
        right[row] += holds
        due[row] += 1
        if verbose and not holds:
            print(f"{name}: {row}: {fault}")

    for name, feed in json.loads((suite / "truth.json").read_text()).items():
        airings, breaks = read(results / f"{name}.jsonl"), read(results / f"{name}.breaks.jsonl")
        for slot in feed["slots"]:
            here = [
                a
                for a in airings
                if slot["start_s"] < (a["start_s"] + a["end_s"]) / 2 < slot["end_s"]
            ]
            airings = [airing for airing in airings if airing not in here]
            brief = [
                (a["reference"], a["complete"], a.get("alternatives"), *kinds(a)) for a in here
            ]
            count(f"{feed['tier']}, {slot['kind']}", is_right(slot, here), (slot, brief))
            aired = slot["reference"] if slot["differs"] in (None, "covered") else None
            wrongly += sum(a["complete"] and a["reference"] != aired for a in here)
            if slot["reference"] and len(here) == 1:
                count("ends exact", near(here[0], slot, EXACT_S[feed["tier"]]), slot)
                if feed["tier"] == "television":
                    count(
                        "position in break",
                        (here[0].get("break") or {}).get("position") == slot["position"],
                        slot,
                    )
        false += len(airings)
        if verbose:
            print(
                *(
                    f"{name}: false: {a['reference']} {a['start_s']} {a['end_s']}\n"
                    for a in airings
                ),
                sep="",
                end="",
            )
        if feed["tier"] == "television":
            row, within_s = ("cued breaks", 0.1) if feed["cues"] else ("breaks without cues", 1.0)
            for true in feed["breaks"]:
                count(row, any(near(each, true, within_s) for each in breaks), true)
            false += sum(
                all(overlap(each, true) <= 0 for true in feed["breaks"]) for each in breaks
            )
    for row in sorted(due):
        print(f"{row:30} {right[row]:3}/{due[row]}")
    slots = [row for row in due if "," in row]
    right["slots"], due["slots"] = sum(right[row] for row in slots), sum(due[row] for row in slots)
    due["billed wrongly"], due["false"] = wrongly, false
    print(
        f"ALL {right['slots']}/{due['slots']} slots right, "
        f"{wrongly} billed wrongly, {false} false airings or breaks"
    )
    return right, due


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--verbose", action="store_true", help="list each fault")
    args = parser.parse_args()
    score(args.suite, args.results, args.verbose)
