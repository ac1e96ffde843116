"""Versions, absent files and slides: what the library keeps, and what it says."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import chain, islice

import pytest
from msgspec.structs import replace
from numpy import asarray
from PIL import Image

from rerunwatch.core import masters
from rerunwatch.core.synthetic import encode, footage
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.library import editing, indexing
from rerunwatch.daemon.library.catalogue import load_catalogue
from rerunwatch.daemon.store.references import MAX_REPLACED, References
from rerunwatch.daemon.times.moments import now
from tests.core.test_references import slate
from tests.daemon.senders import channel, pictures
from tests.daemon.servers import wait_for
from tests.daemon.test_store import reference


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "recording.ts"
    path.write_bytes(channel((1, 2), "cola", (2, 2), "bank", (3, 2)))
    return path


def seen(commands, recording):
    found = commands.json("scan", recording)
    assert all(a["complete"] and not a["alternatives"] for a in found)
    return [(a["reference"], a["version"], round(a["start_s"])) for a in found]


def kept(commands):
    return [(r["id"], r["version"], bool(r["replaced"])) for r in commands.json("list", "--all")]


def signature_keys(store):
    return sorted(key.decode().split(":", 2)[2] for key in store.redis.keys("*signatures*"))


def test_versions_are_never_used_twice_and_only_the_last_are_kept(store):
    references, count = References(store), MAX_REPLACED + 3
    with ThreadPoolExecutor(4) as pool:
        put = pool.map(
            lambda n: references.put(reference(sha256=str(n)), {"p": b"x"}), range(count)
        )
        assert sorted(stored.version for stored in put) == list(range(1, count + 1))
    assert [each.version for each in references.replaced()] == list(range(3, count))
    assert signature_keys(store) == sorted(f"{n}:spot" for n in range(3, count + 1))
    with pytest.raises(UserError, match="no reference is called 'other'"):
        editing.remove(store, ["spot", "other"])
    assert references.get("spot")
    assert editing.remove(store, ["spot"]) == ["spot"]
    assert signature_keys(store) == references.every_version() == []
    assert references.put(reference(), {"p": b"x"}).version == count + 1


def test_a_replaced_version_is_recognised_until_it_is_removed(commands, spots, recording):
    commands.run("add", spots / "cola.mp4", "--id", "spot")
    commands.run("add", spots / "bank.mp4", "--id", "spot", "--title", "New")
    assert seen(commands, recording) == [("spot", 1, 2), ("spot", 2, 12)]
    assert [r["version"] for r in commands.json("list")] == [2]
    assert "shown by --all: 1" in commands.run("list").stderr
    assert kept(commands) == [("spot", 1, True), ("spot", 2, False)]
    assert {r["title"] for r in commands.json("list", "--all")} == {"New"}
    assert [r["reference"] for r in commands.json("search", recording)] == ["spot"]
    with pytest.raises(UserError, match="no replaced version 2"):
        commands.run("remove", "spot", "--version", 2)
    assert commands.run("remove", "spot", "--replaced").stdout == "removed spot: version 1\n"
    assert seen(commands, recording) == [("spot", 2, 12)]


def test_only_what_aired_after_the_replacement_is_outdated(commands, spots, recording):
    commands.run("add", spots / "cola.mp4", "--id", "spot")
    commands.run("add", spots / "bank.mp4", "--id", "spot")
    for start, outdated in ((now() - timedelta(hours=1), False), (now(), True)):
        found = commands.json("scan", recording, "--start", start.isoformat())
        assert [(a["version"], a["outdated"]) for a in found] == [(1, outdated), (2, False)]


@pytest.mark.parametrize(
    ("size", "crf", "frames"),
    [((320, 180), "18", 200), ((160, 90), "34", 200), ((320, 180), "23", 195)],
)
def test_a_copy_that_cannot_be_told_from_the_old_one_is_the_current_one(
    commands, spots, recording, tmp_path, size, crf, frames
):
    smaller = (asarray(Image.fromarray(each).resize(size)) for each in pictures("cola"))
    encode(islice(smaller, frames), tmp_path / "again.mp4", "h264", options={"crf": crf})
    commands.run("add", spots / "cola.mp4")
    commands.run("add", tmp_path / "again.mp4", "--id", "cola")
    assert seen(commands, recording) == [("cola", 2, 2)]


def test_a_file_that_was_added_under_the_wrong_id_is_found_under_its_own(
    commands, spots, recording
):
    commands.run("add", spots / "bank.mp4", "--id", "cola")
    commands.run("add", spots / "cola.mp4", "--id", "cola")
    commands.run("add", spots / "bank.mp4")
    assert seen(commands, recording) == [("cola", 2, 2), ("bank", 1, 12)]


def test_the_same_file_never_counts_as_outdated_copy(commands, spots):
    for name in ("cola", "bank", "cola"):
        commands.run("add", spots / f"{name}.mp4", "--id", "spot")
    assert kept(commands) == [("spot", 2, True), ("spot", 3, False)]
    commands.run("add", spots / "cola.mp4", "--id", "spot", "--out", 6)
    assert kept(commands) == [("spot", 2, True), ("spot", 4, False)]


def test_a_part_is_taken_from_a_file_that_is_too_long_as_a_whole(recording, monkeypatch):
    monkeypatch.setattr(indexing, "MAX_REFERENCE_S", 4)
    monkeypatch.setattr(masters, "_PAST_OUT_S", 2)
    with pytest.raises(UserError, match="choose a part with --in and --out"):
        indexing.prepare(indexing.Request(recording, "whole"), None, lambda *_: None)
    part, read_s = indexing.Request(recording, "part", in_s=2, out_s=5), []
    made = indexing.prepare(part, None, lambda done_s, _: read_s.append(done_s))
    assert made.reference.duration_s == 3
    assert max(read_s) < 9  # the rest is not decoded


def test_old_versions_expire_and_a_long_absent_file_keeps_its_title(commands, store, spots):
    references = References(store)
    for name in ("cola", "bank"):
        commands.run("add", spots / f"{name}.mp4", "--id", "spot")
    commands.run("add", spots / "sale.mp4", "--title", "Sale", "--tag", "winter")
    references.set_absent([references.get("sale")])
    assert references.expire(now() - timedelta(hours=1)) == []
    assert signature_keys(store) == ["1:sale", "1:spot", "2:spot"]
    assert [each.version for each in references.expire(now() + timedelta(seconds=1))] == [1]
    assert signature_keys(store) == ["2:spot"]
    [back] = commands.json("add", spots / "sale.mp4")
    assert (back["title"], back["tags"], back["absent"]) == ("Sale", ["winter"], None)
    assert signature_keys(store) == ["2:sale", "2:spot"]


def test_a_file_that_was_away_comes_back_as_it_was(product, commands, spots, udp, tmp_path):
    def followed():
        return [r for r in commands.json("list") if r["folder"]]

    (folder := tmp_path / "folder").mkdir()
    shutil.copy(spots / "cola.mp4", file := folder / "spot.mp4")
    daemon = product.watch(udp.url, "--references", folder)
    wait_for(followed)
    commands.run("edit", "spot", "--title", "Fizz", "--tag", "advertiser=Fizz")
    before = followed()
    file.rename(tmp_path / "away")
    wait_for(lambda: daemon.metric("index_references") == 3 and not followed())
    assert "absent since" in commands.run("list", "--all").stdout
    (tmp_path / "away").rename(file)
    assert wait_for(followed) == before
    wait_for(lambda: daemon.metric("index_references") == 4)

    file.unlink()  # and a new version comes later
    wait_for(lambda: not followed())
    shutil.copy(spots / "bank.mp4", file)
    [new] = wait_for(followed)
    assert (new["version"], new["title"], new["tags"]) == (2, "Fizz", ["advertiser=Fizz"])
    assert kept(commands)[-2:] == [("spot", 1, True), ("spot", 2, False)]


def test_a_daemon_lets_replaced_versions_expire(product, store, prepared_spots, udp):
    cola, bank, _ = prepared_spots
    for id, days in (("old", 3), ("recent", 1)):
        for made in (cola, bank):
            added = now() - timedelta(days=days)
            References(store).put(replace(made.reference, id=id, added=added), made.parts)
    product.settings["replaced_days"] = 2
    daemon = product.watch(udp.url)
    wait_for(lambda: "has expired" in daemon.log)
    assert [each.id for each in References(store).replaced()] == ["recent"]


def test_what_was_trimmed_is_said(product, commands, udp, tmp_path):
    (folder := tmp_path / "folder").mkdir()
    encode(chain(slate(5), pictures(("black", 1)), pictures(("cola", 10))), folder / "master.ts")
    said = "trimmed a slate and black from its start: the reference begins 6.00 s"
    daemon = product.watch(udp.url, "--references", folder)
    wait_for(lambda: f"master.ts: {said}" in daemon.log)
    [added] = commands.json("add", folder / "master.ts", "--id", "again")
    assert (added["duration_s"], added["notes"][0][: len(said)]) == (10, said)
    assert f"10.00 s\n  {said}" in commands.run("add", folder / "master.ts").stdout


def slide(path, seed=30):
    Image.fromarray(picture := next(footage(seed, 1))).save(path)
    return picture


def test_a_still_image_is_a_slide_of_the_length_given(commands, product, spots, tmp_path):
    picture = slide(file := tmp_path / "slide.png")
    assert "--length" in product.refusal("add", file)
    for arguments in ((spots / "cola.mp4", "--length", 5), (file, "--length", "nan")):
        with pytest.raises(UserError, match="--length"):
            commands.run("add", *arguments)
    [added] = commands.json("add", file, "--length", 5)
    assert added["duration_s"] == 5
    assert commands.json("add", file) == [added | {"outcome": "unchanged"}]
    encode(chain(footage(1, 3), [picture] * 125, footage(2, 3)), tmp_path / "feed.ts")
    assert seen(commands, tmp_path / "feed.ts") == [("slide", 1, 3)]


def test_a_folders_images_are_slides_only_with_a_length(commands, spots, tmp_path):
    (folder := tmp_path / "delivery").mkdir()
    shutil.copy(spots / "cola.mp4", folder)
    slide(folder / "cola.jpg")  # its poster
    slide(folder / "Slide.PNG")
    assert "Slide.PNG: passed over" in commands.run("add", folder).stderr
    assert [r["id"] for r in commands.json("list")] == ["cola"]
    added = commands.json("add", folder, "--length", 5)
    assert [(r["id"], r["outcome"], r["duration_s"]) for r in added] == [
        ("cola", "unchanged", 8),
        ("Slide", "added", 5),
    ]


@pytest.mark.slow
def test_a_watched_folder_follows_the_slides_that_have_a_length(product, commands, udp, tmp_path):
    def followed():
        return [
            (r["id"], r["version"], r["duration_s"]) for r in commands.json("list") if r["folder"]
        ]

    (folder := tmp_path / "folder").mkdir()
    slide(folder / "slide.png")
    daemon = product.watch(udp.url, "--references", folder)
    wait_for(lambda: "slide.png: passed over" in daemon.log)
    commands.run("add", folder / "slide.png", "--length", 5)
    assert wait_for(followed) == [("slide", 1, 5)]
    slide(folder / "slide.png", seed=31)
    wait_for(lambda: followed() == [("slide", 2, 5)])


def test_a_file_from_format_1_is_read_again_and_replaced_if_it_was_misread(
    commands, store, spots, prepared_spots
):
    cola, bank, sale = prepared_spots
    References(store).put(replace(cola.reference, notes=None), cola.parts)
    References(store).put(replace(bank.reference, notes=None), sale.parts)
    for name, outcome, version in (("cola", "updated", 1), ("bank", "updated", 2)):
        [again] = commands.json("add", spots / f"{name}.mp4")
        assert (again["outcome"], again["version"], again["notes"]) == (outcome, version, [])
    assert signature_keys(store) == ["1:cola", "2:bank"]


def test_a_reference_from_format_1_is_completed_and_a_daemon_notices(
    commands, store, spots, prepared_spots
):
    cola, references = prepared_spots[0], References(store)
    lacking = {name: part for name, part in cola.parts.items() if name != "thumbnails"}
    old = references.put(replace(cola.reference, notes=None), lacking | {"gone": bytes(50_000)})
    catalogue = load_catalogue(references)
    outcomes = [commands.json("add", spots / "cola.mp4")[0]["outcome"] for _ in range(2)]
    assert outcomes == ["updated", "unchanged"]
    [(new, parts)] = [change for changes in catalogue.changes() for change in changes]
    assert (new.version, new.added, dict(parts)) == (1, old.added, dict(cola.parts))


@pytest.mark.parametrize("command", ["add", "import", "export"])
def test_a_url_in_place_of_a_path_keeps_its_password(product, command):
    for url in ("https://user:SECRET@host.invalid/spot.mp4", "ftp://host.invalid/a?key=SECRET"):
        refusal = product.refusal(command, url)
        assert "host.invalid" in refusal
        assert "SECRET" not in refusal
