"""`scan --cluster` of one long file on one Dask worker and on two, each in a network namespace."""

import argparse
import tempfile
import time
from pathlib import Path

from tests.benchmarks.recordings import looped
from tests.daemon.clusters import REDIS, SCHEDULER, Network
from tests.daemon.product import Product


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("feed", type=Path, help="a transport stream, which is looped")
    parser.add_argument("references", type=Path)
    parser.add_argument("--minutes", type=float, default=60)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work, Network(Path(work)) as network:
        long = looped(arguments.feed, arguments.minutes, Path(work, "long.ts"))
        product, runs = Product(Path(work), redis_url=REDIS), []
        product.launcher = network.hub
        for workers in 1, 2:
            network.add_worker()
            product.run("add", arguments.references, "--cluster", SCHEDULER)  # and warms them up
            began = time.monotonic()
            airings = product.json("scan", long, "--cluster", SCHEDULER)
            runs.append((airings, wall_s := time.monotonic() - began))
            print(f"workers: {workers}; {len(airings)} airings in {wall_s:.1f} s", flush=True)
    (one, one_s), (two, two_s) = runs
    print(f"{one_s / two_s:.2f} times as fast; the same airings: {one == two}")


if __name__ == "__main__":
    main()
