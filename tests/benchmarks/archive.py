"""Reruns and looking back from a large archive, beside the same from Redis. Linux only.

    python -m tests.benchmarks.archive SUITE WORK [--hours 0 1000 10000] [--only FEED...]

The first half of the suite's feeds is the history, among generated hours (see old_history.py) that
are kept in WORK for the next run. Each of the other feeds is then read against that history alone.
Last, a daemon watches one of them live. Use a suite with sound for the run that fills WORK.
"""

import argparse
import asyncio
import json
import os
import shutil
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from rerunwatch.core.history.reruns import RerunFinder
from rerunwatch.core.pipeline import FeedPipeline
from rerunwatch.core.recordings import read
from rerunwatch.core.references.library import Library
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.loader import key_of, load_history, loaded
from rerunwatch.daemon.history.looking_back import Backfill
from rerunwatch.daemon.history.reruns import reel_name
from rerunwatch.daemon.library.catalogue import load_catalogue
from rerunwatch.daemon.scanning.archive import ScanArchive
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import META, open_store
from rerunwatch.daemon.store.history import HistoryStore
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.text import short_hash
from tests.benchmarks import live, old_history
from tests.benchmarks.reruns import (
    from_slots,
    is_of,
    record,
    score_reruns,
    share,
    true_seconds,
    with_speeds,
)
from tests.daemon.product import Product
from tests.daemon.senders import free_udp_port
from tests.daemon.servers import Mosquitto, Redis, wait_for

WARM_UP_S = 20


def fill(store, settings, library, history):
    """Give a store the references and the history. With an archive, the history all moves there."""
    store.redis.flushdb()
    for key in library.redis.scan_iter():
        store.redis.restore(key, 0, library.redis.dump(key))
    store.redis.hset(META, "identity", old_history.STORE)
    segments = HistoryStore(store)
    for each in (segment for reel in history for segment in reel.segments):
        each.reel = reel_name("given", short_hash(each.feed))  # as the product names one
        segments.add({key_of(each): {**each.parts, "outline": each.outline()}})
    if store.archive:
        ScanArchive(store, settings, loaded(segments)).fill(0)
        segments.trim(0, 0)
        assert segments.is_empty()


def reruns_of(store, settings, path):
    loader, events = loaded(HistoryStore(store)), []
    archive = store.archive and ScanArchive(store, settings, loader)
    finder, pipeline = RerunFinder(loader.history, path.stem, path.stem), FeedPipeline(Library())
    pipeline.reruns, pipeline.keeps_history, pipeline.epoch_s = finder, True, time.time()
    for batch, outcome in read(path, pipeline):
        events += outcome.reruns
        if archive:
            archive.ask(finder, is_last=batch.last)
    return [event.rerun for event in events + pipeline.flush().reruns if event.type == "end"]


def misses(truth, name, reruns):
    score_reruns(truth, defaultdict(list, {name: reruns}), faults := [])
    return [each for each in faults if each.startswith(f"missed rerun {name} ")]


def score_later_feeds(store, settings, suite, truth, earlier, faults):
    began, due, missed, right, count = time.process_time(), 0, [], 0, 0
    later = [name for name in truth if name not in earlier]
    found = {name: reruns_of(store, settings, suite / "feeds" / f"{name}.ts") for name in later}
    cost = 1000 * (time.process_time() - began) / sum(truth[name]["seconds"] for name in later)
    for name, reruns in found.items():
        own = {each: truth[each] for each in (*earlier, name)}
        known = [each for each in reruns if each.source_feed in own]  # the rest are generated
        due, missed = due + len(misses(own, name, [])), missed + misses(own, name, known)
        right += sum(true_seconds(own, name, r) >= 0.8 * (r.end_s - r.start_s) for r in known)
        count += len(reruns)
    faults += missed
    return {
        "Later airings reported as reruns": share(due - len(missed), due),
        "Reruns that are repeated footage": share(right, count),
        "CPU for a second of a recording": f"{cost:.1f} ms",
    }


