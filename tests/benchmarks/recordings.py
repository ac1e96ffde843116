"""`scan` of one long file on one core and on all, and `add` of one beside vPDQ."""

import argparse
import contextlib
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from rerunwatch.core.sources.source import Source
from tests.benchmarks.speed import VPDQ, cpu_s, ffmpeg
from tests.daemon.product import processes_in

RERUNWATCH = [sys.executable, "-m", "rerunwatch.daemon.cli"]
OPENING_S, VPDQ_S = 2, 50


def run(data, *arguments):
    """What it printed, and its wall and CPU seconds."""
    command, began = [*RERUNWATCH, *map(str, arguments), "--data-dir", data], time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments[0]} failed")
    return printed, time.monotonic() - began, used.ru_utime + used.ru_stime


def looped(feed, minutes, target):
    with Source(feed, sound=True) as source:
        loops = int(60 * minutes / source.duration_s)
    options = "-stream_loop", loops, "-i", feed, "-t", 60 * minutes, "-map", 0, "-c", "copy", target
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", *map(str, options)], check=True)
    return target


@contextlib.contextmanager
def peaks_in(folder):
    """The most memory, in MB, of each process that works in a folder.

    Of the fork that rewrites Redis's file, only the pages that it does not share are counted.
    """
    peaks, over = {}, threading.Event()

    def kilobytes(folder):
        if b"aof-rewrite" in (folder / "cmdline").read_bytes():
            return re.search(r"Private_Dirty:\s*(\d+)", (folder / "smaps_rollup").read_text())[1]
        return re.search(r"VmHWM:\s*(\d+)", (folder / "status").read_text())[1]

    def follow():
        while not over.wait(0.2):
            for pid in set(processes_in(folder)) - {os.getpid()}:
                with contextlib.suppress(OSError, TypeError):
                    peaks[pid] = max(peaks.get(pid, 0), int(kilobytes(Path(f"/proc/{pid}"))) / 1024)

    (thread := threading.Thread(target=follow)).start()
    try:
        with contextlib.chdir(folder):
            yield peaks
    finally:
        over.set()
        thread.join()


def add(feed, long, seconds, work):
    """vPDQ reads only the feed's first seconds. Start-up is taken off both."""

    def cut(length_s):
        cpu_s(ffmpeg("-i", feed, "-t", length_s, "-c", "copy", path := work / f"{length_s}.ts"))
        return path

    opening, theirs = cut(OPENING_S), [sys.executable, "-c", VPDQ]
    vpdq = (VPDQ_S - OPENING_S) / (cpu_s([*theirs, cut(VPDQ_S)]) - cpu_s([*theirs, opening]))
    start_s = cpu_s([*RERUNWATCH, "add", opening], work / "opening")
    with peaks_in(work) as peaks:
        ours = (seconds - OPENING_S) / (cpu_s([*RERUNWATCH, "add", long], work / "data") - start_s)
    each = " + ".join(f"{peak:.0f}" for peak in peaks.values())
    print(f"{feed.stem}: add {ours:.1f} and vPDQ {vpdq:.1f} times real time ({ours / vpdq:.2f}x)")
    print(f"{sum(peaks.values()):.0f} MB at most ({each})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["scan", "add"])
    parser.add_argument("feed", type=Path, help="a transport stream, which is looped")
    parser.add_argument("--references", type=Path, help="for scan")
    parser.add_argument("--minutes", type=float, default=60)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        data = f"{work}/data"
        long = looped(arguments.feed, arguments.minutes, Path(work, "long.ts"))
        if arguments.job == "add":
            add(arguments.feed, long, 60 * arguments.minutes, Path(work))
            return
        run(data, "add", arguments.references)
        one, every = (
            run(data, "scan", long, "--json", "--jobs", 1),
            run(data, "scan", long, "--json"),
        )
        for name, (printed, wall_s, used_s) in ("one core", one), ("every core", every):
            airings = len(printed.splitlines())
            print(f"{name}: {airings} airings, {wall_s:.1f} s, {used_s:.1f} s of CPU")
        print(f"{every[1] / one[1]:.0%} of the wall time; the same airings: {one[0] == every[0]}")


if __name__ == "__main__":
    main()
