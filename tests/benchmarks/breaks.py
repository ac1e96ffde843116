"""How many breaks are right, beside Comskip's.

    python -m tests.benchmarks.breaks SUITE [--comskip COMMAND] [--data-dir DIR] [--only TOOL]

`tests.benchmarks.suite.breaks` makes a suite, whose breaks are made up. Both tools are scored by
the edit decision lists that they write. Debian has `comskip`. It has neither the library nor the
cues, so its cued breaks are given the same second of tolerance as the others.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.benchmarks.suite.score import overlap
from tests.benchmarks.suite.score_breaks import near

# Its defaults, except that the suite has only 40 s of programme between two breaks.
COMSKIP_SETTINGS = "output_edl=1\nmin_show_segment_length=30\n"


def output(*command, check=True):
    return subprocess.run(list(map(str, command)), check=check, capture_output=True).stdout


def tally(feed, edl, airings, cued_within_s):
    lines = edl.read_text().splitlines() if edl.exists() else []
    found = [{"start_s": float(a), "end_s": float(b)} for a, b, _ in map(str.split, lines)]
    row, within_s = ("cued", cued_within_s) if feed["cues"] else ("uncued", 1.0)
    counts = Counter(false=sum(all(overlap(e, t) <= 0 for t in feed["breaks"]) for e in found))
    for true in feed["breaks"]:
        counts[row] += 1
        counts[f"{row} right"] += any(near(each, true, within_s) for each in found)
        counts["touched"] += any(overlap(each, true) > 0 for each in found)
    for slot in feed["slots"]:
        here = [
            a for a in airings if slot["start_s"] < (a["start_s"] + a["end_s"]) / 2 < slot["end_s"]
        ]
        if slot["reference"] and len(here) == 1:
            counts["positions"] += 1
            counts["positions right"] += (here[0]["break"] or {}).get("position") == slot[
                "position"
            ]
    return counts


def show(name, counts):
    rows = [row for row in ("cued", "uncued", "positions") if counts[row]]
    parts = [f"{row} {counts[f'{row} right']}/{counts[row]}" for row in rows]
    print(
        f"{name}: {', '.join(parts)}, touched {counts['touched']}, false {counts['false']}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", type=Path)
    parser.add_argument("--comskip", default="comskip")
    parser.add_argument("--data-dir", type=Path, help="one that has the suite's references")
    parser.add_argument("--only", choices=["rerunwatch", "comskip"])
    args = parser.parse_args()
    truth = json.loads((args.suite / "truth.json").read_text())
    with tempfile.TemporaryDirectory() as temporary:
        folder, ours = Path(temporary), (sys.executable, "-m", "rerunwatch.daemon.cli")
        store = "--data-dir", args.data_dir or folder / "data"
        (settings := folder / "comskip.ini").write_text(COMSKIP_SETTINGS)
        if not args.data_dir and args.only != "comskip":
            output(*ours, "add", args.suite / "references", *store)
        for tool in [args.only] if args.only else ["rerunwatch", "comskip"]:
            total = Counter()
            for name, feed in truth.items():
                if feed["tier"] != "television":
                    continue
                path, edl = args.suite / "feeds" / f"{name}.ts", folder / f"{name}.edl"
                edl.unlink(missing_ok=True)
                if tool == "comskip":  # whose exit status is 1 if it finds no break
                    output(
                        args.comskip, f"--ini={settings}", f"--output={folder}", path, check=False
                    )
                    counts = tally(feed, edl, [], 1.0)
                else:
                    lines = output(*ours, "scan", "--json", "--edl", edl, path, *store).splitlines()
                    counts = tally(feed, edl, list(map(json.loads, lines)), 0.1)
                show(f"  {name}", counts)
                total += counts
            show(tool, total)


if __name__ == "__main__":
    main()
