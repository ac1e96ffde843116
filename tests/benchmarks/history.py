"""What history costs in Redis, in matching and in looking back, and that expiry frees it.

    python -m tests.benchmarks.history RECORDING... [--feeds 10]

The recordings are watched in turn. Then generated segments (see padding.py) make up a week.
"""

import argparse
import signal
import tempfile
import time
from pathlib import Path
from statistics import median

from msgspec.structs import replace

from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.files import batches
from rerunwatch.core.history.history import History
from rerunwatch.core.history.reruns import RerunFinder
from rerunwatch.core.sources.source import Source
from rerunwatch.core.synthetic import encode
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.loader import load_history
from rerunwatch.daemon.library import indexing
from rerunwatch.daemon.store.connection import open_store
from rerunwatch.daemon.store.history import HistoryStore
from rerunwatch.daemon.store.references import References
from tests.benchmarks.padding import pad_history
from tests.daemon.product import Product
from tests.daemon.senders import SPOTS, HttpBroadcast, channel, pictures
from tests.daemon.servers import Mosquitto, Redis, Subscriber, wait_for


def megabytes(store):
    return store.redis.info("memory")["used_memory"] / 1e6


def cost_in_redis(product, store, recordings):
    for recording in recordings:
        product.run("watch", recording)
    history = HistoryStore(store)
    hours = sum(s.end_s - s.start_s for r in load_history(history) for s in r.segments) / 3600
    print(f"{hours:.2f} feed-hours, with {len(history.reruns())} reruns. MB an hour:")
    used = {
        kind: sum(store.redis.memory_usage(key, 0) for key in store.redis.keys(f"*:{kind}*"))
        for kind in ("segment", "history", "thumbnail")
    }
    used |= {"all": sum(used.values()), "as the budget counts it": history.trim(10**12, 1e9).bytes}
    print({kind: round(size / 1e6 / hours, 3) for kind, size in used.items()})


def cost_of_copies(recording, airings=1000, length_s=15):
    with Source(recording) as source:
        spot = []
        for batch in batches(source, Analyser()):
            spot.append(batch)
            if batch.newest_s > length_s:
                break
    history, costs, found = History(), [], 0
    for number in range(airings + 20):
        began, finder = time.process_time(), RerunFinder(history, "one", str(number))
        events = [event for batch in spot for event in finder.push(batch, 600.0 * number, [])]
        found += any(event.type == "end" for event in events + finder.flush())
        costs.append(1000 * (time.process_time() - began))
    print(
        f"A spot's 3rd to 22nd airing: {median(costs[2:22]):.1f} ms of CPU; its 1,001st to 1,020th:"
        f" {median(costs[airings:]):.1f} ms. {found} of {len(costs) - 1} were reruns"
    )


def alert_delays(subscriber, http, meanwhile):
    """For each spot, from the sending of its first picture to its alert's arrival."""
    before = len(subscriber.received)
    http.hang_up()
    wait_for(http.has_listener)
    http.play(channel((1, 2), *SPOTS, (2, 3), size=(160, 90)))
    began = time.monotonic()
    while http.position_s < 28:
        meanwhile()
    http.join()
    starts = [m for m in subscriber.received[before:] if m.topic.endswith("airing")]
    starts = [m for m in starts if b'"type":"start"' in m.payload]
    return [round(m.timestamp - began - 2 - 8 * n, 2) for n, m in enumerate(starts)]


def looking_back(product, store, broker, recording, feeds):
    references, times = References(store), []
    for name in SPOTS:
        encode(pictures(name), product.folder / f"{name}.mp4", "h264")
        product.run("add", product.folder / f"{name}.mp4")
    request = indexing.Request(recording, "spot", in_s=60, out_s=90)
    spot = indexing.prepare(request, None, lambda *_: None)
    pad_history(store, feeds, store)
    (config := product.folder / "settings.toml").write_text("")

    def look_back():
        began = time.monotonic()
        references.put(replace(spot.reference, sha256=str(began)), spot.parts)
        wait_for(lambda: not references.unsearched())
        times.append(time.monotonic() - began)

    with HttpBroadcast() as http, Subscriber(broker.port) as subscriber:
        began, daemon = time.monotonic(), product.watch(f"live={http.url}", "--config", config)
        print(f"Watching after {time.monotonic() - began:.1f} s")
        wait_for(lambda: time.sleep(1) or daemon.metric("history_loaded"), 3600)

        def state():
            cpu, rss = map(
                daemon.metric, ("process_cpu_seconds_total", "process_resident_memory_bytes")
            )
            pieces = daemon.metric("history_pieces")
            sizes = f"{rss / 1e6:.0f} MB in the daemon, {megabytes(store):.0f} MB in Redis"
            return f"{pieces:.0f} pieces, {sizes}, {cpu:.0f} s of CPU so far"

        print(f"A week of {feeds} feeds loaded after {time.monotonic() - began:.0f} s: {state()}")
        print(
            "Alerts, s after each spot's start:",
            alert_delays(subscriber, http, lambda: time.sleep(0.1)),
        )
        print("The same while looking back:", alert_delays(subscriber, http, look_back))
        found = len(product.json("airings", "--reference", "spot"))
        print(f"{len(times)} searches: median {median(times):.2f} s, worst {max(times):.2f} s")
        print(f"Past airings stored: {found}")
        config.write_text("history_days = 0.000001")
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: time.sleep(1) or not daemon.metric("history_pieces"), 3600)
        print("After expiry:", state())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="+", type=Path)
    parser.add_argument("--feeds", type=int, default=10)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Redis(Path(folder, "redis"), "appendonly no") as server,
        Mosquitto(Path(folder, "broker")) as broker,
        open_store(Settings(redis_url=server.url)) as store,
        Product(Path(folder), redis_url=server.url, mqtt_url=broker.url) as product,
    ):
        product.settings["history_mb"] = 100_000
        cost_in_redis(product, store, arguments.recordings)
        looking_back(product, store, broker, arguments.recordings[0], arguments.feeds)
    cost_of_copies(arguments.recordings[0])


if __name__ == "__main__":
    main()
