"""Many hours of stream, piped into the daemon as fast as it takes them. Linux only.

    python -m tests.benchmarks.soak [--hours 30] [--history]

The timestamps wrap halfway through. Passes if every airing's ends are right to two frames, and
the memory and open files of the daemon and its worker end within 10% of the first hour's.
With `--history` the daemon's memory is only reported, since it holds the history's index.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rerunwatch.core.synthetic import encode
from tests.core.streams import shift
from tests.daemon.product import Product
from tests.daemon.senders import SPOT_S, SPOTS, channel, pictures

BLOCK_S = 300
TWO_FRAMES_S = 0.081
WRAP_S = 2**33 // 90_000


def footprint(daemon):
    """The resident megabytes and open files of the daemon, then of its worker."""
    figures = []
    for pid in (daemon.process.pid, *daemon.workers()):
        resident_kb = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
        figures += [round(int(resident_kb) / 1024, 1), len(list(Path(f"/proc/{pid}/fd").iterdir()))]
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=30)
    parser.add_argument("--history", action="store_true", help="the daemon's memory then grows")
    arguments = parser.parse_args()
    hours, flags = arguments.hours, [] if arguments.history else ["--no-history"]
    filler_s = BLOCK_S // len(SPOTS) - SPOT_S
    schedule = [item for seed, name in enumerate(SPOTS) for item in ((seed, filler_s), name)]
    block = channel(*schedule, size=(96, 54))
    footprints, began = [], time.monotonic()
    with tempfile.TemporaryDirectory() as name:
        product = Product(folder := Path(name))
        for spot in SPOTS:
            encode(pictures(spot), folder / f"{spot}.mp4", "h264")
            product.run("add", folder / f"{spot}.mp4")
        daemon = product.watch("soak=-", *flags, stdin=subprocess.PIPE)
        try:
            with daemon.process.stdin as pipe:
                for hour in range(hours):
                    for start_s in range(hour * 3600, (hour + 1) * 3600, BLOCK_S):
                        pipe.write(shift(block, (WRAP_S - hours * 1800) % WRAP_S + start_s))
                    footprints.append(footprint(daemon))
                    print(f"hour {hour + 1}: {footprints[-1]}", file=sys.stderr)
            daemon.process.wait()
        finally:
            daemon.kill()
        airings = sorted(product.json("airings"), key=lambda airing: airing["start_s"])
    expected = list(SPOTS) * (hours * 3600 // BLOCK_S)
    all_found = [airing["reference"] for airing in airings] == expected
    error_s = max(
        abs(airing[end] - (number * (filler_s + SPOT_S) - before_s))
        for number, airing in enumerate(airings, 1)
        for end, before_s in (("start_s", SPOT_S), ("end_s", 0))
    )
    print(f"{hours} hours in {time.monotonic() - began:.0f} s")
    print(f"{len(airings)} of {len(expected)} airings; the worst end is {error_s:.3f} s out")
    names = ("daemon MB", "daemon files", "worker MB", "worker files")
    pairs = list(zip(names, footprints[0], footprints[-1], strict=True))
    for name, first, last in pairs:
        print(f"{name}: {first} after the first hour, {last} after the last")
    steady = all(last <= 1.1 * first for _, first, last in pairs[arguments.history :])
    sys.exit(not (all_found and error_s <= TWO_FRAMES_S and steady))


if __name__ == "__main__":
    main()
