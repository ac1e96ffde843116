"""Whatever the store can hold survives `export` and `import`, on seeded random stores."""

import gzip
import random
from datetime import timedelta

import msgspec
import numpy as np
import pytest
from msgspec import inspect
from msgspec.structs import replace
from PIL import Image

from rerunwatch.core.pictures.images import to_webp
from rerunwatch.core.synthetic import encode, footage
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.history.reruns import undated_epoch
from rerunwatch.daemon.library import indexing
from rerunwatch.daemon.records import AiringRecord, BlindSpell, Checkpoint, RerunRecord, StoredRerun
from rerunwatch.daemon.store.airings import write_moves
from rerunwatch.daemon.store.coverage import (
    Coverage,
    LibraryChange,
    write_checkpoint,
    write_coverage,
    write_scan,
)
from rerunwatch.daemon.store.history import HistoryStore, write_rerun
from rerunwatch.daemon.store.libraries import whole_library, write_library
from rerunwatch.daemon.store.references import References, signatures_key
from rerunwatch.daemon.text import MAX_NAME_LENGTH, clean_text
from rerunwatch.daemon.times.moments import now, utc
from tests.daemon.logs import write_airing
from tests.daemon.test_store import airing
from tests.daemon.test_upgrade import COMMANDS

LETTERS = "ab Z09é中😀*?[]:/\\\"'=%{}\n\x1b\u2028\udcff"
# This century, clocks that were never set, and a playlist's nonsense.
EPOCHS = -6.1e10, -3600.0, 0.0, 1.7e9, 1.7e9, 1.7e9, 2.4e11
THUMBNAIL = to_webp(np.zeros((36, 64, 3), np.uint8), 40)
# What belongs to running daemons, and pictures of history and recordings, which soon expire.
LEFT_OUT = (
    *(b"meta", b"brokers", b"holders", b"mark:", b"outbox:", b"lease:", b"lock:", b"unsearched"),
    *(b"segment:", b"history:bytes", b"edges", b"scanned:", b"references:changes"),
    b"history:repeats",  # worked out from the reruns and their ids, which are compared
)


def held(store):
    client = store.redis
    read = {
        b"hash": client.hgetall,
        b"zset": lambda key: client.zrange(key, 0, -1, withscores=True),
        b"set": client.smembers,
        b"string": client.get,
        b"stream": lambda key: sorted(f[b"rerun"] for _, f in client.xrange(key) if b"rerun" in f),
    }
    return {
        key: read[client.type(key)](key)
        for key in client.scan_iter()
        if not key.removeprefix(b"rerunwatch:").startswith(LEFT_OUT)
    }


@pytest.fixture(scope="module")
def oddities(tmp_path_factory, prepared_spots):
    """References of each shape: the shortest, one of few pictures, one of many cuts, a slide."""
    folder = tmp_path_factory.mktemp("oddities")
    encode(footage(1, 1, fps=60), folder / "short.ts", fps=60)
    encode(footage(2, 12, fps=1), folder / "slow.mp4", "h264", fps=1)
    encode(footage(3, 8, (64, 36), shot_s=0.2), folder / "cuts.ts")
    Image.fromarray(next(footage(4, 1))).save(folder / "slide.png")
    requests = [indexing.Request(path, "", length_s=40.0) for path in sorted(folder.iterdir())]
    return prepared_spots + [indexing.prepare(each, None, lambda *_: None) for each in requests]


class Dice(random.Random):
    def text(self):
        length = self.choice([1, 5, 5, 400])
        return clean_text("".join(self.choices(LETTERS, k=length))) or "x"

    def name(self):
        return self.text()[:MAX_NAME_LENGTH].strip()

    def moment(self):
        return utc(self.choice(EPOCHS) + self.uniform(0, 600))

    def value(self, kind):
        """By its type, so that a field that is added later is tried too."""
        match kind:
            case inspect.StructType() | inspect.DataclassType():
                return kind.cls(**{field.name: self.value(field.type) for field in kind.fields})
            case inspect.UnionType():
                return self.value(self.choice(kind.types))
            case inspect.LiteralType():
                return self.choice(kind.values)
            case inspect.VarTupleType():
                return tuple(self.value(kind.item_type) for _ in range(self.randrange(3)))
            case inspect.TupleType():
                return tuple(map(self.value, kind.item_types))
        return {
            inspect.StrType: self.name,
            inspect.DateTimeType: self.moment,
            inspect.FloatType: lambda: self.choice([0.0, -0.04, 1e-9, 4e8, self.uniform(0, 30)]),
            inspect.IntType: lambda: self.randint(1, 3),
            inspect.BoolType: lambda: self.random() < 0.5,
            inspect.NoneType: lambda: None,
        }[type(kind)]()

    def record(self, cls, **fields):
        return replace(self.value(inspect.type_info(cls)), **fields)

    def airing(self, feed, ids):
        start = self.choice([None, self.moment(), self.moment()])
        first_s, last_s = self.choice([(0.0, 30.0), (0.0, 12.0), (9.0, 30.0)])
        return self.record(
            AiringRecord,
            id=self.randbytes(10).hex(),
            feed=feed,
            reference=self.choice(ids),
            start=start,
            end=start and start + timedelta(seconds=last_s - first_s),
            start_s=(start_s := self.choice([0.0, 4e8, self.uniform(0, 600)])),
            end_s=start_s + last_s - first_s,
            reference_start_s=first_s,
            reference_end_s=last_s,
            reference_duration_s=self.choice([None, 30.0]),
            coverage=(last_s - first_s) / 30,
            speed=self.uniform(0.9, 1.1),
        )

    def rerun(self, feed):
        epochs = [round(self.choice([undated_epoch(), -4.2e12, 1.7e9]), 3) for _ in range(2)]
        rerun = self.record(RerunRecord, id=self.randbytes(10).hex(), feed=feed, end_s=9.0)
        return StoredRerun(rerun, *epochs, (True, False))


