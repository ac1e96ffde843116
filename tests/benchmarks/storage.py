"""What references and a large log cost in Redis, and how quickly the log answers.

    python -m tests.benchmarks.storage [REFERENCES] [--airings 1000000]

The airings are made up, with every field that a daemon gives them, on 100 feeds and 1,000
references. They arrive a little out of order, as they do from many feeds.
"""

import argparse
import random
import tempfile
import time
from itertools import islice
from pathlib import Path

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.store.airings import Airings, write_airings
from rerunwatch.daemon.store.connection import open_store
from rerunwatch.daemon.times.moments import utc
from tests.daemon.product import Product
from tests.daemon.servers import Redis
from tests.daemon.test_store import typical_airing

ZERO, DAY_S, BATCH = 1_700_000_000, 86400, 1000


def fill(store, count):
    """Returns the name of one feed and of one reference."""
    rng = random.Random(1)
    for first in range(0, count, BATCH):
        starts = (ZERO + 2 * n + rng.uniform(0, 60) for n in range(first, first + BATCH))
        batch = [typical_airing(rng, s, rng.randrange(100), rng.randrange(1000)) for s in starts]
        with store.redis.pipeline() as transaction:
            write_airings(transaction, [(each.start.timestamp(), each) for each in batch])
            transaction.execute()
    return batch[0].feed, batch[0].reference


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("references", nargs="?")
    parser.add_argument("--airings", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Redis(Path(folder), "appendonly no") as server,
        open_store(Settings(redis_url=server.url)) as store,
    ):
        if arguments.references:
            product = Product(Path(folder), redis_url=server.url)
            hours = sum(r["duration_s"] for r in product.json("add", arguments.references)) / 3600
            used = sum(store.redis.memory_usage(key, samples=0) for key in store.redis.keys("*"))
            print(f"references: {used / 1e6 / hours:.2f} MB an hour")
        before = store.redis.info()["used_memory"]
        feed, spot = fill(store, arguments.airings)
        used = store.redis.info()["used_memory"] - before
        print(f"log: {used / arguments.airings:.0f} bytes an airing")
        middle = ZERO + arguments.airings
        day = {"since": utc(middle), "until": utc(middle + DAY_S)}
        for name, query, limit in (
            ("an hour", {"since": utc(middle), "until": utc(middle + 3600)}, None),
            ("a feed's day", {"feed": feed, **day}, None),
            ("a reference, ever", {"reference": spot}, None),
            ("a reference on a feed, ever", {"feed": feed, "reference": spot}, None),
            ("all", {}, None),
            ("the latest 100", {"newest_first": True}, 100),
        ):
            began = time.perf_counter()
            count = sum(1 for _ in islice(Airings(store).find(**query), limit))
            print(f"{name}: {count} airings in {(time.perf_counter() - began) * 1000:.0f} ms")


if __name__ == "__main__":
    main()