def score_looking_back(store, truth, earlier, faults):
    references, times = References(store), []
    catalogue = load_catalogue(references)
    backfill = Backfill(store, load_history(HistoryStore(store)), catalogue, catalogue)
    for id, each in references.all().items():
        began = time.monotonic(), time.process_time()
        assert asyncio.run(backfill.search({id: each.version}))
        times.append((time.monotonic() - began[0], time.process_time() - began[1]))
    logged, due, found = list(Airings(store).find()), 0, 0
    for name in earlier:
        for airing in (each for each in truth[name]["airings"] if each["reference"]):
            reports = [each for each in logged if each.feed == name and is_of(each, airing)]
            logged = [each for each in logged if each not in reports]
            due, found = due + 1, found + bool(reports)
            faults += [f"not found later {name} {airing}"] * (not reports)
    faults += [f"false later {each.feed} {each.reference} {each.start_s}" for each in logged]
    (middle, worst), (_, worst_cpu) = np.percentile(times, [50, 100], axis=0).T
    return {
        "Past airings found later": f"{share(found, due)}, {len(logged)} false",
        "A look back: median, worst": f"{middle:.2f} s, {worst:.2f} s ({worst_cpu:.2f} s of CPU)",
    }


def watch(product, path, seconds):
    began, port = time.monotonic(), free_udp_port()
    daemon = product.watch(f"live=udp://127.0.0.1:{port}", started="Metrics: ")
    try:
        wait_for(lambda: daemon.get("/-/ready")[0] == 200 and daemon.metric("history_loaded"))
        ready_s, pid = time.monotonic() - began, daemon.process.pid
        (sender := live.Sender(path, 1, port)).start()
        time.sleep(WARM_UP_S)
        first_s = live.used_s(live.family(pid))
        time.sleep(seconds)
        last_s, megabytes = live.used_s(live.family(pid)), live.megabytes(live.family(pid))
        own, sender.done = daemon.metric("process_resident_memory_bytes") / 1e6, True
        assert daemon.metric("feed_up", feed="live") and not daemon.metric("archive_failing")
    finally:
        daemon.stop()
    return {
        "Ready after": f"{ready_s:.1f} s",
        "Memory: the daemon, and with its workers": f"{own:.0f} MB, {megabytes:.0f} MB",
        "CPU for a second of one live feed": f"{1000 * (last_s - first_s) / seconds:.1f} ms",
    }


def generated(work, history, hours, copy):
    """Lance never changes a file, so links are as good as a copy."""
    if not (kept := work / str(hours)).exists():
        shutil.rmtree(unfinished := work / "unfinished", ignore_errors=True)
        old_history.generate(unfinished, history, hours)
        unfinished.rename(kept)
    return str(shutil.copytree(kept, copy, copy_function=os.link))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--hours", nargs="+", type=int, default=[0, 1000, 10000], help="0 is Redis")
    parser.add_argument("--only", nargs="+", metavar="FEED", help="of the suite's feeds")
    parser.add_argument("--live", type=float, default=120, metavar="SECONDS")
    parser.add_argument("--verbose", action="store_true", help="list each fault")
    arguments = parser.parse_args()
    suite, work = arguments.suite, arguments.work.absolute()
    truth = json.loads((suite / "truth.json").read_text())
    truth = with_speeds(truth) if "no-airings" in truth else from_slots(truth)
    truth = {name: truth[name] for name in arguments.only or truth}
    earlier, last = [*truth][: len(truth) // 2], suite / "feeds" / f"{[*truth][-1]}.ts"
    work.mkdir(parents=True, exist_ok=True)
    history = record(suite, earlier, Library())[0]
    with (
        tempfile.TemporaryDirectory(dir=work) as folder,
        Redis(Path(folder, "references"), "appendonly no") as references,
        Redis(Path(folder, "redis"), "appendonly no") as server,
        Mosquitto(Path(folder, "broker")) as broker,
        open_store(Settings(redis_url=references.url)) as library,
    ):
        Product(Path(folder), redis_url=references.url).run("add", suite / "references")
        for hours in arguments.hours:
            places, faults = {"redis_url": server.url, "mqtt_url": broker.url}, []
            if hours:
                places["archive"] = generated(work, history, hours, Path(folder, str(hours)))
            with open_store(settings := Settings(**places)) as store:
                fill(store, settings, library, history)
                rows = score_later_feeds(store, settings, suite, truth, earlier, faults)
                rows |= score_looking_back(store, truth, earlier, faults)
                if arguments.live:
                    rows |= watch(Product(Path(folder), **places), last, arguments.live)
            print(f"\nFrom an archive of {hours:,} generated hours" if hours else "From Redis")
            print(*(f"  {name}: {value}" for name, value in rows.items()), sep="\n", flush=True)
            if arguments.verbose:
                print(*faults, sep="\n")


if __name__ == "__main__":
    main()
