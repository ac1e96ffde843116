"""Reruns, repeats and looking back, on a suite's feeds in turn with an empty library.

    python -m tests.benchmarks.reruns SUITE [--known]

SUITE is one of make.py, whose broadcast feeds have no sound, or one of breaks.py, whose television
feeds have.

A later airing shares 4 s or more of its pictures with an earlier one, and is reported if reruns
cover half of that. Versions of a spot (another price, voice or closing line) have the same
pictures, so they count as one spot, as do silent and frozen showings. An airing that a banner or a
lower third covers, or that had aired before only under one, is counted apart. Spots with a
cut-down or another end card are not scored as items, since either grouping is right for them.
The truth of breaks.py does not tell its programme's scenes apart, nor its unknown spots: a rerun is
false there if it joins a known spot to anything but the same moment of itself.

With `--known` the references are matched meanwhile, so fewer of their pictures are decoded. They
silence no rerun, so that the score says what that does to the history.
"""

import argparse
import json
import re
import tempfile
from collections import Counter, defaultdict
from itertools import permutations
from pathlib import Path

import numpy as np

from rerunwatch.core.history.history import History
from rerunwatch.core.history.lookback import look_back
from rerunwatch.core.history.programmes import join_programmes
from rerunwatch.core.history.repeats import RerunLink, Showing, find_repeats
from rerunwatch.core.history.reruns import RerunFinder
from rerunwatch.core.pipeline import FeedPipeline
from rerunwatch.core.recordings import make_signatures, read
from rerunwatch.core.references.library import Library
from rerunwatch.core.spans import overlap_s
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.loader import key_of
from rerunwatch.daemon.history.reruns import describe_rerun
from rerunwatch.daemon.store.connection import open_store
from rerunwatch.daemon.store.history import BYTES, HistoryStore, write_rerun
from rerunwatch.daemon.text import short_hash
from tests.daemon.servers import Redis

STEP_S = 0.04
DATE_S = 1.7e9  # of the first feed, since a rerun with dates takes more room


def speed_of(stretches):
    """An airing's own times do not say how fast it was played."""
    frames = [each["end_s"] / STEP_S for each in stretches]
    return 1 if np.allclose(frames, np.rint(frames), rtol=0, atol=0.01) else 1.04


def with_speeds(truth):
    """The broadcast feeds of make.py."""
    truth = {name: feed for name, feed in truth.items() if feed["tier"] == "broadcast"}
    for feed in truth.values():
        feed["speed"] = speed_of(feed["segments"])
        for airing in feed["airings"]:
            airing["spot"] = airing["reference"]
    return truth


def from_slots(truth):
    """The television feeds of breaks.py, told as make.py tells its own."""
    truth = {name: feed for name, feed in truth.items() if feed["tier"] == "television"}
    for feed in truth.values():
        feed["speed"], feed["airings"], feed["segments"] = speed_of(feed["slots"]), [], []
        for slot in feed["slots"]:
            # A lift is the end of its parent, so places are counted back from the end.
            start_s = (slot["start_s"] - slot["end_s"]) * feed["speed"]
            if slot["reference"] or slot["kind"] == "stranger slide":
                spot = re.sub(r"(?<=\d)-.*", "", slot["reference"] or slot["kind"])
                airing = slot | {"spot": spot, "reference_start_s": start_s, "complete": True}
                feed["airings"].append(airing)
                feed["segments"].append(slot | {"video": spot, "video_start_s": start_s})
    return truth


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
    offsets = np.arange(STEP_S / 2, rerun.end_s - rerun.start_s, STEP_S)
    pace = (rerun.source_end_s - rerun.source_start_s) / (rerun.end_s - rerun.start_s)
    same = 0
    for offset in offsets:
        video, place = origin(truth[feed], rerun.start_s + offset)
        source_s = rerun.source_start_s + offset * pace
        near = (origin(truth[rerun.source_feed], source_s + shift) for shift in (0, -0.4, 0.4))
        same += any(other == video and abs(at - place) < 0.5 for other, at in near)
    return same * STEP_S


def told(airing):
    times = f"{airing['start_s']:.1f}-{airing['end_s']:.1f}"
    return f"{airing['reference']} {times} {airing.get('kind', '')}"


def share(count, total):
    return f"{count}/{total} ({count / (total or 1):.1%})"


def score_reruns(truth, reruns, faults):
    seen, later = defaultdict(list), {False: [], True: []}
    for name, feed in truth.items():
        spans = [(rerun.start_s, rerun.end_s) for rerun in reruns[name]]
        for airing in feed["airings"]:
            span, length_s = (
                (airing["start_s"], airing["end_s"]),
                airing["end_s"] - airing["start_s"],
            )
            part = airing["reference_start_s"], airing["reference_start_s"] + length_s
            covered = airing.get("differs") == "covered"
            shared = [(overlap_s(part, old), was) for old, was in seen[airing["spot"]]]
            seen[airing["spot"]].append((part, covered))
            if shared := [(covered or was, -each_s) for each_s, was in shared if each_s >= 4]:
                covered, less_s = min(shared)
                later[covered].append(sum(overlap_s(span, each) for each in spans) >= -less_s / 2)
                if not later[covered][-1]:
                    faults.append(f"missed {'covered ' * covered}rerun {name} {told(airing)}")
    reported_s = true_s = right = 0
    for name, rerun in ((feed, rerun) for feed in reruns for rerun in reruns[feed]):
        length_s, same_s = rerun.end_s - rerun.start_s, true_seconds(truth, name, rerun)
        reported_s, true_s = reported_s + length_s, true_s + min(same_s, length_s)
        right += same_s >= 0.8 * length_s
        if same_s < length_s - 0.6:
            faults.append(f"{same_s:.1f} s true of {name} {rerun.start_s}-{rerun.end_s}")
    count = sum(map(len, reruns.values()))
    return [
        ("Later airings reported as reruns", share(sum(later[False]), len(later[False]))),
        *[("The same, where one is covered", share(sum(later[True]), len(later[True])))]
        * bool(later[True]),
        ("Reruns that are repeated footage", share(right, count)),
        ("The same, by reported time", f"{true_s / (reported_s or 1):.1%}"),
    ]


