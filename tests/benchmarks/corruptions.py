"""Seeded corruptions of valid streams, each watched by the daemon.

    python -m tests.benchmarks.corruptions [--count 1000]

Each stream airs one of three references. Passes if the daemon neither crashes nor hangs, and
reports no airing of anything that was not on air.
"""

import argparse
import random
import re
import sys
import tempfile
from collections import Counter
from itertools import chain
from pathlib import Path

from rerunwatch.core.synthetic import encode
from tests.core.streams import mux
from tests.daemon.product import Product
from tests.daemon.senders import SPOT_S, SPOTS, pictures

AT_ONCE = 25
HANG_S = 600
LEAD_S = 3


def corrupt(stream, seed):
    rng, data = random.Random(seed), bytearray(stream)
    kind = rng.choice(["bits", "noise", "zeros", "drop", "repeat", "insert", "headers", "truncate"])
    if kind == "truncate":
        return data[: rng.randrange(len(data))]
    for _ in range(rng.choice([1, 3, 10, 30]) * (20 if kind in ("bits", "headers") else 1)):
        at, size = rng.randrange(len(data)), rng.choice([1, 20, 188, 1316, 6000])
        match kind:
            case "bits":
                data[at] ^= 1 << rng.randrange(8)
            case "headers":
                data[at - at % 188 + rng.randrange(32)] = rng.randrange(256)
            case "noise":
                data[at : at + size] = rng.randbytes(size)
            case "zeros":
                data[at : at + size] = bytes(size)
            case "drop":
                del data[at : at + size]
            case "repeat":
                data[at:at] = data[max(0, at - size) : at]
            case "insert":
                data[at:at] = rng.randbytes(size)
    return data


def run(product, seeds):
    """A tally of outcomes. The product's library must hold the spots."""
    schedule = ((1, LEAD_S), "cola", (2, 4))
    aired = list(chain.from_iterable(pictures(item, (160, 90)) for item in schedule))
    streams = [mux(aired, codec) for codec in ("mpeg2video", "libx264", "libx265")]
    tally = Counter()
    for first in range(0, len(seeds), AT_ONCE):
        files = []
        for seed in seeds[first : first + AT_ONCE]:
            files.append(product.folder / f"{seed}.ts")
            files[-1].write_bytes(corrupt(streams[seed % len(streams)], seed))
        daemon = product.watch(*files)
        if daemon.process.wait(HANG_S) not in (0, 1) or "Traceback" in daemon.log:
            tally["FAULT: crashed"] += 1
            print(daemon.log)
        for line in re.findall(r".*the decoder .*", daemon.log):
            tally["a worker failed"] += 1
            print(line)
        for file in files:
            file.unlink()
    reports = {str(seed): [] for seed in seeds}
    for airing in product.json("airings"):
        reports[airing["feed"]].append(airing)
    for seed, airings in reports.items():
        shown_s = sum(a["coverage"] for a in airings) * SPOT_S
        if any(a["reference"] != "cola" for a in airings) or shown_s > SPOT_S + 0.5:
            tally["FAULT: false airing"] += 1
            print(seed, airings)
        elif len(airings) == 1:
            tally["found whole" if airings[0]["complete"] else "found in part"] += 1
        else:
            tally["found in several parts" if airings else "not found"] += 1
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    seeds = range(parser.parse_args().count)
    with tempfile.TemporaryDirectory() as name:
        product = Product(folder := Path(name))
        for spot in SPOTS:
            encode(pictures(spot), folder / f"{spot}.mp4", "h264")
            product.run("add", folder / f"{spot}.mp4")
        tally = run(product, seeds)
    for outcome, count in sorted(tally.items()):
        print(f"{count:5}  {outcome}")
    sys.exit(any(outcome.startswith("FAULT") for outcome in tally))


if __name__ == "__main__":
    main()
