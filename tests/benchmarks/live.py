"""Whether one machine keeps up with many live UDP feeds, and what each costs. Linux only.

    python -m tests.benchmarks.live BREAKS WORK --stream mpeg2-576i --feeds 150 [--minutes 10]

Each feed plays the speed benchmark's stream, with its airings, from another place in it. So to the
history nearly everything is a rerun, which costs more than real feeds do. `--no-history` gives the
other extreme, and `--quiet` takes the spots that air out of the library.
"""

import argparse
import contextlib
import json
import mmap
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
import time
from collections import Counter
from functools import partial
from itertools import pairwise
from pathlib import Path
from urllib.request import urlopen

import av
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from tests.benchmarks.speed import RERUNWATCH, cpu_s, encoded, ffmpeg, libraries
from tests.core.senders import free_port

FIRST_PORT = 21000
DATAGRAM, AT_ONCE = 7 * 188, 48
UDP_SEGMENT = 103  # lets one call send many datagrams, so that the sender takes little of the CPU
TICK_S = 0.08
WARM_UP_S, SAMPLE_S = 30, 60


class Sender(threading.Thread):
    def __init__(self, path, feeds, first_port=FIRST_PORT, spread_s=0):
        """The feeds start at places that are spread over the stream's first `spread_s`."""
        super().__init__(daemon=True)
        self.done, self._first_port = False, first_port
        with av.open(str(path)) as container:
            packets = [(p.dts, p.pos) for p in container.demux(video=0) if p.dts and p.pos]
        ticks, self._places = np.array(packets).T
        self._times = (ticks - ticks[0]) / 90_000
        with path.open("rb") as file:
            self._data = memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_UDP, UDP_SEGMENT, DATAGRAM)
        self._offsets = np.arange(feeds) * spread_s / feeds
        self._began, self._sent = time.monotonic(), self._due(0)

    def _due(self, elapsed_s):
        places = np.interp(self._offsets + elapsed_s, self._times, self._places)
        return (places.astype(int) // DATAGRAM * DATAGRAM).tolist()

    def run(self):
        while not self.done:
            due = self._due(now_s := time.monotonic() - self._began)
            for port, (first, last) in enumerate(
                zip(self._sent, due, strict=True), self._first_port
            ):
                for at in range(first, last, DATAGRAM * AT_ONCE):
                    burst = self._data[at : min(at + DATAGRAM * AT_ONCE, last)]
                    self._socket.sendto(burst, ("127.0.0.1", port))
            self._sent = due
            time.sleep(max(now_s + TICK_S - (time.monotonic() - self._began), 0))


def read(pid, name):
    """Empty if the process has just ended."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_text()
    return ""


def family(pid):
    tasks = (each.name for each in Path(f"/proc/{pid}/task").glob("*"))
    children = (child for task in tasks for child in read(pid, f"task/{task}/children").split())
    return [pid, *(each for child in children for each in family(child))]


def used_s(pids):
    """CPU time, with that of the children that have ended."""
    fields = (field for pid in pids for field in read(pid, "stat").rsplit(")")[-1].split()[11:15])
    return sum(map(int, fields)) / os.sysconf("SC_CLK_TCK")


def megabytes(pids):
    """Of proportional set size."""
    sizes = re.findall(
        r"^Pss: +(\d+)", "".join(read(p, "smaps_rollup") for p in pids), re.MULTILINE
    )
    return sum(map(int, sizes)) * 1024 / 1e6


def logged(name, store):
    output = subprocess.run([*RERUNWATCH, name, "--json", *store], check=True, capture_output=True)
    return list(map(json.loads, output.stdout.splitlines()))


def scraped(address):
    """Each metric's values, for all feeds."""
    with urlopen(f"http://{address}/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
        return {f.name.removeprefix("rerunwatch_"): [s.value for s in f.samples] for f in families}


def watch(stream, loop_s, library, data, feeds, seconds, options):
    shutil.rmtree(data, ignore_errors=True)
    shutil.copytree(library, data)
    urls = [f"feed{n}=udp://127.0.0.1:{FIRST_PORT + n}" for n in range(feeds)]
    store, samples = ("--data-dir", str(data)), []
    address, lags = f"127.0.0.1:{free_port()}", []
    (sender := Sender(stream, feeds, spread_s=loop_s)).start()
    with (data / "log").open("w") as log:
        command = [*RERUNWATCH, "watch", *store, "--http", address, *options, *urls]
        daemon = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        pauses = np.diff([*np.arange(0, seconds, SAMPLE_S), seconds])
        for pause_s in (WARM_UP_S, *pauses):
            time.sleep(pause_s)
            spent = used_s(family(daemon.pid)), used_s([daemon.pid]), time.process_time()
            samples.append(np.array([time.monotonic(), *spent]))
            lags += (metrics := scraped(address))["feed_lag_seconds"]
        memory = megabytes(family(daemon.pid))
    finally:
        daemon.send_signal(signal.SIGTERM)
        daemon.wait()  # with the feeds still playing, or they would end as blind spells
        sender.done = True
    if daemon.returncode:
        raise SystemExit(f"The daemon failed: see {data / 'log'}")

    def cores(first, last):
        return ((last - first)[1:] / (last - first)[0]).round(2).tolist()

    causes = Counter(spell["cause"] for spell in logged("blind-spells", store))
    del causes["daemon_stopped"]
    names = "cores", "of which the daemon's own process", "the sender's cores"
    return {
        "feeds": feeds,
        "blind spells": dict(causes) or 0,
        "airings": len(logged("airings", store)),
        "seconds behind: median, worst": np.percentile(lags, [50, 100]).round(1).tolist(),
        "batches in a hurry": sum(metrics["feed_hurried_batches"]),
        "batches denied to the history": sum(metrics["feed_history_denied_batches"]),
        "seconds left out of the history": round(sum(metrics["history_dropped_seconds"])),
        **dict(zip(names, cores(samples[0], samples[-1]), strict=True)),
        "cores in each minute": [cores(*pair)[0] for pair in pairwise(samples)],
        "MB": round(memory),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--stream", default="mpeg2-576i")
    parser.add_argument("--feeds", type=int, default=150)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--no-history", action="store_true")
    parser.add_argument("--quiet", action="store_true")
    arguments = parser.parse_args()
    work = arguments.work.absolute()
    work.mkdir(parents=True, exist_ok=True)
    once, seconds = encoded(arguments.suite, work, arguments.stream)
    stream, library = work / "live.ts", libraries(arguments.suite, work)[arguments.quiet]
    options = ["--no-history"] * arguments.no_history
    loops = int(60 * (arguments.minutes + 3) / seconds) + 2
    cpu_s(ffmpeg("-stream_loop", loops, "-i", once, "-c", "copy", stream))
    run = partial(watch, stream, seconds, library)
    many = run(work / "many", arguments.feeds, 60 * arguments.minutes, options)
    print(many, flush=True)
    print(one := run(work / "one", 1, 5, options))
    print(f"{(many['MB'] - one['MB']) / (arguments.feeds - 1):.1f} MB for each further feed")


if __name__ == "__main__":
    main()
