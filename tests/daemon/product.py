"""The installed product, run as a user runs it."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from datetime import datetime
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.daemon.servers import wait_for

COMMAND = [sys.executable, "-m", "rerunwatch.daemon.cli"]


def timestamp(text):
    return datetime.fromisoformat(text).timestamp()


def processes():
    """Each living process's id, parent and folder. Linux only."""
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            parent = int((folder / "stat").read_text().rpartition(")")[2].split()[1])
            yield int(folder.name), parent, (folder / "cwd").readlink()


def processes_in(folder):
    return [pid for pid, _, cwd in processes() if cwd.is_relative_to(folder)]


class Product:
    def __init__(self, folder, **settings):
        self.folder = folder
        self.settings = {
            "data_dir": folder / "data",
            "http": "127.0.0.1:0",
            "private_mqtt_port": 0,
            **settings,
        }
        self.launcher = []  # a command to run it under
        self._daemons = []

    @property
    def environment(self):
        ours = {f"RERUNWATCH_{key.upper()}": str(value) for key, value in self.settings.items()}
        return os.environ | ours

    def run(self, *arguments, status=0, **options):
        result = subprocess.run(
            [*self.launcher, *COMMAND, *map(str, arguments)],
            env=self.environment,
            capture_output=True,
            text=True,
            **options,
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == status, result.stderr
        return result

    def json(self, *arguments):
        return [json.loads(line) for line in self.run(*arguments, "--json").stdout.splitlines()]

    def refusal(self, *arguments):
        """The one line with which a command fails."""
        [line] = self.run(*arguments, status=1).stderr.splitlines()
        return line

    def watch(self, *arguments, started=": watching ", indexed=True, **options):
        log = self.folder / f"watch-{len(self._daemons)}.log"
        with log.open("w") as file:
            command = [*self.launcher, *COMMAND, "watch", *map(str, arguments)]
            process = subprocess.Popen(command, env=self.environment, stderr=file, **options)
        self._daemons.append(daemon := Daemon(process, log))
        wait_for(lambda: re.search(started, daemon.log) or process.poll() is not None)
        assert re.search(started, daemon.log), daemon.log
        if indexed and "--references" in arguments:
            wait_for(lambda: " is indexed" in daemon.log or process.poll() is not None)
        return daemon

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for daemon in self._daemons:
            daemon.kill()
            print(daemon.log)
        assert not any("Traceback" in daemon.log for daemon in self._daemons)


class Daemon:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def log(self):
        return self._log.read_text()

    @property
    def mqtt_port(self):
        return int(re.search(r"mosquitto_sub -h \S+ -p (\d+)", self.log)[1])

    @property
    def address(self):
        return re.search(r"Metrics: (\S+)/metrics", self.log)[1]

    @property
    def login_file(self):
        return Path(urllib.request.url2pathname(re.search(r"open file://(\S+)", self.log)[1]))

    @property
    def link(self):
        return self.login_file.read_text().split()[-1]

    def get(self, path, headers=()):
        request = urllib.request.Request(self.address + path, headers=dict(headers))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(request, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name, **labels):
        for family in text_string_to_metric_families(self.get("/metrics")[1]):
            for sample in family.samples:
                if sample.name == f"rerunwatch_{name}" and sample.labels == labels:
                    return sample.value
        return None

    def workers(self):
        """The children of its fork server."""
        table = list(processes())
        helpers = {pid for pid, parent, cwd in table if parent == self.process.pid}
        here = Path(f"/proc/{self.process.pid}/cwd").readlink()
        return [pid for pid, parent, cwd in table if parent in helpers and cwd == here]

    def stop(self, status=0):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == status, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()
