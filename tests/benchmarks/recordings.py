"""`scan` of one long file on one core and on all, and the memory that `add` takes for one."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rerunwatch.core.sources.source import Source

RERUNWATCH = [sys.executable, "-m", "rerunwatch.daemon.cli"]


def run(data, *arguments):
    """What it printed, its wall and CPU seconds, and the most memory of any of its processes."""
    command, began = [*RERUNWATCH, *map(str, arguments), "--data-dir", data], time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments[0]} failed")
    return printed, time.monotonic() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def looped(feed, minutes, target):
    with Source(feed, sound=True) as source:
        loops = int(60 * minutes / source.duration_s)
    options = "-stream_loop", loops, "-i", feed, "-t", 60 * minutes, "-map", 0, "-c", "copy", target
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", *map(str, options)], check=True)
    return target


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
            _, _, cpu_s, megabytes = run(data, "add", long)
            print(f"add: {60 * arguments.minutes / cpu_s:.0f} times real time, {megabytes:.0f} MB")
            return
        run(data, "add", arguments.references)
        one, every = (
            run(data, "scan", long, "--json", "--jobs", 1),
            run(data, "scan", long, "--json"),
        )
        for name, (printed, wall_s, cpu_s, _) in ("one core", one), ("every core", every):
            airings = len(printed.splitlines())
            print(f"{name}: {airings} airings, {wall_s:.1f} s, {cpu_s:.1f} s of CPU")
        print(f"{every[1] / one[1]:.0%} of the wall time; the same airings: {one[0] == every[0]}")


if __name__ == "__main__":
    main()
