"""Reruns, repeats and looking back, on a suite's broadcast feeds in turn with an empty library.

    python -m tests.benchmarks.reruns SUITE [--known]

With `--known` the references are matched meanwhile, so fewer of their pictures are decoded. They
silence no rerun, so that the score says what that does to the history.
"""

import argparse
import json
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from rerunwatch.core.history.history import History
from rerunwatch.core.history.lookback import look_back
from rerunwatch.core.history.repeats import RerunLink, Showing, find_repeats
from rerunwatch.core.history.reruns import RerunFinder
from rerunwatch.core.pipeline import FeedPipeline
from rerunwatch.core.recordings import make_signatures, read
from rerunwatch.core.references.library import Library
from rerunwatch.core.spans import overlap_s

STEP_S = 0.04


def origin(feed, time):
    """The video and the place in it that a feed shows at a time."""
    for segment in feed["segments"]:
        if segment["start_s"] <= time < segment["end_s"]:
            return segment["video"], segment["video_start_s"] + (time - segment["start_s"]) * feed[
                "speed"
            ]
    return None, 0


def true_seconds(truth, feed, rerun):
    """For how long a rerun and its source show the same place, within half a second, of a video."""
    shares = np.arange(STEP_S / 2, rerun.end_s - rerun.start_s, STEP_S)
    pace = (rerun.source_end_s - rerun.source_start_s) / (rerun.end_s - rerun.start_s)
    same = 0
    for share in shares:
        video, place = origin(truth[feed], rerun.start_s + share)
        source_s = rerun.source_start_s + share * pace
        near = (origin(truth[rerun.source_feed], source_s + shift) for shift in (0, -0.4, 0.4))
        same += any(other == video and abs(at - place) < 0.5 for other, at in near)
    return same * STEP_S


def score_reruns(truth, reruns, faults):
    seen, later, found = defaultdict(list), 0, 0
    for name, feed in truth.items():
        spans = [(rerun.start_s, rerun.end_s) for rerun in reruns[name]]
        for airing in feed["airings"]:
            span, length_s = (
                (airing["start_s"], airing["end_s"]),
                airing["end_s"] - airing["start_s"],
            )
            part = airing["reference_start_s"], airing["reference_start_s"] + length_s
            before_s = max((overlap_s(part, old) for old in seen[airing["reference"]]), default=0)
            seen[airing["reference"]].append(part)
            if before_s >= 4:
                later += 1
                if sum(overlap_s(span, other) for other in spans) >= before_s / 2:
                    found += 1
                else:
                    faults.append(f"missed rerun {name} {airing}")
    reported_s = true_s = right = 0
    for name, rerun in ((feed, rerun) for feed in reruns for rerun in reruns[feed]):
        length_s, same_s = rerun.end_s - rerun.start_s, true_seconds(truth, name, rerun)
        reported_s, true_s = reported_s + length_s, true_s + min(same_s, length_s)
        right += same_s >= 0.8 * length_s
        if same_s < length_s - 0.6:
            faults.append(f"{same_s:.1f} s true of {name} {rerun.start_s}-{rerun.end_s}")
    count = sum(map(len, reruns.values()))
    return [
        ("Later airings reported as reruns", f"{found}/{later} ({found / later:.1%})"),
        ("Reruns that are repeated footage", f"{right}/{count} ({right / count:.1%})"),
        ("The same, by reported time", f"{true_s / reported_s:.1%}"),
    ]


def score_repeats(truth, reruns, epochs, siblings, faults):
    links = [
        RerunLink(
            f"{name} {r.serial}",
            Showing(name, epochs[name] + r.start_s, epochs[name] + r.end_s),
            Showing(
                r.source_feed,
                r.source_epoch_s + r.source_start_s,
                r.source_epoch_s + r.source_end_s,
            ),
            r.on_cuts,
        )
        for name in reruns
        for r in reruns[name]
    ]
    repeats = find_repeats(links)
    airings = defaultdict(list)
    for name, feed in truth.items():
        for airing in feed["airings"]:
            if airing["reference"] not in siblings:
                span = epochs[name] + airing["start_s"], epochs[name] + airing["end_s"]
                airings[airing["reference"]].append((span, airing["complete"]))
    spots = {name: aired for name, aired in airings.items() if len(aired) >= 3}
    right = 0
    for name, aired in spots.items():
        errors = []
        for repeat in repeats:
            pairs = [(s[1:], span, whole) for s in repeat.showings for span, whole in aired]
            if pairs := [pair for pair in pairs if overlap_s(*pair[:2]) > 1.5]:
                whole = [np.subtract(shown, span) for shown, span, whole in pairs if whole]
                errors.append(np.median(whole or [[np.inf, np.inf]], axis=0).round(2))
        if len(errors) == 1 and np.abs(errors[0]).max() <= 0.5:
            right += 1
        else:
            faults.append(f"item {name}, aired {[whole for _, whole in aired]}: {errors}")
    return [("Spots that are exactly one item", f"{right}/{len(spots)} ({right / len(spots):.1%})")]


