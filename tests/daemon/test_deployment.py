"""The shipped files, against the real programs. docs/how-to/deploy.md lists what these need."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from rerunwatch.daemon.config.settings import load_settings
from rerunwatch.daemon.servers.private import free_port
from tests.daemon.product import processes
from tests.daemon.servers import Mosquitto, Redis, Subscriber, accepts, wait_for

ROOT = Path(__file__).parents[2]
UNIT = (ROOT / "systemd/rerunwatch.service").read_text()
DOCKERFILE = (ROOT / "docker/Dockerfile").read_text().replace("\\\n", "")
slow = pytest.mark.slow


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


@contextlib.contextmanager
def serving(port, *command):
    with subprocess.Popen(list(map(str, command))) as process:
        try:
            wait_for(lambda: accepts(port))
            yield
        finally:
            process.kill()


@pytest.fixture
def demo_feed(tmp_path):
    """The arguments that watch the Compose file's demo."""
    (folder := tmp_path / "spots").mkdir()
    port = free_port()
    with serving(port, sys.executable, ROOT / "docker/demo_feed.py", folder, "127.0.0.1", port):
        yield f"demo=http://127.0.0.1:{port}/", "--references", folder


def test_the_example_settings_load_with_every_line_in_use(tmp_path):
    example = (ROOT / "systemd/settings.toml").read_text()
    (tmp_path / "all.toml").write_text(re.sub(r"(?m)^#(?=\w)", "", example))
    settings = load_settings(tmp_path / "all.toml")
    assert (settings.data_dir, settings.day_start) == (Path("/var/lib/rerunwatch"), "06:00")


def test_the_image_pins_each_dependency_once():
    pinned = re.findall(r"(?m)^(.+)==", (ROOT / "docker/requirements.txt").read_text())
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {re.match(r"[\w-]+", each)[0] for each in needed} - set(pinned) == {"py-rattler"}
    assert len(set(pinned)) == len(pinned)


@slow
def test_the_unit_is_valid_and_hardened(tmp_path):
    unit = tmp_path / "rerunwatch.service"
    unit.write_text(UNIT.replace("/opt/rerunwatch", sys.prefix))
    assert run("systemd-analyze", "verify", "--recursive-errors=no", unit) == ""
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
    run("systemd-sysusers", "--dry-run", "--root", tmp_path, ROOT / "systemd/sysusers.conf")


def system_calls(name):
    if not name.startswith("@"):
        return {name}
    members = re.findall(r"(?m)^ +(@?[\w-]+)$", run("systemd-analyze", "syscall-filter", name))
    return set().union(*map(system_calls, members))


