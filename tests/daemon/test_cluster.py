"""`scan` and `add` on a real Dask cluster."""

import pickle
import subprocess
import sys
import time
from importlib import metadata

import distributed
import pytest
from click.testing import CliRunner

from rerunwatch.daemon.cli.group import rerunwatch
from rerunwatch.daemon.cluster import client, pieces
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.proof.kept import KeptProof
from tests.daemon import clusters
from tests.daemon.product import Product
from tests.daemon.tapes import assert_right, cut

KINDS = "airings", "reruns", "breaks"


def local_cluster(**options):
    return distributed.LocalCluster(
        n_workers=1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        **options,
    )


@pytest.fixture(scope="module")
def dask():
    """Its worker is a daemonic process with two threads, which has loaded nothing."""
    with local_cluster(threads_per_worker=2) as cluster:
        yield cluster.scheduler_address


def refusal(*words):
    with pytest.raises(UserError) as caught:
        CliRunner().invoke(rerunwatch, list(map(str, words)), catch_exceptions=False)
    return str(caught.value)


@pytest.mark.parametrize("compared", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_cluster_gives_the_log_and_proof_of_one_core_and_is_sent_no_secret(
    dask, scan, commands, store, tape, tmp_path, monkeypatch, compared
):
    def log_of(*where):
        store.redis.flushall()
        monkeypatch.setenv("RERUNWATCH_PROOF_DIR", folder := str(tmp_path / where[0]))
        commands.run("add", "spot1.ts", *where * (where[0] == "--cluster"))
        scan("week", "--store", *where)
        log, proof = [commands.json(kind) for kind in KINDS], KeptProof(Settings(proof_dir=folder))
        ids = [airing["id"] for airing in log[0]]
        return log, [(proof.read(id), proof.clips.path(id).read_bytes()) for id in ids]

    def submit(self, *arguments, **options):
        sent.append(pickle.dumps((arguments, options)))
        return real(self, *arguments, **options)

    cut(tape, tmp_path / "week", [30, 79])
    (tmp_path / "spot1.ts").symlink_to(tape.with_name("spot1.ts"))
    monkeypatch.chdir(tmp_path)
    sent, real = [], distributed.Client.submit
    monkeypatch.setattr(distributed.Client, "submit", submit)
    monkeypatch.setattr("rerunwatch.core.sources.borders.SECTION_S", 50)
    monkeypatch.setenv("RERUNWATCH_CLIPS", "true")
    monkeypatch.setenv("RERUNWATCH_FEEDS", "http://user:hunter2@127.0.0.1/live.ts")
    for name in "MQTT_PASSWORD", "HTTP_PASSWORD", "S3_SECRET_KEY":
        monkeypatch.setenv(f"RERUNWATCH_{name}", "hunter2")
    (airings, reruns, _), proof = spread = log_of("--cluster", dask)
    assert_right(airings)
    assert len(reruns) == 1
    assert all(len(pictures.pairs) == 3 and clip for pictures, clip in proof)
    assert len(sent) == 3
    assert not any(b"hunter2" in piece for piece in sent)
    if compared:
        assert log_of("--jobs", 1) == spread


def test_a_worker_must_have_its_own_password(dask, commands, redis_server, tape):
    redis_server.client().execute_command("ACL SETUSER me on >hunter2 +@all ~*")
    url = redis_server.url.replace("//", "//me:hunter2@")
    said = refusal("scan", tape, "--cluster", dask, "--redis-url", url)
    assert "Give each worker the RERUNWATCH_REDIS_URL" in said
    assert "hunter2" not in said


def test_a_worker_without_the_file_or_the_release_says_so(dask, tmp_path, monkeypatch):
    (short := tmp_path / "short.ts").write_bytes(b"G")
    with client.open_cluster(dask.removeprefix("tcp://")) as cluster:
        for path, cause in (tmp_path / "absent.ts", "No such file"), (short, "copy is shorter"):
            with pytest.raises(UserError, match=f"{path.name}: the worker at tcp.*{cause}"):
                cluster.submit(print, files=[(str(path), 188)]).result()
        monkeypatch.setattr(cluster, "_version", "9.9")
        for use in cluster.check, cluster.submit(print).result:
            with pytest.raises(UserError, match=f"has rerunwatch {metadata.version('rerunwatch')}"):
                use()


@pytest.mark.parametrize("address", ["", "tcp://", "tcp://me:hunter2@127.0.0.1:1", "a b"])
def test_what_is_no_address_is_refused(redis_server, tape, address):
    said = refusal("scan", tape, "--cluster", address, "--redis-url", redis_server.url)
    assert said.startswith("--cluster takes")


def test_the_option_names_its_extra(redis_server, tape, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    said = refusal("add", tape, "--cluster", "127.0.0.1:1", "--redis-url", redis_server.url)
    assert "pip install 'rerunwatch[cluster]'" in said


def endless(progress):
    while True:
        progress(1, 2)
        time.sleep(0.05)


def test_progress_comes_back_and_leaving_stops_the_piece(monkeypatch):
    monkeypatch.setattr(pieces, "_PROGRESS_EVERY_S", 0.05)
    with local_cluster(processes=False) as dask:
        with client.open_cluster(dask.scheduler_address) as cluster:
            shown = []
            cluster.submit(endless, progress=lambda *place: shown.append(place))
            assert clusters.wait_for(lambda: shown)[0] == (1, 2)
        clusters.wait_for(lambda: not pieces._one_at_a_time.locked())


_SHORT_SECTIONS = """
import sys
from rerunwatch.core.sources import borders
from rerunwatch.daemon.cli import main
borders.SECTION_S, sys.argv[1:] = 25, sys.argv[4:]
main()
"""
_KILLER = """
import os, sys, time, distributed
with distributed.Client(sys.argv[1]) as client:
    print(flush=True)
    while not any(sys.argv[2] in worker for worker in client.call_stack()):
        time.sleep(0.05)
    os.kill(int(sys.argv[3]), 9)
"""


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_worker_on_another_host_may_be_killed_in_the_middle_of_its_piece(tape, tmp_path):
    def log_of(*where):
        flush = f"import redis; redis.from_url({clusters.REDIS!r}).flushall()"
        subprocess.run([*network.hub, sys.executable, "-c", flush], check=True)
        product.run("add", tape.with_name("spot1.ts"))
        product.run("scan", tmp_path / "week", "--feed", "one", "--store", *where)
        return [product.json(kind) for kind in KINDS]

    if not clusters.Network.is_possible():
        pytest.skip("needs network namespaces")
    cut(tape, tmp_path / "week", [30, 79])
    product = Product(tmp_path, redis_url=clusters.REDIS, timezone="UTC")
    with clusters.Network(tmp_path) as network:
        product.launcher = [*network.hub, sys.executable, "-c", _SHORT_SECTIONS]
        (host, victim), _ = network.add_worker(), network.add_worker()
        command = sys.executable, "-c", _KILLER, clusters.SCHEDULER, host, str(victim.pid)
        with subprocess.Popen([*network.hub, *command], stdout=subprocess.PIPE) as killer:
            try:
                killer.stdout.readline()
                airings, reruns, _ = spread = log_of("--cluster", clusters.SCHEDULER)
            finally:
                killer.kill()
        assert victim.poll() == -9
        assert_right(airings)
        assert len(reruns) == 1
        assert log_of("--jobs", 1) == spread
    for log in tmp_path.glob("*.log"):
        assert clusters.PASSWORD not in log.read_text()