def score_repeats(truth, reruns, epochs, siblings, least, faults):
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
            r.other_sources,
        )
        for name in reruns
        for r in reruns[name]
    ]
    repeats = join_programmes(find_repeats(links))
    airings, plain = defaultdict(list), Counter()
    for name, feed in truth.items():
        for airing in feed["airings"]:
            if airing["spot"] not in siblings:
                span = epochs[name] + airing["start_s"], epochs[name] + airing["end_s"]
                airings[airing["spot"]].append((span, airing["complete"]))
                plain[airing["spot"]] += airing.get("differs") != "covered"
    spots = {name: aired for name, aired in airings.items() if plain[name] >= least}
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
    return [
        (f"Spots aired {least} times or more that are exactly one item", share(right, len(spots)))
    ]


def is_of(report, airing):
    """History has no lettering, so it may name the version that aired as an alternative."""
    span = airing["start_s"], airing["end_s"]
    longest_s = max(span[1] - span[0], report.end_s - report.start_s)
    named = airing["reference"] in (report.reference, *report.alternatives)
    return named and overlap_s(span, (report.start_s, report.end_s)) > longest_s / 2


def score_looking_back(truth, history, library, faults):
    past = defaultdict(list)
    for reference in library:
        for step in look_back(history, library, reference.name):
            for each in step:
                past[each.reel.feed].append(each.airing)
    aired = found = 0
    for name, feed in truth.items():
        for airing in (each for each in feed["airings"] if each["reference"]):
            reports = {r.reference: r for r in past[name] if is_of(r, airing)}
            aired, found = aired + 1, found + (airing["reference"] in reports)
            if airing["reference"] not in reports:
                faults.append(f"not found later {name} {told(airing)}")
            for report in reports.values():
                past[name].remove(report)
    false = [f"false later {n} {a.reference} {a.start_s}-{a.end_s}" for n in past for a in past[n]]
    faults += false
    return [("Past airings found later", f"{share(found, aired)}, {len(false)} false")]


def score_size(history, reruns, epochs):
    """What a real Redis takes, and in brackets what `history_mb` counts."""
    hours, sizes = sum(reel.end_s for reel in history) / 3600, []
    with (
        tempfile.TemporaryDirectory() as folder,
        Redis(Path(folder), "appendonly no") as server,
        open_store(Settings(redis_url=server.url)) as store,
    ):

        def measure():
            taken = sum(store.redis.memory_usage(key, samples=0) for key in store.redis.scan_iter())
            counted = int(store.redis.get(BYTES))
            sizes.append(f"{taken / hours / 1e6:.2f} MB ({counted / hours / 1e6:.2f})")

        HistoryStore(store).add({key_of(s): s.parts for reel in history for s in reel.segments})
        measure()
        for feed, rerun in ((name, each) for name in reruns for each in reruns[name]):
            id = short_hash(feed, rerun.serial)
            stored = describe_rerun(rerun, id=id, feed=feed, epoch_s=epochs[feed], clock="given")
            write_rerun(store.redis, stored, rerun.thumbnail)
        measure()
    return zip(
        ("Redis for each feed-hour", "With the reruns and their pictures"), sizes, strict=True
    )


class EveryRerun(RerunFinder):
    """It also reports what references explain."""

    def push(self, batch, epoch_s, explained):
        return super().push(batch, epoch_s, [])


def record(suite, feeds, known):
    """The history of these feeds in turn, and the reruns and the epoch of each."""
    history, reruns, epochs, end_s = History(), {}, {}, DATE_S
    for name in feeds:
        pipeline, events = FeedPipeline(known, EveryRerun(history, name, name)), []
        pipeline.epoch_s = epochs[name] = end_s + 1
        for batch, outcome in read(suite / "feeds" / f"{name}.ts", pipeline):
            events += outcome.reruns
            end_s = epochs[name] + batch.newest_s
        events += pipeline.flush().reruns
        reruns[name] = [event.rerun for event in events if event.type == "end"]
    return history, reruns, epochs


def run(suite, library, known, verbose=False):
    truth, faults, rows = json.loads((suite / "truth.json").read_text()), [], []
    names = {reference.name for reference in library}
    if "no-airings" in truth:
        truth, least = with_speeds(truth), 3
        siblings = {n for a, b in permutations(names, 2) if a.startswith(b) for n in (a, b)}
        alone = record(suite, ["no-airings"], known)[1]["no-airings"]
        rows.append(("Reruns in `no-airings` alone", len(alone)))
    else:
        truth, least = from_slots(truth), 2
        siblings = {name for name in names if f"{name}-lift" in names}
    history, reruns, epochs = record(suite, truth, known)
    rows += score_reruns(truth, reruns, faults)
    rows += score_repeats(truth, reruns, epochs, siblings, least, faults)
    rows += score_looking_back(truth, history, library, faults)
    rows += score_size(history, reruns, epochs)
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