def score_looking_back(truth, history, library, faults):
    past, slowest_s = defaultdict(list), 0.0
    for reference in library:
        began = time.process_time()
        for step in look_back(history, library, reference.name):
            for each in step:
                past[each.reel.feed].append(each.airing)
        slowest_s = max(slowest_s, time.process_time() - began)
    aired = found = 0
    for name, feed in truth.items():
        for airing in feed["airings"]:
            span = airing["start_s"], airing["end_s"]
            aired += 1
            for report in past[name]:
                shared_s = overlap_s(span, (report.start_s, report.end_s))
                longest_s = max(span[1] - span[0], report.end_s - report.start_s)
                if report.reference == airing["reference"] and shared_s > longest_s / 2:
                    found += 1
                    past[name].remove(report)
                    break
            else:
                faults.append(f"not found later {name} {airing}")
    false = [f"false later {n} {a.reference} {a.start_s}-{a.end_s}" for n in past for a in past[n]]
    faults += false
    return [
        ("Past airings found later", f"{found}/{aired} ({found / aired:.1%}), {len(false)} false")
    ]


def record(suite, feeds, known):
    """The history of these feeds in turn, and the reruns and the epoch of each."""
    history, reruns, epochs, end_s = History(), {}, {}, 0.0
    for name in feeds:
        finder, events, epochs[name] = RerunFinder(history, name, name), [], end_s + 1
        pipeline = FeedPipeline(known)
        pipeline.keeps_history = True  # its own finder would leave out what `known` explains
        for batch, _ in read(suite / "feeds" / f"{name}.ts", pipeline):
            events += finder.push(batch, epochs[name], [])
            end_s = epochs[name] + batch.newest_s
        reruns[name] = [event.rerun for event in events + finder.flush() if event.type == "end"]
    return history, reruns, epochs


def run(suite, library, known, verbose=False):
    truth = json.loads((suite / "truth.json").read_text())
    truth = {name: feed for name, feed in truth.items() if feed["tier"] == "broadcast"}
    for feed in truth.values():  # an airing's own times do not say how fast it was played
        frames = [segment["end_s"] / STEP_S for segment in feed["segments"]]
        feed["speed"] = 1 if np.allclose(frames, np.rint(frames), rtol=0, atol=0.01) else 1.04
    alone = record(suite, ["no-airings"], known)[1]["no-airings"]
    (history, reruns, epochs), faults = record(suite, truth, known), []
    names = {reference.name for reference in library}
    siblings = {n for n in names for o in names if n != o and (n.startswith(o) or o.startswith(n))}
    size = sum(len(part) for reel in history for s in reel.segments for part in s.parts.values())
    hours = sum(feed["seconds"] for feed in truth.values()) / 3600
    rows = [
        *score_reruns(truth, reruns, faults),
        ("Reruns in `no-airings` alone", len(alone)),
        *score_repeats(truth, reruns, epochs, siblings, faults),
        *score_looking_back(truth, history, library, faults),
        ("Signatures for each feed-hour", f"{size / hours / 1e6:.2f} MB"),
    ]
    if verbose:
        print(*faults, sep="\n")
    return "| | |\n|---|---|\n" + "".join(f"| {name} | {value} |\n" for name, value in rows)


def library_of(suite):
    library = Library()
    for path in sorted((suite / "references").iterdir()):
        library.add(path.stem, 1, make_signatures(path))
    return library


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", type=Path)
    parser.add_argument("--verbose", action="store_true", help="list each fault")
    parser.add_argument("--known", action="store_true", help="match the references meanwhile")
    arguments = parser.parse_args()
    library = library_of(arguments.suite)
    known = library if arguments.known else Library()
    print(run(arguments.suite, library, known, arguments.verbose))
