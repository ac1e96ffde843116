"""Kills and outages at random while known airings play in real time.

    python -m tests.benchmarks.faults [--faults 50] [--seed 1]

Passes if each airing is stored once and delivered, or lies in a recorded blind spell, and nothing
else is stored. An airing lies in a spell if no stretch of it that counts as watched is long enough
to be reported.
"""

import argparse
import contextlib
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from math import inf
from pathlib import Path

from rerunwatch.core.synthetic import encode
from tests.daemon.product import Product, timestamp
from tests.daemon.senders import HttpBroadcast, UdpBroadcast, channel, pictures
from tests.daemon.servers import Mosquitto, Redis, Subscriber, wait_for

SPOT_S, FILLER_S = 10, 3
SEEDS = range(200, 212)
SHORTEST_REPORTED_S = 4.0
MEAN_GAP_S = 8
KINDS = (
    "kill daemon",
    "stop daemon",
    "kill decoder",
    "kill redis",
    "kill mosquitto",
    "lose source",
)


class Rig:
    def __init__(self, folder, stack):
        self.redis = stack.enter_context(Redis(folder / "redis"))
        self.broker = stack.enter_context(Mosquitto(folder / "mosquitto"))
        self.subscriber = stack.enter_context(Subscriber(self.broker.port))
        self.product = Product(folder, redis_url=self.redis.url, mqtt_url=self.broker.url)
        self.sources = {
            "udp": stack.enter_context(UdpBroadcast()),
            "http": stack.enter_context(HttpBroadcast()),
        }
        self.daemon = None
        self.repairs = {}  # what is broken, and when it is put right
        stack.callback(lambda: self.daemon and self.daemon.kill())

    def start_daemon(self):
        self.repair("redis")  # a daemon does not start without it
        feeds = (f"{name}={source.url}" for name, source in self.sources.items())
        self.daemon = self.product.watch(*feeds, "--name", "bench")

    def strike(self, kind, rng):
        part = kind.split()[1]
        self.repair("daemon" if part == "decoder" else part)
        if kind == "kill daemon":
            self.daemon.kill()
            mend = self.start_daemon
        elif kind == "stop daemon":
            self.daemon.process.terminate()
            self.daemon.process.wait()
            mend = self.start_daemon
        elif part == "decoder":
            with contextlib.suppress(ProcessLookupError):
                os.kill(rng.choice(wait_for(self.daemon.workers)), signal.SIGKILL)
            return
        elif part == "source":
            source = rng.choice(list(self.sources.values()))
            source.muted = True

            def mend():
                source.muted = False
        else:
            server = self.redis if part == "redis" else self.broker
            server.kill()
            mend = server.start
        self.repairs[part] = (time.time() + rng.uniform(0, 14), mend)

    def repair(self, part):
        if part in self.repairs:
            self.repairs.pop(part)[1]()

    def run_until(self, moment):
        while time.time() < moment:
            for part in [part for part, (due, _) in self.repairs.items() if due < time.time()]:
                self.repair(part)
            time.sleep(0.1)


def longest_watched_s(start, end, spells):
    longest = 0.0
    for spell in spells:
        longest = max(longest, min(timestamp(spell["start"]), end) - start)
        start = max(start, timestamp(spell["end"]) if spell["end"] else inf)
    return max(longest, end - start)


def judge(rig, feed, truth):
    tally, began = Counter(), rig.sources[feed].began
    unclaimed = rig.product.json("airings", "--feed", feed)
    spells = rig.product.json("blind-spells", "--feed", feed)
    delivered = {end["id"] for end in rig.subscriber.on(f"{feed}/airing", type="end")}
    for reference, start_s in truth:
        start, end = began + start_s, began + start_s + SPOT_S
        records = [
            airing
            for airing in unclaimed
            if airing["reference"] == reference and start - 2 < timestamp(airing["start"]) < end
        ]
        unclaimed = [airing for airing in unclaimed if airing not in records]
        watched_s = longest_watched_s(start, end, spells)
        if len(records) > 1:
            verdict = "FAULT: doubled"
        elif records and records[0]["id"] not in delivered:
            verdict = "FAULT: not delivered"
        elif records:
            verdict = (
                f"stored once and delivered, {'whole' if records[0]['complete'] else 'partial'}"
            )
        elif watched_s < SHORTEST_REPORTED_S:
            verdict = f"in a blind spell{' but for an edge' if watched_s > 0 else ''}"
        else:
            verdict = "FAULT: lost"
        if verdict.startswith("FAULT"):
            print(verdict, feed, reference, time.ctime(start), watched_s, records)
        tally[verdict] += 1
    return tally + Counter({"FAULT: false": len(unclaimed)})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder to keep the logs and data in")
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    gaps = [rng.uniform(0, 2 * MEAN_GAP_S) for _ in range(arguments.faults)]
    count = round(sum(gaps) / (SPOT_S + FILLER_S)) + 2
    aired = [rng.choice(SEEDS) for _ in range(count)]
    truth = [(str(seed), FILLER_S + n * (SPOT_S + FILLER_S)) for n, seed in enumerate(aired)]
    schedule = [item for n, seed in enumerate(aired) for item in ((n, FILLER_S), (seed, SPOT_S))]
    stream = channel(*schedule, (count, 120), size=(160, 90))
    with contextlib.ExitStack() as stack:
        folder = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        rig = Rig(folder, stack)
        (spots := folder / "spots").mkdir()
        for seed in SEEDS:
            encode(pictures((seed, SPOT_S)), spots / f"{seed}.mp4", "h264")
        rig.product.run("add", spots)
        rig.start_daemon()
        for source in rig.sources.values():
            wait_for(source.has_listener)
            source.play(stream)
        moment, struck = time.time(), Counter()
        for gap_s in gaps:
            rig.run_until(moment := moment + gap_s)
            rig.strike(kind := rng.choice(KINDS), rng)
            struck[kind] += 1
            print(time.strftime("%X"), kind, file=sys.stderr)
        rig.run_until(max(time.time() + 20, rig.sources["http"].began + truth[-1][1] + SPOT_S + 10))
        wait_for(lambda: rig.daemon.metric("outbox_messages") == 0)
        tally = sum((judge(rig, feed, truth) for feed in rig.sources), Counter())
    for name, number in (*sorted(struck.items()), *sorted(tally.items())):
        print(f"{number:4}  {name}")
    sys.exit(any(verdict.startswith("FAULT") for verdict in tally))


if __name__ == "__main__":
    main()