@slow
def test_the_daemon_and_its_children_do_nothing_that_the_unit_forbids(
    fresh, demo_feed, tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    # Without capabilities and as a user who is not root, as in the unit.
    unprivileged = ["unshare", "--map-user=1000", "--map-group=1000", "setpriv", "--no-new-privs"]
    fresh.launcher = ["strace", "-f", "-qq", "-o", tmp_path / "trace", *unprivileged]
    daemon = fresh.watch(*demo_feed)
    [pid] = [pid for pid, parent, _ in processes() if parent == daemon.process.pid]
    try:
        wait_for(lambda: daemon.metric("airings_total", feed="demo"), 120)
        os.kill(pid, signal.SIGHUP)
        wait_for(lambda: "Settings reloaded" in daemon.log)
    finally:
        os.kill(pid, signal.SIGTERM)
    assert daemon.process.wait(60) == 0
    trace = (tmp_path / "trace").read_text().partition(f'execve("{sys.executable}"')[2]
    used = set(re.findall(r"(?m)^\d+ +(\w+)\(", trace))
    assert {
        "setpriority",
        "fdatasync",
        "prctl",
    } <= used  # a decoder, Redis and a launcher were seen
    allowed, denied = re.findall(r"(?m)^SystemCallFilter=~?(.*)", UNIT)
    assert not used - (system_calls(allowed) - system_calls(denied))
    families = re.search(r"RestrictAddressFamilies=(.*)", UNIT)[1].split()
    assert set(re.findall(r"socket(?:pair)?\((\w+)", trace)) <= set(families)
    written = re.findall(r'"(/[^"]*)", O_(?:WRONLY|RDWR)|mkdir\("(/[^"]*)"(?!.*EEXIST)', trace)
    writable = (str(tmp_path), "/tmp/", "/dev/null", "/dev/shm/", "/proc/self/")
    assert [path for path in map("".join, written) if not path.startswith(writable)] == []


@slow
def test_every_alert_rule_passes_its_tests():
    run("promtool", "check", "rules", ROOT / "monitoring/alerts.yml")
    run("promtool", "test", "rules", ROOT / "monitoring/alerts.test.yml")
    alerts = re.findall(r"alert: (\w+)", (ROOT / "monitoring/alerts.yml").read_text())
    tested = re.findall(r"alertname: (\w+)", (ROOT / "monitoring/alerts.test.yml").read_text())
    assert set(alerts) == set(tested)


def shipped(server_class, name, replacements, folder):
    """A server on the Compose file's settings, moved to loopback and the test's folder."""

    class Shipped(server_class):
        def configuration(self):
            text = (ROOT / "docker" / name).read_text()
            for old, new in replacements.items():
                assert old in text
                text = text.replace(old, new.format(port=self.port))
            return text

    return Shipped(folder / name)


@slow
def test_the_compose_services_work_together_and_every_query_finds_data(fresh, demo_feed, tmp_path):
    user = "\nuser root" if os.getuid() == 0 else ""
    redis = shipped(Redis, "redis.conf", {"save": "bind 127.0.0.1\nport {port}\nsave"}, tmp_path)
    moved = {"1883": "{port} 127.0.0.1" + user, "/mosquitto/data/": "./"}
    broker = shipped(Mosquitto, "mosquitto.conf", moved, tmp_path)
    http, port = free_port(), free_port()
    scraping = (ROOT / "docker/prometheus.yml").read_text().replace("15s", "1s")
    (tmp_path / "prometheus.yml").write_text(
        scraping.replace("rerunwatch:9753", f"127.0.0.1:{http}")
    )
    rules = Path(shutil.copy(ROOT / "monitoring/alerts.yml", tmp_path)).read_text()
    prometheus = serving(
        port,
        *("prometheus", f"--config.file={tmp_path}/prometheus.yml", "--log.level=warn"),
        *(f"--storage.tsdb.path={tmp_path}/tsdb", f"--web.listen-address=127.0.0.1:{port}"),
    )

    def query(expression):
        variables = {"$instance": ".*", "$feed": ".*", "$__range": "6h", "$__rate_interval": "1m"}
        for name, value in variables.items():
            expression = expression.replace(name, value)
        url = f"http://127.0.0.1:{port}/api/v1/query?query={urllib.parse.quote(expression)}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
            return [row for row in json.load(answer)["data"]["result"] if row["value"][1] != "NaN"]

    with redis, broker, Subscriber(broker.port) as subscriber, prometheus:
        fresh.settings |= {"redis_url": redis.url, "mqtt_url": broker.url, "http": http}
        daemon = fresh.watch(*demo_feed)
        wait_for(lambda: subscriber.on("demo/airing", type="end", complete=True), 120)
        assert "appendonly" not in daemon.log
        assert run("promtool", "check", "metrics", input=daemon.get("/metrics")[1]) == ""
        health = json.loads(re.search(r"HEALTHCHECK .*CMD (.*)", DOCKERFILE)[1])
        health = [sys.executable, *(word.replace("9753", str(http)) for word in health[1:])]
        run(*health)

        dashboard = json.loads((ROOT / "monitoring/dashboard.json").read_text())
        targets = [target for panel in dashboard["panels"] for target in panel["targets"]]
        for target in targets:
            [row, *_] = wait_for(lambda target=target: query(target["expr"]))
            assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= row["metric"].keys()
        for variable in dashboard["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            assert label in query(series)[0]["metric"]
        for series in re.findall(r"\b(?:rerunwatch_\w+|up(?={))(?:{.*?})?", rules):
            assert query(series), series
        assert not query("ALERTS")
        broker.kill()
        wait_for(lambda: query('ALERTS{alertname="RerunwatchBrokerUnreachable"}'))
        daemon.kill()
        assert subprocess.run(health, capture_output=True).returncode == 1


@slow
def test_the_compose_file_is_valid_and_publishes_on_loopback_only(monkeypatch):
    compose = ("docker-compose", "-f", ROOT / "docker/compose.yaml", "config", "--format", "json")
    services = json.loads(run(*compose))["services"]
    for service in services.values():
        assert {port["host_ip"] for port in service.get("ports", ())} <= {"127.0.0.1"}
        mounts = [mount for mount in service["volumes"] if mount["type"] == "bind"]
        assert all(Path(mount["source"]).is_file() for mount in mounts)
    for name, value in services["rerunwatch"]["environment"].items():
        monkeypatch.setenv(name, value)
    assert [feed.name for feed in load_settings().feeds] == ["demo"]


@slow
@pytest.mark.timeout(900)
def test_the_images_build_steps_give_a_product_that_works(tmp_path, fresh):
    source, target = tmp_path / "source", tmp_path / "opt"
    source.mkdir()
    lines = DOCKERFILE.split("\nFROM ")[1].replace("/opt/rerunwatch", str(target)).splitlines()
    steps = [line.partition(" ")[::2] for line in lines]

    def build(command, extras=""):
        command = command.replace("python -m", f"{sys.executable} -m")
        run("sh", "-c", command, cwd=source, env=os.environ | {"EXTRAS": extras})

    for step, text in steps:
        if step == "COPY":
            *names, to = text.split()
            for name in names:
                copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
                copy(ROOT / name, source / to)
        elif step == "RUN":
            build(text)
    check = [sys.executable, "-m", "pip", "--python", target, "check"]
    unmet = subprocess.run(check, capture_output=True, text=True).stdout.splitlines()
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    # The image has Debian's servers, and so no use for the library that fetches them.
    assert unmet == [f"rerunwatch {version} requires py-rattler, which is not installed."]
    assert "Caught all 3" in run(target / "bin/rerunwatch", "demo", env=fresh.environment)
    build([text for step, text in steps if step == "RUN"][-1], extras="s3")
    run(target / "bin/python", "-c", "import obstore")
