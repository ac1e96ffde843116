"""Kills and outages at random while known airings play in real time.

    python -m tests.benchmarks.faults [--faults 50] [--seed 1] [--kinds "pause machine,kill redis"]

Passes if each airing is stored once and delivered, or lies in a recorded blind spell, and nothing
else is stored. An airing lies in a spell if no stretch of it that counts as watched is long enough
to be reported. `reconcile` must not say `missed` of a spot that aired, nor `aired` of one that did
not. A hundred faults take about twelve minutes. It needs libfaketime.

A paused machine is shown as the machine sees it: the world leaps ahead, and the clock follows some
seconds later. The daemon is not killed while its clock is wrong, as no later one could know that.

With `--archive`, all history moves at once to a real S3 server, which is killed too. Each segment
that Redis was seen to hold must end up there once. That needs SeaweedFS's `weed`.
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
from functools import partial
from math import inf
from pathlib import Path

import redis

from rerunwatch.core.synthetic import encode
from rerunwatch.daemon.config.buckets import s3_options
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.times.moments import utc
from tests.benchmarks.world import FakeClock, HlsBroadcast
from tests.daemon.product import Product, timestamp
from tests.daemon.senders import HttpBroadcast, UdpBroadcast, channel, pictures
from tests.daemon.servers import Mosquitto, Redis, SeaweedFS, Subscriber, wait_for

SPOT_S, FILLER_S = 10, 3
SEEDS = range(200, 206)
SHORTEST_REPORTED_S = 4.0
MEAN_GAP_S = 6.5
LONGEST_FAULT_S = 14
PAUSES_S = range(5, 25)
NOTICED_S = 5  # a step of the clock has been dealt with by then
LOADED_S = 3  # from a reference's being stored to its being looked for
LEAST_STORED = 0.25  # of the airings; a daemon that is always blind proves nothing
TOLERANCE_S = 4
KINDS = (
    "kill daemon",
    "stop daemon",
    "kill decoder",
    "kill redis",
    "kill mosquitto",
    "lose source",
    "pause machine",
    "step clock",
    "empty folder",
    "drop segments",
)


class Rig:
    def __init__(self, folder, stack, archive):
        self.redis = stack.enter_context(Redis(folder / "redis"))
        self.broker = stack.enter_context(Mosquitto(folder / "mosquitto"))
        self.subscriber = stack.enter_context(Subscriber(self.broker.port))
        self.product = Product(folder, redis_url=self.redis.url, mqtt_url=self.broker.url)
        self.s3, self.segments = archive and stack.enter_context(SeaweedFS(folder / "s3")), set()
        if self.s3:
            self.product.settings |= self.s3.settings | {"archive": self.s3.url, "history_mb": 1e-4}
        self.clock, self.leapt_s = FakeClock(folder), 0
        self.product.launcher = self.clock.launcher
        self.spots, self.emptied = folder / "spots", []
        self.emptied_at = None  # until every spot is in the library again
        self.sources = {
            "udp": stack.enter_context(UdpBroadcast()),
            "http": stack.enter_context(HttpBroadcast()),
            "hls": stack.enter_context(HlsBroadcast(folder / "hls")),
        }
        self.daemon, self.daemons = None, []
        self.repairs = {}  # what is broken, and when it is put right
        stack.callback(lambda: self.daemon and self.daemon.kill())

    def start_daemon(self):
        self.repair("redis")  # a daemon does not start without it
        feeds = (f"{name}={source.url}" for name, source in self.sources.items())
        options = "--name", "bench", "--references", self.spots
        self.daemon = self.product.watch(*feeds, *options, indexed=False)
        self.daemons.append(self.daemon)

    def now(self):
        return time.time() + self.leapt_s

    def began(self, feed):
        return self.sources[feed].began + self.leapt_s

    def pause(self, seconds):
        """What is pushed at a paused machine is lost. What it pulls waits on the server."""
        muted = {name: self.sources[name].muted for name in ("udp", "http")}
        for name in muted:
            self.sources[name].muted = True
        self.leapt_s += seconds
        for source in self.sources.values():
            source.began -= seconds
        time.sleep(0.1)
        for name in muted:
            self.sources[name].muted = muted[name]

    def right_clock(self):
        self.clock.set(self.leapt_s)
        self.repairs["step"] = (0, partial(sleep_until, time.time() + NOTICED_S))

    def empty_folder(self):
        (away := self.spots.with_name("away")).mkdir(exist_ok=True)
        self.emptied_at = self.emptied_at or self.now()
        for file in list(self.spots.iterdir()):
            file.rename(away / file.name)

        def mend():
            for file in list(away.iterdir()):
                file.rename(self.spots / file.name)

        return mend

    def is_down(self, feed):
        states = self.subscriber.on(f"{feed}/state")
        return bool(states) and states[-1]["state"] == "down"

    def has_every_spot(self):
        with contextlib.suppress(redis.RedisError), self.redis.client() as client:
            return client.hlen("rerunwatch:references") == len(SEEDS)
        return False

    def strike(self, kind, rng):
        part = kind.split()[1].replace("machine", "clock")
        if part in ("daemon", "clock"):
            for earlier in ("daemon", "clock", "step"):
                self.repair(earlier)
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
        elif kind == "pause machine":
            self.pause(rng.choice(PAUSES_S))
            mend = self.right_clock
        elif kind == "step clock":
            self.clock.set(self.leapt_s + rng.choice((-1, 1)) * rng.choice((40, 600, 3600)))
            mend = self.right_clock
        elif part == "folder":
            mend = self.empty_folder()
        elif part == "segments":
            self.sources["hls"].dropping = True
            mend = partial(setattr, self.sources["hls"], "dropping", False)
        elif part == "source":
            source = rng.choice(list(self.sources.values()))
            source.muted = True

            def mend():
                source.muted = False
        elif part == "s3":
            self.s3.kill()
            mend = self.s3.launch  # it takes many seconds to be ready, in which faults go on
        else:
            server = self.redis if part == "redis" else self.broker
            server.kill()
            mend = server.start
        self.repairs[part] = (time.time() + rng.uniform(0, LONGEST_FAULT_S), mend)

    def repair(self, part):
        if part in self.repairs:
            self.repairs.pop(part)[1]()

    def run_until(self, moment):
        while time.time() < moment:
            for part in [part for part, (due, _) in self.repairs.items() if 0 < due < time.time()]:
                self.repair(part)
            mended = "folder" not in self.repairs and "redis" not in self.repairs
            if self.emptied_at and mended and self.has_every_spot():
                self.emptied.append((self.emptied_at, self.now() + LOADED_S))
                self.emptied_at = None
            if self.s3:
                self.note_segments()
            time.sleep(0.1)

    def note_segments(self):
        """Returns whether Redis has any."""
        with contextlib.suppress(redis.RedisError), self.redis.client() as client:
            keys = {key.decode() for key in client.scan_iter("rerunwatch:segment:*", 10_000)}
            self.segments |= keys
            return bool(keys)
        return True


def sleep_until(moment):
    time.sleep(max(0, moment - time.time()))


def longest_watched_s(start, end, spells):
    longest = 0.0
    for first, last in sorted(spells):
        longest = max(longest, min(first, end) - start)
        start = max(start, last)
    return max(longest, end - start)


def judge(rig, feed, truth):
    tally, began = Counter(), rig.began(feed)
    unclaimed = rig.product.json("airings", "--feed", feed)
    spells = [
        (timestamp(spell["start"]), timestamp(spell["end"]) if spell["end"] else inf)
        for spell in rig.product.json("blind-spells", "--feed", feed)
    ]
    delivered = {end["id"] for end in rig.subscriber.on(f"{feed}/airing", type="end")}
    for reference, start_s in truth:
        start, end = began + start_s, began + start_s + SPOT_S
        records = [
            airing
            for airing in unclaimed
            if airing["reference"] == reference and start - 2.5 < timestamp(airing["start"]) < end
        ]
        unclaimed = [airing for airing in unclaimed if airing not in records]
        watched_s = longest_watched_s(start, end, spells)
        if len(records) > 1:
            verdict = "FAULT: doubled"
        elif records and not records[0]["found_later"] and records[0]["id"] not in delivered:
            verdict = "FAULT: not delivered"
        elif records and records[0]["found_later"]:
            verdict = "stored once, by looking back"
        elif records:
            verdict = (
                f"stored once and delivered, {'whole' if records[0]['complete'] else 'partial'}"
            )
        elif watched_s < SHORTEST_REPORTED_S:
            verdict = f"in a blind spell{' but for an edge' if watched_s > 0 else ''}"
        elif longest_watched_s(start, end, spells + rig.emptied) < SHORTEST_REPORTED_S:
            verdict = "while the folder was empty"
        else:
            verdict = "FAULT: lost"
        if verdict.startswith("FAULT"):
            print(verdict, feed, reference, utc(start), watched_s, records)
        tally[verdict] += 1
    for airing in unclaimed:
        print("FAULT: false", airing)
    return tally + Counter({"FAULT: false": len(unclaimed)})


def judge_archive(rig):
    from rerunwatch.daemon.archive.database import Database

    wait_for(lambda: not rig.note_segments(), 300)
    with Database(rig.s3.url, s3_options(Settings(**rig.s3.settings))).blocks() as blocks:
        rows = (row for block in blocks for row in block.select("segments", ["key"]).to_list())
        times = Counter(row["key"] for row in rows)
    verdicts = {0: "FAULT: a segment was not archived", 1: "segments archived once"}
    keys = rig.segments | times.keys()
    return Counter(verdicts.get(times[key], "FAULT: a segment was doubled") for key in keys)


def reconcile(rig, truth):
    """Books each slot twice: for the spot that aired, and for one that aired nowhere near it."""
    bookings = []
    for feed in rig.sources:
        for number, (reference, start_s) in enumerate(truth):
            near = {each for each, _ in truth[max(0, number - 1) : number + 2]}
            others = [str(seed) for seed in SEEDS if str(seed) not in near]
            when = utc(rig.began(feed) + start_s).strftime("%Y-%m-%dT%H:%M:%SZ")
            other = others[number % len(others)]
            bookings += [(feed, reference, when, True), (feed, other, when, False)]
    rows = ["feed,spot,start", *(",".join(booking[:3]) for booking in bookings)]
    (schedule := rig.product.folder / "schedule.csv").write_text("\n".join(rows))
    margins = "--tolerance", f"{TOLERANCE_S}s", "--reach", f"{TOLERANCE_S}s"
    tally = Counter()
    findings = rig.product.json("reconcile", schedule, *margins)
    for (*booking, aired), finding in zip(bookings, findings[: len(bookings)], strict=True):
        right = ("aired", "partial", "not watched") if aired else ("missed", "not watched")
        verdict = f"reconcile: {finding['verdict']}, of one that {'aired' if aired else 'did not'}"
        if finding["verdict"] not in right:
            print(verdict := f"FAULT: {verdict}", *booking)
        tally[verdict] += 1
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kinds", default=",".join(KINDS), help="of fault, with commas")
    parser.add_argument("--archive", action="store_true", help="add one, and the kind `kill s3`")
    parser.add_argument("--keep", type=Path, help="a new folder to keep the logs and data in")
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    gaps = [rng.uniform(0, 2 * MEAN_GAP_S) for _ in range(arguments.faults)]
    kinds = arguments.kinds.split(",") + ["kill s3"] * arguments.archive
    plan = [kind for _ in gaps[:: len(kinds)] for kind in rng.sample(kinds, len(kinds))]
    plan = plan[: len(gaps)]
    length_s = sum(gaps) + plan.count("pause machine") * max(PAUSES_S)
    count = round(length_s / (SPOT_S + FILLER_S)) + 2
    aired = [rng.choice(SEEDS) for _ in range(count)]
    truth = [(str(seed), FILLER_S + n * (SPOT_S + FILLER_S)) for n, seed in enumerate(aired)]
    schedule = [item for n, seed in enumerate(aired) for item in ((n, FILLER_S), (seed, SPOT_S))]
    stream = channel(*schedule, (count, 60), size=(160, 90))
    with contextlib.ExitStack() as stack:
        folder = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        rig = Rig(folder, stack, arguments.archive)
        rig.spots.mkdir()
        for seed in SEEDS:
            encode(pictures((seed, SPOT_S)), rig.spots / f"{seed}.mp4", "h264")
        rig.start_daemon()
        wait_for(lambda: " is indexed" in rig.daemon.log, 600)
        assert rig.has_every_spot(), rig.daemon.log
        for source in rig.sources.values():
            wait_for(source.has_listener)
            source.play(stream)
        moment, struck = time.time(), Counter()
        for gap_s, kind in zip(gaps, plan, strict=True):
            rig.run_until(moment := moment + gap_s)
            rig.strike(kind, rng)
            struck[kind] += 1
            print(utc(rig.now()).strftime("%X"), kind, file=sys.stderr)
        rig.run_until(time.time() + LONGEST_FAULT_S + 2 * NOTICED_S)
        # What airs from here on is not judged, so the sources need not be played to their end.
        truth = [each for each in truth if rig.began("udp") + each[1] < rig.now()]
        last = rig.began("hls") + truth[-1][1] + SPOT_S
        rig.run_until(last + 1 - rig.leapt_s)
        for source in rig.sources.values():
            source.muted = True
        rig.run_until(time.time() + NOTICED_S)
        deadline = time.time() + 300
        while rig.emptied_at:
            assert time.time() < deadline, "the folder was not indexed again"
            rig.run_until(time.time() + LOADED_S)
        # The last airing ends only when its silent source is given up.
        wait_for(lambda: all(rig.is_down(feed) for feed in rig.sources), 120)
        wait_for(lambda: rig.daemon.metric("outbox_messages") == 0)
        tally = sum((judge(rig, feed, truth) for feed in rig.sources), reconcile(rig, truth))
        tally += judge_archive(rig) if rig.s3 else Counter()
        stored = sum(number for verdict, number in tally.items() if verdict.startswith("stored"))
        if stored < LEAST_STORED * len(truth) * len(rig.sources):
            tally["FAULT: too few were stored to tell"] = 1
        tally += Counter("FAULT: traceback" for each in rig.daemons if "Traceback" in each.log)
    for name, number in (*sorted(struck.items()), *sorted(tally.items())):
        print(f"{number:4}  {name}")
    sys.exit(any(verdict.startswith("FAULT") for verdict in tally))


if __name__ == "__main__":
    main()
