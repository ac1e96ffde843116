"""What references and a large log cost in Redis, and how quickly the log answers.

    python -m tests.benchmarks.storage REFERENCES RECORDING [--airings 1000000]

The log is padded with copies of the recording's first airing, on 100 feeds and 1,000 references.
"""

import argparse
import json
import tempfile
import time
from itertools import islice
from pathlib import Path

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import open_store
from rerunwatch.daemon.times.moments import utc
from tests.daemon.product import Product
from tests.daemon.servers import Redis

ZERO, DAY_S = 1_700_000_000, 86400
# Redis fills itself many times faster than a client could.
PAD = """
for n = ARGV[1], ARGV[2] do
    local id, feed, spot = string.format('%020d', n), 'feed-' .. n % 100, 'spot-' .. n % 997
    local record = string.gsub(string.gsub(ARGV[3], 'FEED', feed), 'SPOT', spot)
    redis.call('HSET', 'rerunwatch:airings', id, record)
    for _, index in ipairs({'time', 'feed:' .. feed, 'reference:' .. spot}) do
        redis.call('ZADD', 'rerunwatch:airings:by-' .. index, ARGV[4] + 2 * n, id)
    end
end
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("references")
    parser.add_argument("recording")
    parser.add_argument("--airings", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Redis(Path(folder), "appendonly no") as server,
        open_store(Settings(redis_url=server.url)) as store,
    ):
        product = Product(Path(folder), redis_url=server.url)
        hours = sum(r["duration_s"] for r in product.json("add", arguments.references)) / 3600
        used = sum(store.redis.memory_usage(key, samples=0) for key in store.redis.keys("*"))
        print(f"references: {used / 1e6 / hours:.2f} MB an hour")
        airing = product.json("scan", arguments.recording, "--start", "2020-01-02")[0]
        record = json.dumps(airing | {"feed": "FEED", "reference": "SPOT"}, separators=",:")
        before = store.redis.info()["used_memory"]
        for first in range(0, arguments.airings, 5000):
            store.redis.eval(PAD, 0, first, first + 4999, record, ZERO)
        used = store.redis.info()["used_memory"] - before
        print(f"log: {used / arguments.airings:.0f} bytes an airing")
        middle = ZERO + arguments.airings
        day = {"since": utc(middle), "until": utc(middle + DAY_S)}
        for name, query, limit in (
            ("an hour", {"since": utc(middle), "until": utc(middle + 3600)}, None),
            ("a feed's day", {"feed": "feed-7", **day}, None),
            ("a reference, ever", {"reference": "spot-7"}, None),
            ("a reference on a feed, ever", {"feed": "feed-7", "reference": "spot-7"}, None),
            ("the latest 100", {"newest_first": True}, 100),
        ):
            began = time.perf_counter()
            count = sum(1 for _ in islice(Airings(store).find(**query), limit))
            print(f"{name}: {count} airings in {(time.perf_counter() - began) * 1000:.0f} ms")


if __name__ == "__main__":
    main()
