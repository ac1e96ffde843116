import base64
import gzip
import json
import random
import zlib

import numpy as np
import pytest
from msgspec.structs import replace

from rerunwatch.core.formats.packing import pack
from rerunwatch.core.pictures.images import to_webp
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.records import RerunRecord, StoredRerun
from rerunwatch.daemon.store.connection import META
from rerunwatch.daemon.store.coverage import write_scan
from rerunwatch.daemon.store.history import HistoryStore, write_rerun
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.times.moments import utc
from tests.daemon.logs import air, at, contents, stock, watch

DAYS = ("airings", "--by", "feed,day", "--since", "2024-03-01", "--until", "2024-03-09")


@pytest.fixture
def backup(commands, store, prepared_spots, tmp_path):
    references = References(store)
    stock(store, "gone")
    earlier = prepared_spots[1]
    references.put(replace(earlier.reference, id="cola"), earlier.parts)
    references.remove(["gone"])
    for prepared in prepared_spots:
        references.put(replace(prepared.reference, folder="/spots"), prepared.parts)
    watch(store, "one", "01 00:00", "04 00:00", blind=[("02 06:00", "02 12:00")])
    write_scan(store.redis, "tape", [(utc(at("02 00:00")), utc(at("02 06:00")))], ["gone"])
    air(store, "01 12:00", title="Télé =1")
    air(store, "02 03:00", "gone", feed="tape")
    air(store, "03 00:00", feed="file", dated=False)
    commands.run("export", tmp_path / "backup")
    return tmp_path / "backup"


def test_a_backup_restores_whole_and_twice_changes_nothing(commands, store, backup):
    before = contents(store)
    assert "nothing new" in commands.run("import", backup).stdout
    assert contents(store) == before
    store.redis.flushdb()
    said = commands.run("import", backup).stdout
    assert "references: 3, replaced versions: 1, airings: 3, blind spells: 1" in said
    assert contents(store) == before
    assert "nothing new" in commands.run("import", backup).stdout
    assert contents(store) == before


def test_reruns_are_restored_with_their_thumbnails(commands, store, tmp_path):
    history, picture = HistoryStore(store), to_webp(np.zeros((36, 64, 3), np.uint8), 40)
    undated = dict.fromkeys(("start", "end", "clock", "source_start", "source_end", "delay_s"))
    source = {"source_feed": "one", "source_start_s": 0, "source_end_s": 9}
    for start_s in (50, 70):
        times = {"start_s": start_s, "end_s": start_s + 9, "duration_s": 9}
        rerun = RerunRecord(id=str(start_s), feed="two", score=1, **undated, **source, **times)
        write_rerun(store.redis, StoredRerun(rerun, at("01 00:00"), 0, (True, False)), picture)
    history.remember_items({"item": ("two", 50, 59)})
    before = history.reruns(), history.items()
    commands.run("export", tmp_path / "backup")
    store.redis.flushdb()
    for outcome in ("reruns: 2", "nothing new"):
        assert outcome in commands.run("import", tmp_path / "backup").stdout
        assert (history.reruns(), history.items()) == before
        assert history.thumbnail(before[0][1].place) == picture


def test_a_backup_joins_a_log_that_was_begun_since(commands, store, backup):
    old = commands.json(*DAYS, "--feed", "one")
    store.redis.flushdb()
    watch(store, "one", "06 00:00", "09 00:00")
    commands.run("import", backup)
    merged = commands.json(*DAYS, "--feed", "one")
    assert merged[:5] == old[:5]
    assert [day["watched"] for day in merged] == [1, 0.75, 1, 0, 0, 1, 1, 1]


def test_a_backup_undoes_pruning_and_remembers_it(commands, store, backup, tmp_path):
    whole = commands.json(*DAYS)
    commands.run("prune", "--before", "2024-03-02 02:00")
    pruned = commands.json(*DAYS)
    commands.run("export", tmp_path / "pruned")
    store.redis.flushdb()
    commands.run("import", tmp_path / "pruned")
    assert commands.json(*DAYS) == pruned != whole
    commands.run("import", backup)
    assert commands.json(*DAYS) == whole


def test_a_full_redis_can_be_exported_and_pruned(commands, store, backup, tmp_path):
    whole = commands.json(*DAYS)
    store.redis.hset(META, "format", 1)
    store.redis.config_set("maxmemory", 1)
    commands.run("export", tmp_path / "full")
    commands.run("prune", "--before", "2024-04-01")
    assert commands.json("airings", "--since", "2024-01-01") == []
    store.redis.config_set("maxmemory", 0)
    commands.run("import", tmp_path / "full")
    assert commands.json(*DAYS) == whole


def test_a_library_moves_alone_and_replaces_nothing_unasked(commands, store, backup):
    commands.run("export", backup, "--library")
    store.redis.flushdb()
    stock(store, "bank", title="Ours")
    assert "--replace): bank" in commands.run("import", backup).stderr
    assert commands.json("airings") == []
    assert [(r["title"], r["folder"]) for r in commands.json("list")] == [
        (title, None) for title in ("Ours", "cola", "sale")
    ]
    commands.run("import", backup, "--replace")
    assert commands.json("list")[0]["title"] == "bank"


def test_export_overwrites_no_other_file(commands, tmp_path):
    (video := tmp_path / "spot.mp4").write_text("precious")
    with pytest.raises(UserError, match="not an earlier export"):
        commands.run("export", video)
    assert video.read_text() == "precious"


def damaged(whole):
    text = gzip.decompress(whole)
    lines, chance = text.splitlines(keepends=True), random.Random(1)
    yield from (b"", b"hello", text, whole[:-1], whole[: len(whole) // 2], whole + whole)
    for place in chance.sample(range(10, len(whole)), 20):
        yield whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :]
    edits = [
        (b'"format":2', b'"format":3'),
        (b'"2024-03-01T12:00:00Z"', b'"0001-01-01T00:00:00Z"'),
        (b'"2024-03-01T12:00:00Z"', b'"2024-03-01T12:00:00"'),
        (b'"feed":"tape"', b'"feed":"\\u001b[2J"'),
        (b'"feed":"tape"', b'"feed":""'),
        (b'"version":1', b'"version":' + b"9" * 30),
        (b'"type":"spell"', b'"type":"spell","x":' + b"[" * 100_000),
        (lines[-2], b""),
        (lines[-1], b""),
        (lines[-2], b" " * 500 * len(whole) + lines[-2]),  # it unpacks to too much
    ]
    for part in json.loads(lines[3])["parts"]:
        for blob in (b"", pack([b"junk"] * 4), pack([zlib.compress(bytes(2_000_000))] * 4)):
            entry = json.loads(lines[3])
            entry["parts"][part] = base64.b64encode(blob).decode()
            edits.append((lines[3], json.dumps(entry).encode() + b"\n"))
    for old, new in edits:
        assert old in text
        yield gzip.compress(text.replace(old, new), 6)


def test_a_damaged_archive_changes_nothing(commands, store, backup):
    store.redis.flushdb()
    for data in damaged(backup.read_bytes()):
        backup.write_bytes(data)
        with pytest.raises(UserError, match=r"backup: (is damaged|is not a file|has format 3)"):
            commands.run("import", backup)
        assert contents(store) == {}
