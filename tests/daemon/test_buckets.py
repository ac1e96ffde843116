"""Proof on an object store."""

import json
import os
import random
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from rerunwatch.daemon.config.buckets import s3_options
from rerunwatch.daemon.config.settings import Settings, load_settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.proof import bucket, sender
from rerunwatch.daemon.proof.folder import make_folder
from rerunwatch.daemon.proof.kept import KeptProof
from tests.daemon.product import Product
from tests.daemon.senders import channel
from tests.daemon.servers import wait_for

KEYS = {"s3_access_key": "made-up-key", "s3_secret_key": "made-up-secret"}


@contextmanager
def dead_store(*, hangs):
    """The settings of one that refuses connections, or takes them and says nothing."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if hangs:
            port.listen()
        yield KEYS | {"s3_endpoint": f"http://127.0.0.1:{port.getsockname()[1]}"}


def kept(data_dir, **settings):
    return KeptProof(load_settings(data_dir=data_dir, proof_dir="s3://bucket/a b/", **settings))


def put(folder, id, data, **options):
    make_folder(folder.folder)
    (draft := folder.draft()).write_bytes(data)
    folder.put(draft, id, **options)


def send(proof):
    sender.ProofSender(proof).send(is_last=True)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"proof_dir": "gs://bucket"}, "like s3://bucket/prefix"),
        ({"proof_dir": "s3://key:made-up-secret@bucket"}, "with no keys in it"),
        ({"s3_endpoint": "http://key:made-up-secret@127.0.0.1:1"}, "with no keys in it"),
        ({"s3_endpoint": "127.0.0.1:1"}, "not like https://host:port"),
        ({"s3_endpoint": "http://127.0.0.1:99999"}, "not like https://host:port"),
        ({"s3_endpoint": "http://127.0.0.1:port"}, "not like https://host:port"),
        ({"s3_endpoint": "http://<127.0.0.1>:1"}, "not like https://host:port"),
        ({"s3_region": "EU (Paris)"}, "s3_region"),
        ({"s3_access_key": "made-up\nkey"}, "s3_access_key"),
        ({"proof_dir": "s3://bucket/../proof"}, "like s3://bucket/prefix"),
        ({"s3_access_key": None}, "must be given together"),
    ],
)
def test_a_wrong_setting_is_named_and_no_key_is_quoted(settings, cause, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    usual = KEYS | {"proof_dir": "S3://bucket", "s3_endpoint": "http://127.0.0.1:1"}
    with pytest.raises(UserError, match=cause) as caught:
        KeptProof(load_settings(**usual | settings))
    assert "made-up" not in str(caught.value)


def test_a_variable_that_ends_with_a_line_break_is_read_without_it(monkeypatch):
    """As `echo` leaves it in a Kubernetes secret."""
    given = {"access_key_id": "key", "secret_access_key": "secret", "region": "eu-west-3"}
    given["endpoint"] = "https://[::1]:1/s3"
    monkeypatch.delenv("AWS_ENDPOINT_URL", raising=False)
    for name, value in given.items():
        monkeypatch.setenv(f"AWS_{name.upper()}", f"{value}\n")
    assert s3_options(Settings()) == {f"aws_{name}": value for name, value in given.items()}


def test_the_setting_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore", None)
    with pytest.raises(UserError, match=r"rerunwatch\[s3\]"):
        kept(tmp_path, **KEYS, s3_endpoint="http://127.0.0.1:1")


def test_proof_waits_for_a_store_that_is_away(tmp_path, caplog):
    with dead_store(hangs=False) as settings:
        put((proof := kept(tmp_path, **settings)).clips, "a", b"first")
        put(proof.clips, "a", b" second", append=True)
        send(proof)
        assert "The proof waits in" in caplog.text and "does not answer" in caplog.text
        assert proof.clips.read("a") == b"first second"
        with pytest.raises(bucket.BucketError):  # it may have some, so "none" would be a guess
            proof.read("b")


def test_what_is_added_to_a_clip_is_added_once_though_an_answer_is_lost(tmp_path, monkeypatch):
    def put_without_answer(key, source):
        objects[key] = source.read()
        if is_lost:
            raise bucket.BucketError("does not answer")

    objects, pieces = {}, [random.Random(n).randbytes(188 * 5) for n in range(4)]
    proof = kept(tmp_path, **KEYS, s3_endpoint="http://127.0.0.1:1")
    monkeypatch.setattr(proof.bucket, "put", put_without_answer)
    monkeypatch.setattr(proof.bucket, "copy", lambda key, to: to.write(objects.get(key, b"")))
    monkeypatch.setattr(proof.bucket, "files", lambda _: [])
    for number, is_lost in enumerate((False, True, True, False)):  # noqa: B007
        put(proof.clips, "a", pieces[number], append=number > 0)
        send(proof)
        assert proof.clips.read("a") == b"".join(pieces[: number + 1])
    assert [*objects.values()] == [b"".join(pieces)]
    assert not [*proof.clips.folder.iterdir()]


@pytest.mark.slow
def test_a_store_that_hangs_holds_up_only_the_requests_that_need_it(product, udp):
    with dead_store(hangs=True) as settings, ThreadPoolExecutor(4) as threads:
        product.settings |= settings | {"proof_dir": "s3://bucket/proof"}
        daemon = product.watch(f"one={udp.url}")
        asked = [threads.submit(daemon.get, "/api/airing/picture?id=a") for _ in range(4)]
        time.sleep(0.5)
        assert daemon.get("/api/airings")[0] == 200
        assert not any(each.done() for each in asked)
        daemon.kill()


@pytest.mark.slow
def test_hosts_share_extend_and_trim_a_bucket(s3_server, tmp_path, caplog):
    one, other = (kept(tmp_path / name, **s3_server.settings, clips_mb=15) for name in "12")
    large = os.urandom(12_000_000)  # which goes in parts
    put(one.clips, "a", large)
    assert not other.clips.has("a") and not other.clips.file("a", tmp_path)
    send(one)
    put(other.clips, "a", b"more", append=True)
    assert not list(other.clips.unsent(even_growing=False))
    send(other)
    assert one.clips.file("a", tmp_path).read_bytes() == large + b"more"
    assert not [*one.clips.folder.iterdir(), *other.clips.folder.iterdir()]

    with (tmp_path / "1/unsent-proof/lock").open("rb") as empty:
        one.bucket.put("clips/holiday.ts", empty)
    time.sleep(1.1)  # the store's times are whole seconds
    put(one.clips, "b", large)
    send(one)
    assert [other.clips.has(id) for id in "ab"] == [False, True]
    send(kept(tmp_path / "3", **s3_server.settings, clips_days=1e-9))
    assert [name for _, name, _ in one.bucket.files("clips")] == ["holiday.ts"]
    assert not caplog.text

    put(
        (wrong := kept(tmp_path / "4", **s3_server.settings | {"s3_secret_key": "x"})).clips,
        "c",
        b"c",
    )
    send(wrong)
    assert "SignatureDoesNotMatch" in caplog.text and "made-up" not in caplog.text


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_a_store_that_hangs_delays_no_alert_and_another_host_shows_the_proof_later(
    product, s3_server, subscriber, http, tmp_path
):
    product.settings |= {"proof_dir": "s3://bucket/proof", "clips": "true", "log_level": "debug"}
    with dead_store(hangs=True) as settings:
        product.settings |= settings
        first = product.watch(f"one={http.url}")
        wait_for(http.has_listener)
        http.play(channel((1, 3), "cola", (2, 8)))
        wait_for(lambda: subscriber.on("one/airing", type="end"))
        assert time.time() < http.began + 19  # sooner than one request gives up
        wait_for(lambda: list(tmp_path.glob("data/unsent-proof/pictures/*.json")))
        wait_for(lambda: "The proof waits" in first.log)
        first.stop()
    product.settings |= s3_server.settings
    second = product.watch(f"one={http.url}")
    wait_for(lambda: not list(tmp_path.glob("data/unsent-proof/[pc]*/*")))
    second.stop()
    assert "made-up" not in first.log + second.log

    [id] = (airing["id"] for airing in product.json("airings"))
    (tmp_path / "other").mkdir()
    own = {"data_dir": tmp_path / "other/data", "name": "other"}
    with Product(tmp_path / "other", **product.settings | own) as other:
        files = other.run("evidence", id, "--out", tmp_path / "out").stdout
        assert ".pdf" in files and ".mp4" in files
        assert KeptProof(load_settings(**other.settings)).snapshots.between(
            "one", http.began - 60, time.time()
        )
        page = other.watch(f"two={http.url}")
        shown = json.loads(page.get(f"/api/airing?id={id}")[1])
        assert len(shown["proof"]) == 3 and shown["clip"]
        for path in "clip", "video":
            answer = httpx.get(
                f"{page.address}/api/airing/{path}?id={id}", timeout=60, trust_env=False
            )
            assert len(answer.raise_for_status().content) > 10_000
        s3_server.kill()
        assert page.get(f"/api/airing?id={id}")[0] == 503
