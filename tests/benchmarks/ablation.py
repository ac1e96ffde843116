"""What is lost on a suite's broadcast feeds when each part of the method is left out.

python -m tests.benchmarks.ablation SUITE
"""

import json
import sys
from contextlib import ExitStack
from copy import copy
from dataclasses import asdict
from pathlib import Path
from unittest.mock import patch

import numpy as np

from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.files import batches
from rerunwatch.core.matching import acceptance, candidates
from rerunwatch.core.pictures import appearance
from rerunwatch.core.pictures.descriptors import unit
from rerunwatch.core.pipeline import FeedPipeline
from rerunwatch.core.references.library import Library
from rerunwatch.core.references.signatures import quantise_features
from rerunwatch.core.sources.source import Source
from tests.benchmarks.reruns import library_of
from tests.benchmarks.suite.score import Tally, score_feed

NOTHING = slice(0, 0)
# The features to blank, and the names to replace.
PARTS = {
    "Nothing": (NOTHING, []),
    "Colour (L\\*a\\*b\\* DCT)": (appearance.COLOUR, []),
    "Edge density": (appearance.EDGES, []),
    "Block change": (appearance.CHANGE, []),
    "Motion": (NOTHING, [(candidates, "MOTION_WEIGHT", 0)]),
    "The neighbour": (NOTHING, [(candidates, "NEIGHBOUR_WEIGHT", 0)]),
    "The test of change": (
        NOTHING,
        [(acceptance, "is_proven", lambda *_: True), (acceptance, "is_refuted", lambda _: False)],
    ),
}


def family(name):
    """A sibling is named after its spot."""
    return name.split("-")[:2]


def blanked(features, left_out):
    features = features.astype(np.float32)
    features[:, left_out] = 0
    return unit(features)


def library_without(library, left_out):
    reduced = Library()
    for reference in library:
        signatures = copy(reference.signatures)
        signatures.pieces = signatures.pieces.copy()
        features = blanked(signatures.pieces["features"], left_out)
        signatures.pieces["features"] = quantise_features(features)
        reduced.add(reference.name, reference.version, signatures)
    return reduced


def match(feed, recorded, library, left_out, replaced):
    """The airings reported, and for each piece of an airing whether its family ranked first."""
    features, shortlist, firsts = appearance.features, candidates.Lookup.shortlist, []

    def noting(lookup, library):
        found, piece = shortlist(lookup, library), lookup.piece
        for airing in feed["airings"]:
            if airing["start_s"] <= piece.start_s and piece.end_s <= airing["end_s"] + 0.4:
                first = [family(each.reference.name) for each in lookup.ranked(found)[:1]]
                firsts.append(first == [family(airing["reference"])])
        return found

    with ExitStack() as stack:
        for target in [
            (appearance, "features", lambda *arguments: blanked(features(*arguments), left_out)),
            (candidates.Lookup, "shortlist", noting),
            *replaced,
        ]:
            stack.enter_context(patch.object(*target))
        pipeline = FeedPipeline(library)
        for piece in (piece for batch in recorded for piece in batch.pieces):
            piece._features.clear()
        events = [event for batch in recorded for event in pipeline.push(batch).airings]
        events += pipeline.flush().airings
    return [asdict(event.airing) for event in events if event.type == "end"], firsts


def run(suite):
    truth, library = json.loads((suite / "truth.json").read_text()), library_of(suite)
    libraries = {part: library_without(library, left_out) for part, (left_out, _) in PARTS.items()}
    tallies, firsts = dict.fromkeys(PARTS, Tally()), {part: [] for part in PARTS}
    for name, feed in truth.items():
        if feed["tier"] == "broadcast":
            with Source(suite / "feeds" / f"{name}.ts") as source:
                recorded = list(batches(source, Analyser()))
            for part, changes in PARTS.items():
                reports, ranked_first = match(feed, recorded, libraries[part], *changes)
                tallies[part] += score_feed(feed["airings"], reports)
                firsts[part] += ranked_first
    rows = [
        f"| {part} | {np.mean(firsts[part]):.1%} | {tally.found}/{tally.aired} | {tally.false}"
        f" | {tally.delay(0.5):.1f} s, {tally.delay(0.95):.1f} s |"
        for part, tally in tallies.items()
    ]
    head = "| Left out | Pieces ranked right | Found | False | `start` after: median, 95% |"
    return "\n".join([head, "|---" * 5 + "|", *rows])


if __name__ == "__main__":
    print(run(Path(sys.argv[1])))
