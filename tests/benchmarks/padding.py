"""Generated references and history, with the statistics of real ones.

Each is a real one in disguise. Its features are mirrored at random along their principal axes,
which keeps their mean, covariance and course in time. Its track and its single pictures have terms
negated, which keeps their size and matches nothing.
"""

import json
import time

import msgspec
import numpy as np

from rerunwatch.core.formats.descriptors import CHUNK, encode_chunk
from rerunwatch.core.formats.packing import pack, unpack
from rerunwatch.core.history.epochs import Epochs
from rerunwatch.core.history.segments import REPEATED, Segment
from rerunwatch.core.pictures.descriptors import TERMS, unit
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.references.signatures import Signatures, quantise_features
from rerunwatch.daemon.history.loader import load_history
from rerunwatch.daemon.store.connection import META, PREFIX
from rerunwatch.daemon.store.history import HistoryStore, segment_key
from rerunwatch.daemon.store.parts import split
from rerunwatch.daemon.store.references import References, signatures_key
from rerunwatch.daemon.text import token

WEEK_S, SEGMENT_S = 7 * 86400, 30


class Disguise:
    def __init__(self, tables, seed):
        self.rng = np.random.default_rng(seed)
        features = np.concatenate([table["features"] for table in tables]).astype(np.float32)
        self._mean = features.mean(axis=0)
        self._axes = np.linalg.eigh(np.cov(features.T))[1].astype(np.float32)
        self._tables = tables
        self._along = [(table["features"] - self._mean) @ self._axes for table in tables]

    def signs(self, *shape):
        return self.rng.integers(0, 2, shape).astype(np.float32) * 2 - 1

    def tables(self, number, count):
        """So many disguises of one real table of pieces."""
        tables = np.tile(self._tables[number], (count, 1))
        along = self._along[number] * self.signs(count, 1, len(self._axes))
        features = along.reshape(-1, len(self._axes)) @ self._axes.T + self._mean
        tables["features"] = quantise_features(unit(features)).reshape(along.shape)
        return tables


def disguises(real, copies, seed):
    """For each of these signatures, so many disguises, with only the parts that finding reads."""
    disguise = Disguise([each.pieces for each in real], seed)

    def of(number, each):
        track = each.descriptors(0, each.count) * disguise.signs(TERMS)
        track = pack([encode_chunk(track[n : n + CHUNK]) for n in range(0, each.count, CHUNK)])
        head, _, *rest = (unpack(each.parts["outline"], n) for n in range(4))
        ends, kept = each.ends.copy(), {name: each.parts[name] for name in ("motion", "card")}
        for table in disguise.tables(number, copies):
            ends["descriptor"] = each.ends["descriptor"] * disguise.signs(TERMS)
            outline = pack([head, table.tobytes(), *rest, b"", b"", ends.tobytes()])
            yield {"outline": outline, "track": track, **kept}

    return [of(number, each) for number, each in enumerate(real)]


def pad_library(store, real, hours):
    """Add this many hours, or a little less."""
    signatures = [Signatures(parts) for _, parts in References(store).signatures(real)]
    copies = int(hours * 3600 / sum(reference.duration_s for reference in real))
    for reference, own in zip(real, disguises(signatures, copies, round(hours)), strict=True):
        with store.redis.pipeline(transaction=False) as pipeline:
            for parts in own:
                copy = msgspec.structs.replace(reference, id=token())
                pipeline.hset(signatures_key(copy), mapping=split(parts))
                pipeline.hset(PREFIX + "references", copy.id, msgspec.json.encode(copy))
                pipeline.hset(PREFIX + "versions", copy.id, copy.version)
            pipeline.execute()
    store.redis.hset(META, "library", token())


def pad_history(store, feeds, source):
    """Add a week of so many feeds, after the real segments that the `source` store holds."""
    history, reels = HistoryStore(store), load_history(HistoryStore(source))
    real = [s for reel in reels for s in reel.segments if s.end_s - s.start_s > 29]
    tables = [segment.pieces.copy() for segment in real]
    for table in tables:
        table["flags"] &= 255 - REPEATED  # all new, which is the most work
    disguise, tracks = Disguise(tables, seed=feeds), []
    for segment in real:
        samples = segment.samples()
        samples = Samples(samples.times, samples.descriptors * disguise.signs(TERMS))
        span = segment.start_s, segment.end_s
        tracks.append(
            Segment.build("", "", Epochs(0), span, samples, segment.pieces, None).parts["track"]
        )
    epoch_s = round(time.time() - WEEK_S - 3600)
    for step, start_s in enumerate(range(0, WEEK_S, SEGMENT_S)):
        number, segments = step % len(real), {}
        for feed, table in enumerate(disguise.tables(number, feeds)):
            head = [f"pad{feed}", f"pad{feed}", epoch_s, start_s, start_s + SEGMENT_S, None]
            outline = pack([json.dumps(head).encode(), table.tobytes()])
            segments[segment_key(head[1], start_s)] = {"outline": outline, "track": tracks[number]}
        history.add(segments)
