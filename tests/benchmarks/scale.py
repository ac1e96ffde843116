"""A large library: look-up, the time to be ready, Redis's memory, and what is found.

    python -m tests.benchmarks.scale SUITE [--hours 10 100 1000] [--history 30] [--only FEED...]

Generated signatures (see padding.py) pad the suite's references, and at the last size a week's
history. That needs about 15 GB of memory. The padding has no posters, lettering or sound.
"""

import argparse
import contextlib
import gc
import json
import tempfile
import time
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path

import numpy as np

from rerunwatch.core.recordings import scan
from rerunwatch.daemon.cli.options import importing
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.loader import load_history
from rerunwatch.daemon.library.catalogue import load_catalogue
from rerunwatch.daemon.store.connection import open_store
from rerunwatch.daemon.store.history import HistoryStore
from rerunwatch.daemon.store.references import References
from tests.benchmarks.padding import pad_history, pad_library
from tests.benchmarks.suite.score import Tally, score_feed
from tests.core.watching import watched
from tests.daemon.product import Product
from tests.daemon.senders import HttpBroadcast
from tests.daemon.servers import Mosquitto, Redis, wait_for


def score(truth, events):
    tally = Tally()
    for name, feed in truth.items():
        reports = [asdict(event.airing) for event in events[name] if event.type == "end"]
        tally += score_feed(feed["airings"], reports)
    return f"found {tally.found}/{tally.aired}, {tally.false} false"


class Stopwatch:
    def __init__(self):
        self._times = []

    @contextlib.contextmanager
    def __call__(self):
        wall, cpu = time.perf_counter(), time.thread_time()
        yield
        self._times.append((time.perf_counter() - wall, time.thread_time() - cpu))

    def __str__(self):
        (wall, cpu), (late_wall, late_cpu) = 1000 * np.percentile(self._times, [50, 99], axis=0)
        return f"median {wall:.2f} ms, p99 {late_wall:.2f} ms (CPU {cpu:.2f} and {late_cpu:.2f})"


def match(store, suite, truth):
    """As `watch` does, with a cold cache. A look-up includes what it fetches."""
    with importing():
        library = load_catalogue(References(store)).library
        library.index.settle()
        history = load_history(HistoryStore(store))
        history.settle()
    references, past, events, reruns = Stopwatch(), Stopwatch(), defaultdict(list), []
    paths = {name: suite / "feeds" / f"{name}.ts" for name in truth}
    history.pictures.firsts, epoch_s = past()(history.pictures.firsts), time.time()
    for number, (name, path) in enumerate(paths.items()):
        own_epoch_s = epoch_s + 3600 * number
        for _, outcome in watched(path, library, history, name, own_epoch_s, on_lookup=references):
            events[name] += outcome.airings
            reruns += outcome.reruns
    print(f"  {score(truth, events)}; {sum(event.type == 'end' for event in reruns)} reruns")
    began_s = time.thread_time()
    while library.key_frame_index() is None:
        pass
    print(f"  single pictures indexed in {time.thread_time() - began_s:.1f} s of CPU")
    print("  skimming:", score(truth, {name: scan(paths[name], library) for name in paths}))
    print(f"  look-up among references: {references}\n  look-up in the history: {past}")
    del library, history
    gc.collect()


def start(product):
    def cost():
        cpu_s = daemon.metric("process_cpu_seconds_total")
        size = daemon.metric("process_resident_memory_bytes") / 1e6
        return f"after {time.monotonic() - began:.1f} s ({cpu_s:.1f} s of CPU), {size:.0f} MB"

    with HttpBroadcast() as http:
        began, daemon = time.monotonic(), product.watch(f"live={http.url}", started="Metrics: ")
        wait_for(lambda: time.sleep(0.2) or daemon.get("/-/ready")[0] == 200, 3600)
        print("  ready", cost())
        wait_for(lambda: time.sleep(1) or daemon.metric("history_loaded"), 3600)
        print(f"  {daemon.metric('history_pieces'):.0f} pieces of history loaded", cost())
        daemon.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--hours", nargs="+", type=float, default=[10, 100, 1000])
    parser.add_argument("--history", type=int, default=30, metavar="FEEDS")
    parser.add_argument("--only", nargs="+", metavar="FEED", help="of the suite's feeds")
    arguments = parser.parse_args()
    suite = arguments.suite
    truth = json.loads((suite / "truth.json").read_text())
    truth = {name: truth[name] for name in arguments.only or truth}
    with (
        tempfile.TemporaryDirectory() as folder,
        Redis(Path(folder, "redis"), "appendonly no") as server,
        Mosquitto(Path(folder, "broker")) as broker,
        open_store(Settings(redis_url=server.url)) as store,
    ):
        product = Product(Path(folder), redis_url=server.url, mqtt_url=broker.url)
        product.settings["history_mb"] = 100_000
        product.run("add", suite / "references")
        real = list(References(store).all().values())
        used = sum(store.redis.memory_usage(key, samples=0) for key in store.redis.keys("*"))
        size = used / 1e6 / (sum(each.duration_s for each in real) / 3600)
        print(f"The suite's {len(real)} references alone: {size:.1f} MB of Redis an hour")
        match(store, suite, truth)
        for wanted in arguments.hours:
            held = sum(each.duration_s for each in References(store).all().values()) / 3600
            pad_library(store, real, wanted - held)
            lengths = [each.duration_s for each in References(store).all().values()]
            print(f"{sum(lengths) / 3600:.0f} hours, {len(lengths)} references")
            match(store, suite, truth)
            start(product)
        if arguments.history:
            with Redis(Path(folder, "real"), "appendonly no") as other:
                product.run("watch", suite / "feeds/no-airings.ts", "--redis-url", other.url)
                with open_store(Settings(redis_url=other.url)) as source:
                    pad_history(store, arguments.history, source)
            print(f"Beside a week of {arguments.history} feeds")
            match(store, suite, truth)
            start(product)


if __name__ == "__main__":
    main()