def fill_library(dice, references, ids, prepared):
    for _ in range(25):
        id, made = dice.choice(ids), dice.choice(prepared)
        match dice.choice(["put"] * 8 + ["absent", "absent", "remove", "expire"]):
            case "put":
                described = {"title": dice.text(), "tags": (dice.text(),), "added": dice.moment()}
                place = {"file": dice.text(), "folder": dice.choice([None, "/spots"])}
                references.put(replace(made.reference, id=id, **described, **place), made.parts)
            case "absent" if current := references.get(id):
                references.set_absent([current])
            case "remove":
                references.remove([id])
            case "expire":
                references.expire(dice.moment())


def fill_log(dice, store, feed, ids):
    for _ in range(dice.randrange(30)):
        write_airing(store.redis, found := dice.airing(feed, ids))
        if dice.random() < 0.2:  # format 1 logged some twice
            write_airing(store.redis, replace(found, id=found.id + "b"))
            write_moves(store.redis, {found.id + "c": found.id})
    for _ in range(dice.randrange(4)):
        start = dice.moment()
        write_scan(store.redis, feed, [(start, start + timedelta(seconds=50))], dice.sample(ids, 2))
        write_rerun(store.redis, rerun := dice.rerun(feed), dice.choice([None, THUMBNAIL]))
        HistoryStore(store).remember_items({dice.name(): rerun.showing})
    if dice.random() < 0.8:
        first, last = sorted(min(dice.moment(), now()) for _ in range(2))
        for _ in range(dice.randrange(5)):
            start, end = sorted([dice.moment(), dice.moment()])
            write_coverage(store.redis, dice.record(BlindSpell, feed=feed, start=start, end=end))
        for since in sorted({first, dice.moment()}):
            write_library(store.redis, library := whole_library(dice.sample(ids, 2)))
            write_coverage(store.redis, LibraryChange(feed, since, library.name))
        Coverage(store).looked_back(ids[:1], {feed: [(1.7e9, 1.7e9 + 300)]})
        left = {
            "blind": dice.record(BlindSpell, feed=feed, start=last, end=None),
            "on_air": (dice.airing(feed, ids),),
            "rerun": dice.rerun(feed),
        }
        times = {"first_watched": first, "watched_until": last}
        write_checkpoint(store.redis, dice.record(Checkpoint, feed=feed, **times, **left))


def assert_survives(commands, store, backup):
    before = held(store)
    commands.run("export", backup)
    assert "nothing new" in commands.run("import", backup).stdout
    assert held(store) == before
    store.redis.flushdb()
    for _ in range(2):
        commands.run("import", backup)
        assert held(store) == before


@pytest.mark.parametrize("seed", range(12))
def test_a_random_store_survives(commands, store, oddities, tmp_path, seed):
    dice = Dice(seed)
    ids = list(dict.fromkeys([dice.name() for _ in range(3)] + ["a", "A"]))
    fill_library(dice, References(store), ids, oddities)
    for feed in dict.fromkeys(dice.name() for _ in range(3)):
        fill_log(dice, store, feed, ids)
    assert_survives(commands, store, tmp_path / "backup")


def test_a_store_that_was_used_survives(commands, store, spots, tmp_path):
    store.redis.flushdb()
    for command in COMMANDS:
        store.redis.execute_command(*command)
    commands.run("name", "4213470a", "trailer")
    commands.run("add", spots / "sale.mp4", "--id", "bank")
    commands.run("scan", spots / "cola.mp4", "--store", "--feed", "one", "--start", "2001-07-20")
    asked = [["list", "--all"], ["airings"], ["blind-spells"], ["reruns"], ["repeats"]]
    before = [commands.json(*question) for question in asked]
    keys = held(store).keys()
    commands.run("export", tmp_path / "backup")
    store.redis.flushdb()
    commands.run("import", tmp_path / "backup")
    assert [commands.json(*question) for question in asked] == before
    assert held(store).keys() == keys


def test_a_log_that_shrinks_as_far_as_any_can_survives(commands, store, tmp_path):
    for number in range(10):
        record = airing(number, 1.7e9 + 60 * number, title="a" * 3_000_000)
        decoded = msgspec.json.decode(msgspec.json.encode(record), type=AiringRecord)
        write_airing(store.redis, decoded)
    assert_survives(commands, store, backup := tmp_path / "backup")
    assert len(gzip.decompress(backup.read_bytes())) > 210 * backup.stat().st_size


def test_what_could_not_be_restored_is_not_exported(commands, store, prepared_spots, tmp_path):
    cola = References(store).put(prepared_spots[0].reference, prepared_spots[0].parts)
    commands.run("export", backup := tmp_path / "backup")
    earlier = backup.read_bytes()
    store.redis.hset(signatures_key(cola), "0", "junk")
    with pytest.raises(UserError, match="'cola' in the store is damaged"):
        commands.run("export", backup)
    assert backup.read_bytes() == earlier
