"""Whether one machine keeps up with many live UDP feeds, and what each costs. Linux only.

    python -m tests.benchmarks.live BREAKS WORK --stream mpeg2-576i --feeds 100 [--minutes 10]

Each feed plays the speed benchmark's stream, with its airings, from another place in it.
"""

import argparse
import json
import mmap
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import av
import numpy as np

from tests.benchmarks.speed import RERUNWATCH, cpu_s, encoded, ffmpeg, libraries

SPREAD_S = 60  # of the stream, over which the feeds start
FIRST_PORT = 21000
DATAGRAM, AT_ONCE = 7 * 188, 48
UDP_SEGMENT = 103  # lets one call send many datagrams, so that the sender takes little of the CPU
TICK_S = 0.08
WARM_UP_S = 30


class Sender:
    def __init__(self, path, feeds):
        with av.open(str(path)) as container:
            packets = [(p.dts, p.pos) for p in container.demux(video=0) if p.dts and p.pos]
        ticks, self._places = np.array(packets).T
        self._times = (ticks - ticks[0]) / 90_000
        with path.open("rb") as file:
            self._data = memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_UDP, UDP_SEGMENT, DATAGRAM)
        self._offsets = np.arange(feeds) * SPREAD_S / feeds
        self._began, self._sent = time.monotonic(), self._due(0)

    def _due(self, elapsed_s):
        places = np.interp(self._offsets + elapsed_s, self._times, self._places)
        return (places.astype(int) // DATAGRAM * DATAGRAM).tolist()

    def play_until(self, elapsed_s):
        while (now_s := time.monotonic() - self._began) < elapsed_s:
            due = self._due(now_s)
            for port, (first, last) in enumerate(zip(self._sent, due, strict=True), FIRST_PORT):
                for at in range(first, last, DATAGRAM * AT_ONCE):
                    burst = self._data[at : min(at + DATAGRAM * AT_ONCE, last)]
                    self._socket.sendto(burst, ("127.0.0.1", port))
            self._sent = due
            time.sleep(max(now_s + TICK_S - (time.monotonic() - self._began), 0))


def family(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [
        pid,
        *(p for each in lists for child in each.read_text().split() for p in family(child)),
    ]


def usage(pid):
    """CPU seconds and megabytes of proportional set size, of a process and all under it."""
    ticks = kilobytes = 0
    for each in family(pid):
        ticks += sum(
            map(int, Path(f"/proc/{each}/stat").read_text().rsplit(")")[-1].split()[11:15])
        )
        kilobytes += int(
            re.search(r"Pss: +(\d+)", Path(f"/proc/{each}/smaps_rollup").read_text())[1]
        )
    return ticks / os.sysconf("SC_CLK_TCK"), kilobytes * 1024 / 1e6


def watch(stream, library, data, feeds, seconds):
    shutil.rmtree(data, ignore_errors=True)
    shutil.copytree(library, data)
    urls = [f"feed{n}=udp://127.0.0.1:{FIRST_PORT + n}" for n in range(feeds)]
    store = "--data-dir", str(data)
    sender = Sender(stream, feeds)
    with (data / "log").open("w") as log:
        daemon = subprocess.Popen([*RERUNWATCH, "watch", *store, *urls], stdout=log, stderr=log)
    try:
        sender.play_until(WARM_UP_S)
        (first_s, _), sending_s = usage(daemon.pid), time.process_time()
        sender.play_until(WARM_UP_S + seconds)
        (last_s, megabytes), sending_s = usage(daemon.pid), time.process_time() - sending_s
    finally:
        daemon.send_signal(signal.SIGTERM)
        daemon.wait()
    spells, airings = (
        list(
            map(
                json.loads,
                subprocess.check_output([*RERUNWATCH, name, "--json", *store]).splitlines(),
            )
        )
        for name in ("blind-spells", "airings")
    )
    return {
        "feeds": feeds,
        "cores": round((last_s - first_s) / seconds, 2),
        "the sender's cores": round(sending_s / seconds, 2),
        "MB": round(megabytes),
        "airings": len(airings),
        "blind spells": sum(spell["cause"] != "daemon_stopped" for spell in spells),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--stream", default="mpeg2-576i")
    parser.add_argument("--feeds", type=int, default=100)
    parser.add_argument("--minutes", type=float, default=10)
    arguments = parser.parse_args()
    work = arguments.work.absolute()
    work.mkdir(parents=True, exist_ok=True)
    once, seconds = encoded(arguments.suite, work, arguments.stream)
    stream, (library, _) = work / "live.ts", libraries(arguments.suite, work)
    loops = int(60 * (arguments.minutes + 2) / seconds) + 1
    cpu_s(ffmpeg("-stream_loop", loops, "-i", once, "-c", "copy", stream))
    many = watch(stream, library, work / "many", arguments.feeds, 60 * arguments.minutes)
    print(many, flush=True)
    print(one := watch(stream, library, work / "one", 1, 5))
    print(f"{(many['MB'] - one['MB']) / (arguments.feeds - 1):.1f} MB for each further feed")


if __name__ == "__main__":
    main()
