"""What a long list of feeds costs a daemon that watches few of them itself.

    python -m tests.benchmarks.sharing [FEEDS [OTHERS]]

One real daemon with `max_feeds = 1` first has the list to itself, so it reports all the other feeds
as without room. Then made-up daemons hold those feeds: they keep real locks, and watch nothing.
"""

import sys
import tempfile
import time
from pathlib import Path

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.store.connection import open_store
from rerunwatch.daemon.store.locks import Locks, Presence
from tests.daemon.product import Product
from tests.daemon.senders import HttpBroadcast
from tests.daemon.servers import Mosquitto, Redis, Subscriber, wait_for

IDLE_S = 15


def main(feeds=5000, others=10):
    names = [f"feed-{number}" for number in range(int(feeds))]
    with (
        tempfile.TemporaryDirectory() as name,
        Redis(folder := Path(name)) as server,
        Mosquitto(folder / "broker", "allow_anonymous true\npersistence false") as broker,
        Subscriber(broker.port) as subscriber,
        HttpBroadcast() as http,
        open_store(Settings(redis_url=server.url)) as store,
        Product(folder, redis_url=server.url, mqtt_url=broker.url) as product,
    ):
        entries = (f"#EXTINF:0,{name}\n{http.url}/{name}?token=1\n" for name in names)
        (folder / "list.m3u").write_text("".join(entries))
        product.settings |= {"max_feeds": 1, "home_assistant": True, "timeout_s": 3600}
        daemon = product.watch("--channels", folder / "list.m3u")

        def cpu_s():
            redis = store.redis.info("cpu")
            own = daemon.metric("process_cpu_seconds_total")
            return own, redis["used_cpu_sys"] + redis["used_cpu_user"]

        def measure(what, work):
            before = cpu_s()
            work()
            own, redis = (now - then for now, then in zip(cpu_s(), before, strict=True))
            print(f"{what}: {own:.2f} s of the daemon's CPU, {redis:.2f} s of Redis's", flush=True)

        def is_reported():
            time.sleep(1)
            return len(subscriber.on("+/state", cause="no_room")) == len(names) - 1

        def hold(seconds):
            for _ in range(seconds):
                for locks in holders:
                    locks.renew(Presence())
                time.sleep(1)

        print(f"starting: {cpu_s()[0]:.2f} s of the daemon's CPU")
        measure("reporting them as without room", lambda: wait_for(is_reported, 600))
        holders = [Locks(store, f"other-{number}") for number in range(int(others))]
        for number, locks in enumerate(holders):
            wait_for(lambda locks=locks, n=number: locks.take(names[1 + n :: len(holders)]))
        hold(3)
        measure(f"{IDLE_S} s while others hold them", lambda: hold(IDLE_S))
        for path in "summary", "feeds?order=trouble&limit=300", "timeline":
            measure(f"/api/{path}", lambda path=path: daemon.get(f"/api/{path}"))
        print("lines of metrics:", daemon.get("/metrics")[1].count("\n"))
        print(f"memory: {daemon.metric('process_resident_memory_bytes') / 1e6:.0f} MB")
        print("lines of log:", daemon.log.count("\n"))


if __name__ == "__main__":
    main(*sys.argv[1:])
