"""Times what each view of the page asks for, on a made-up month of 150 feeds.

python -m tests.benchmarks.page [AIRINGS [BLIND_SPELLS]]

The references have no signatures, so the daemon's log, which is printed last, calls them damaged.
"""

import random
import sys
import tempfile
import time
from pathlib import Path

import httpx
from msgspec.structs import replace

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.records import BlindSpell
from rerunwatch.daemon.store.airings import Airings, write_airings
from rerunwatch.daemon.store.connection import open_store
from rerunwatch.daemon.store.coverage import write_coverage
from rerunwatch.daemon.times.moments import utc
from tests.benchmarks.reports import fill_reruns
from tests.daemon.logs import at, stock, watch
from tests.daemon.product import Product
from tests.daemon.senders import UdpBroadcast
from tests.daemon.test_store import TIMELINE, airing

FEEDS, SPOTS, MONTH_S = 150, 200, 30 * 86400
LANES = "timeline?order=trouble&limit=8&marks=250"
VIEWS = {
    **{
        name: [f"{LANES}&{query}", f"airings?limit=30&{query}"]
        for name, query in {
            "an hour": "since=2024-03-10T18:00Z&until=2024-03-10T19:00Z",
            "a day": "day=2024-03-10",
            "the month": "since=2024-03-01&until=2024-04-01",
            "one feed": "since=2024-03-01&feed=feed-7",
            "one spot": "since=2024-03-01&reference=spot-7",
            "one tag": "since=2024-03-01&tag=brand-7",
            "a verdict that none has": "since=2024-03-01&verdict=silent",
        }.items()
    },
    "blind spells": [f"{LANES}&since=2024-03-01", "blind-spells?limit=30"],
    "wall": ["feeds?order=trouble&limit=300"],
    "review": ["airings?verdict=waiting&limit=30", "airing?id=7-7"],
    "library": ["references?limit=48&search=spot"],
    "reruns": ["reruns?limit=30"],
    "repeats": ["repeats?limit=30"],
    "bookings and changes": ["bookings?limit=30", "changes?limit=30"],
    "a day as CSV": ["airings.csv?day=2024-03-10"],
    "the month as CSV": ["airings.csv?since=2024-03-01"],
    "evidence": ["airing/evidence?id=7-7"],
}


def fill(store, airings, spells):
    """One airing in twenty is partial."""
    list(Airings(store).upgrade())
    chance, first_s = random.Random(1), at("01 00:00")
    for spot in range(SPOTS):
        stock(store, f"spot-{spot}", tags=(f"brand-{spot % 20}",))
    whole, cut = (airing("", 0, part, timeline=TIMELINE) for part in [(0, 10), (0, 6)])
    for number in range(FEEDS):
        feed, filed = f"feed-{number}", []
        watch(store, feed, "01 00:00", "31 12:00")
        fill_reruns(store, feed, max(airings // FEEDS // 10, 10))
        for n in range(count := -(-airings // FEEDS)):
            start, spot = (
                first_s + MONTH_S * (n + chance.random() / 2) / count,
                chance.randrange(SPOTS),
            )
            names = {
                "reference": f"spot-{spot}",
                "title": f"Spot {spot}",
                "tags": (f"brand-{spot % 20}",),
            }
            times = {"start": utc(start), "end": utc(start + 10)}
            like = cut if chance.random() < 0.05 else whole
            filed.append((start, replace(like, id=f"{number}-{n}", feed=feed, **names, **times)))
        with store.redis.pipeline(transaction=False) as writes:
            write_airings(writes, filed)
            for n in range(count := -(-spells // FEEDS)):
                start = first_s + MONTH_S * (n + chance.random() / 2) / count
                times = {"start": utc(start), "end": utc(start + 30)}
                write_coverage(
                    writes, BlindSpell(id=str(n), feed=feed, cause="source_down", **times)
                )
            writes.execute()


def measure(daemon):
    """The best of three. The daemon's CPU time is also what alerts may have to share."""
    client = httpx.Client(base_url=f"{daemon.address}/api/", timeout=300, trust_env=False)
    for name, paths in VIEWS.items():
        runs = []
        for _ in range(3):
            used, began = daemon.metric("process_cpu_seconds_total"), time.perf_counter()
            for path in "status", "summary", *paths:
                client.get(path).raise_for_status()
            wall_s = time.perf_counter() - began
            runs.append((wall_s, daemon.metric("process_cpu_seconds_total") - used))
        wall_s, cpu_s = map(min, zip(*runs, strict=True))
        print(f"{wall_s:6.3f} s {cpu_s:5.2f} s of the daemon's CPU  {name}", flush=True)


def main(
    airings=1_000_000,
    spells=100_000,
):
    with (
        tempfile.TemporaryDirectory() as name,
        UdpBroadcast() as udp,
        open_store(Settings(data_dir=Path(name, "data"))) as store,
        Product(Path(name)) as product,
    ):
        fill(store, int(airings), int(spells))
        measure(product.watch(f"live={udp.url}"))


if __name__ == "__main__":
    main(*sys.argv[1:])
