"""A real Dask cluster whose hosts are network namespaces. Linux only."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

from rerunwatch.daemon.servers.programs import find_program
from tests.daemon.servers import wait_for

HUB, PASSWORD = "10.77.0.1", "made-up-password"
SCHEDULER, REDIS = f"tcp://{HUB}:8786", f"redis://:{PASSWORD}@{HUB}:6379/0"


class Network:
    """The scheduler, Redis and the commands share one namespace, and each worker has its own.

    None of them has a way out. `hub` is what to run a command under.
    """

    def __init__(self, folder):
        self._folder, self._stack, self._hosts = folder, ExitStack(), 1

    @staticmethod
    def is_possible():
        has_programs = all(map(shutil.which, ["unshare", "nsenter", "ip"]))
        return has_programs and not subprocess.run(["unshare", "-rn", "true"]).returncode

    def __enter__(self):
        with ExitStack() as stack:
            stack.push(self._stack)
            self.hub, _ = self._namespace(["unshare", "-rn"])
            _ip(
                self.hub,
                "link add hub type bridge",
                f"addr add {HUB}/24 dev hub",
                "link set hub up",
            )
            redis = find_program("redis-server", "valkey-server")
            options = "--bind", HUB, "--requirepass", PASSWORD, "--save", ""
            self._start("redis", [*self.hub, redis, *options], "Ready to accept")
            self._dask("scheduler", self.hub, HUB, ["scheduler", "--port", "8786"], "Scheduler at")
            stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def add_worker(self):
        """Returns its host and its process, under which nothing restarts it."""
        self._hosts += 1
        host, link = f"{HUB[:-1]}{self._hosts}", f"to{self._hosts}"
        inside, pid = self._namespace([*self.hub, "unshare", "-n"])
        pair = f"link add {link} type veth peer name own netns {pid}"
        _ip(self.hub, pair, f"link set {link} master hub up")
        _ip(inside, f"addr add {host}/24 dev own", "link set own up")
        under = [*inside, "env", f"RERUNWATCH_REDIS_URL={REDIS}", "OPENBLAS_NUM_THREADS=1"]
        words = ["worker", SCHEDULER, "--nthreads", "1", "--no-nanny"]
        return host, self._dask(link, under, host, words, "Registered to")

    def _namespace(self, unshare):
        command = [*unshare, "sh", "-c", "ip link set lo up && echo && exec cat"]
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._stack.enter_context(holder).stdout.readline()
        return ["nsenter", "-t", str(holder.pid), "-U", "-n", "--preserve-credentials"], holder.pid

    def _dask(self, name, under, host, words, ready):
        options = "--host", host, "--no-dashboard", "--dashboard-address", f"{host}:0"
        dask = sys.executable, "-c", "from dask.cli import run_cli; run_cli()"
        return self._start(name, [*under, *dask, *words, *options], ready)

    def _start(self, name, command, ready):
        log = self._folder / f"{name}.log"
        with log.open("w") as file:
            environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self._folder)}
            process = subprocess.Popen(
                command, cwd=self._folder, env=environment, stdout=file, stderr=file
            )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        wait_for(lambda: ready in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        return process


def _ip(under, *commands):
    subprocess.run([*under, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
