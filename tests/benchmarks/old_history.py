"""An archive of generated hours, with the statistics of real ones (see padding.py).

All of it is new footage, which is the most work. Each segment is a real one in disguise, with as
many sketches. To save disk, its track has a picture a second and it has no sound to compare.
"""

import json
import time
import zlib

import msgspec
import numpy as np
import pyarrow as pa

from rerunwatch.core.archive.indexing import ROW, filed
from rerunwatch.core.archive.places import PER_S, place_of
from rerunwatch.core.archive.sketches import PictureSketcher, onset_patches, sketch
from rerunwatch.core.formats.packing import pack
from rerunwatch.core.history.epochs import Epochs
from rerunwatch.core.history.segments import PATCH, REPEATED, SEARCHABLE, Segment
from rerunwatch.core.pictures.descriptors import TERMS
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.references.signatures import quantise_features
from rerunwatch.core.sound.levels import STEP_S, frames_of
from rerunwatch.daemon.archive.blocks import SCHEMAS, BlockName
from rerunwatch.daemon.archive.database import Database
from rerunwatch.daemon.archive.entries import SEQUENCE_BITS
from rerunwatch.daemon.archive.writing import BLOCK_SKETCHES
from rerunwatch.daemon.store.history import segment_key
from tests.benchmarks.padding import SEGMENT_S, Disguise

STORE = "generated"  # the identity of the store that it continues
FEEDS = 100
_STEPS = 150  # that are written at a time
_BEFORE_S = 30 * 86400


class Footage:
    def __init__(self, history, seed):
        real = [(r, s) for r in history for s in r.segments if s.end_s - s.start_s > 29]
        real = [(reel, segment) for reel, segment in real if len(segment.pieces)]
        pieces = [segment.pieces.copy() for _, segment in real]
        for table in pieces:
            table["flags"] &= 255 - REPEATED
        onsets = [_onsets(*each) for each in real]
        self.count, self._pictures = len(real), Disguise(pieces, seed)
        self._onsets = onsets
        self._sound = Disguise(onsets, seed) if any(map(len, onsets)) else None
        self._taken = [*map(_taken, pieces)]
        self._parts = [self._thinned(segment) for _, segment in real]

    def _thinned(self, segment):
        seen = segment.samples()
        seen = seen[np.unique(seen.times.astype(int), return_index=True)[1]]
        seen = Samples(seen.times, seen.descriptors * self._pictures.signs(TERMS), seen.lone)
        built = Segment.build("", "", Epochs(0), segment.span, seen, segment.pieces, None)
        return msgspec.msgpack.encode({"track": built.parts["track"]})

    def step(self, step, epoch_s):
        """Half a minute of each feed: the rows of its segments, and of its sketches."""
        number, start_s = step % self.count, step * SEGMENT_S
        tables, segments = self._pictures.tables(number, FEEDS), []
        for feed, table in enumerate(tables):
            name, dates = f"old{feed}", [epoch_s + start_s, epoch_s + start_s + SEGMENT_S]
            head = json.dumps([name, name, epoch_s, start_s, start_s + SEGMENT_S, None])
            outline = zlib.compress(pack([head.encode(), table.tobytes()]), 0)
            row = segment_key(name, start_s), name, False, *dates, dates, outline
            segments.append((_ZEROS[feed] + start_s * PER_S, *row, self._parts[number]))
        kinds = [tables[:, self._taken[number]]]
        if len(self._onsets[number]):
            kinds.append(self._sound.tables(number, FEEDS))
        return segments, np.concatenate([_rows(each, start_s) for each in kinds], axis=1)


_ZEROS = [int(place_of(f"old{feed}", 0)) for feed in range(FEEDS)]


def _taken(pieces):
    rows = (pieces["flags"] & SEARCHABLE).nonzero()[0]
    taken = PictureSketcher().push(pieces["start_s"][rows].tolist(), pieces["features"][rows])
    return np.isin(pieces["start_s"], taken["time"]).nonzero()[0]


def _onsets(reel, segment):
    found = [each for each in onset_patches(reel, frames_of(segment.span)) if len(each[0])]
    rows = [(s[0] * STEP_S - segment.start_s, 0, 0, quantise_features(v)[0]) for s, v in found]
    return np.array(rows, PATCH)


def _rows(tables, start_s):
    rows, flat = np.empty(tables.shape, ROW), tables.ravel()
    bits = sketch(0, flat["features"].astype(np.float32))["bits"]
    rows["bits"] = bits.reshape(rows["bits"].shape)
    offsets = np.rint((start_s + tables["start_s"].astype(float)) * PER_S).astype(np.int64)
    rows["place"] = np.array(_ZEROS)[:, None] + offsets
    return rows


def generate(folder, history, hours):
    """Blocks as the product would have left them. Returns the number of sketches."""
    footage, database = Footage(history, hours), Database(str(folder), None)
    epoch_s, steps = round(time.time() - _BEFORE_S), range(round(hours * 3600 / SEGMENT_S / FEEDS))
    blocks, unfiled = [], []
    database.tables()
    for first in steps[::_STEPS]:
        made = (footage.step(step, epoch_s) for step in steps[first:][:_STEPS])
        segments, rows = zip(*made, strict=True)
        number = (epoch_s + first * SEGMENT_S) * 1000 << SEQUENCE_BITS
        if not blocks or len(blocks[-1].sketches) >= BLOCK_SKETCHES:
            blocks.append(database.block(BlockName(number, STORE)))
            blocks[-1].create()
        columns = map(list, zip(*(row for step in segments for row in step), strict=True))
        table = pa.table(
            [number + np.arange(len(segments) * FEEDS), *columns], schema=SCHEMAS["segments"]
        )
        blocks[-1].table("segments").add(table)
        unfiled += [filed(each.ravel()) for each in rows]
        if sum(map(len, unfiled)) > BLOCK_SKETCHES / 4 or first + _STEPS >= len(steps):
            blocks[-1].sketches.add(np.concatenate(unfiled), number + len(table), lambda: None)
            unfiled = []
    for block in blocks:
        block.tidy()
    return sum(len(block.sketches) for block in blocks)
