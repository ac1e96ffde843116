"""A machine that is paused, set and restarted while it watches feeds whose true times are known.

The clocks, ledgers and the log's merging are the real ones. Pictures and the matcher are not.
"""

import math
import random
from collections import deque
from dataclasses import dataclass
from types import SimpleNamespace

from msgspec.structs import replace

from rerunwatch.core.airing import Airing, Break, BreakEvent, Event, Evidence
from rerunwatch.core.spans import Spans
from rerunwatch.daemon.airings.breaks import merge_breaks
from rerunwatch.daemon.airings.merging import Entries, Route
from rerunwatch.daemon.feeds.breaks import BreakLedger
from rerunwatch.daemon.feeds.coverage import LiveCoverage
from rerunwatch.daemon.feeds.ledger import Ledger
from rerunwatch.daemon.feeds.machine_clock import MachineClock
from rerunwatch.daemon.feeds.redating import Redater
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import AiringRecord, BlindSpell, BreakRecord, Checkpoint
from rerunwatch.daemon.store.coverage import Retraction
from rerunwatch.daemon.worker.arrivals import Arrivals, Load
from tests.daemon.test_store import reference

ZERO = 1_800_000_000
TICK_S = 0.25  # also the time between pictures
SLOT_S, SPOT_S, SHORTEST_S = 13, 10, 3.5
SEGMENT_S, WINDOW_S = 2, 10
EVIDENCE = Evidence(0, 0, 0, 0, 0, 0, 0, 0)
METRICS = Metrics()
KINDS = ("udp", "tcp", "hls")  # lose what a pause holds up, keep it, and keep some, in bursts
FAULTS = ("pause", "pause", "step", "restart", "kill", "crash", "slow", "busy", "outage")


class Log:
    """Stands for the recorder and Redis, for one feed."""

    up = True

    def __init__(self):
        self.entries, self.breaks, self.spells = Entries(), [], set()
        self.set_back, self.checkpoint, self._waiting = set(), None, []

    def announce(self, _, type, record, kept=None):
        if type == "end":
            self.keep("", kept or record)

    def keep(self, _, record):
        if isinstance(record, Retraction):
            self.spells.discard(record.record)
        elif isinstance(record, BlindSpell):
            self.spells.add(record)
        else:
            self._waiting.append(record)

    def write(self):
        records, self._waiting = self._waiting, []
        if records:
            route = Route(published=True, set_back=lambda each: each.id in self.set_back)
            airings = {each.id: each for each in records if isinstance(each, AiringRecord)}
            self.entries.merge(list(airings.values()), route)
            breaks = [each for each in records if isinstance(each, BreakRecord)]
            self.breaks = merge_breaks(self.breaks, breaks, route)


@dataclass
class _Sighting:
    slot: int
    first: float  # true times
    last: float
    first_s: float


class Watcher:
    """One daemon's reader and books for one feed."""

    def __init__(self, world, kind, machine):
        self.world, self.kind, self.log = world, kind, world.logs[kind]
        log, left = self.log, self.log.checkpoint
        log.set_back = set()
        self.coverage = LiveCoverage(kind, log, METRICS, left, machine)
        redater = Redater(log, self.coverage.may_repeat)
        self.breaks = BreakLedger(kind, None, log, METRICS, redater)
        spots = {name: replace(reference(name), duration_s=SPOT_S) for name in "abc"}
        catalogue = SimpleNamespace(record=lambda name, _: spots[name])
        collector = SimpleNamespace(aired=lambda *_: None, close=lambda: None)
        stored = list(log.entries.by_id.values())[-20:]
        books = stored, log, catalogue, collector, METRICS, self.coverage.timeline, redater
        self.ledger = Ledger(kind, *books, self.breaks.placed)
        self.arrivals, self.newest = None, (0.0, world.running_s)
        self.connect_at = world.running_s + world.rng.uniform(0.5, 2)
        self.slow_until = 0

    def tick(self):
        world = self.world
        if not self.arrivals and world.running_s >= self.connect_at:
            self._connect()
        if self.arrivals:
            self._receive()
            self._read()
        if world.running_s % 1 == 0:
            self.follow_clock()
        self.log.write()

    def _connect(self):
        now = self.world.true_s
        self.coverage.connect()
        self.arrivals, self.load = Arrivals(20), Load(self.world.running_s)
        self.queue, self.batch, self.events, self.sighting = deque(), [], [], None
        self.next = now // SEGMENT_S * SEGMENT_S - SEGMENT_S if self.kind == "hls" else now
        self.feed_s = self.newest[0] + self.world.running_s - self.newest[1]
        self.last, self.is_watched, self.poll_at, self.credit = None, False, 0, 0

    def _receive(self):
        world, until = self.world, self.world.true_s + TICK_S
        if self.kind == "hls":
            if world.running_s < self.poll_at:
                return
            self.poll_at = world.running_s + world.rng.uniform(0.75, 1.25)
            until = world.true_s // SEGMENT_S * SEGMENT_S
            self.next = max(self.next, until - WINDOW_S)
        elif self.kind == "udp":
            self.next = world.true_s
        while self.next < until:
            if not any(a <= self.next < b for a, b in world.outages[self.kind]):
                self.queue.append(self.next)
            self.next += TICK_S

    def _read(self):
        now = self.world.running_s
        self.credit += 0.3 if now < self.slow_until else self.world.fastest
        while self.queue and self.credit >= 1:
            self.credit -= 1
            self._take(self.queue.popleft(), now)
        self.load.waited(now - TICK_S * (not self.queue), now)
        self.credit = min(self.credit, 1)

    def _take(self, aired, now):
        step_s = TICK_S if self.last is None else aired - self.last
        outages = self.world.outages[self.kind]
        is_restarted = step_s > TICK_S and any(self.last < b <= aired for _, b in outages)
        jumped = step_s > 10 if self.kind != "hls" else is_restarted
        self.feed_s, self.last = self.feed_s + (TICK_S if jumped else step_s), aired
        closed_s = step_s - TICK_S if self.world.timestamps_go_on else -1e4
        self.arrivals.arrived(
            self.feed_s, now, idle=self.load.idle, jumped=jumped, closed_s=closed_s
        )
        if not self.arrivals.dropping:
            self._match(aired)
            self.batch.append(self.feed_s)
            if len(self.batch) >= 4:
                self._report()

    def _match(self, aired):
        slot, inside_s = divmod(aired, SLOT_S)
        seen = self.sighting
        if seen and (seen.slot != slot or inside_s >= SPOT_S or aired - seen.last > TICK_S):
            self._end_sighting()
        if inside_s < SPOT_S:
            self.sighting = self.sighting or _Sighting(int(slot), aired, aired, self.feed_s)
            self.sighting.last = aired

    def _end_sighting(self):
        seen, self.sighting = self.sighting, None
        if seen and (length_s := seen.last + TICK_S - seen.first) >= SHORTEST_S:
            self.world.seen[self.kind].add(seen.slot)
            first_s, share = seen.first % SLOT_S, length_s / SPOT_S
            times = seen.first_s, seen.first_s + length_s, seen.first_s + 2
            name = self.world.spot(seen.slot)
            fit = first_s, first_s + length_s, share, share == 1, seen.slot, 1, (), EVIDENCE
            self.events.append(Event("end", Airing(seen.slot, name, 1, *times, *fit)))

    def _report(self):
        """As `Feed.take` does. An airing's score is its slot, by which it is known later."""
        coverage, times, self.batch = self.coverage, self.batch, []
        self.newest = self.feed_s, self.world.running_s
        for tie in self.arrivals.clock.take_ties():
            coverage.timeline.add(tie)
        if not self.is_watched:
            self.follow_clock()
            self.ledger.begin(coverage.timeline, str(self.world.running_s))
            coverage.resume(times[0])
            self.is_watched = True
        for hole in self.arrivals.take_holes():
            coverage.note_hole(hole)
            if hole.jumped:
                self.ledger.note_break(hole.to_s)
        coverage.note_pictures(times, TICK_S)
        self.follow_clock()
        self._log_events()
        coverage.saw(times[-1])

    def _log_events(self):
        """Each whole spot of every fifth slot is a break too."""
        events, self.events = self.events, []
        cued = [e.airing for e in events if e.airing.complete and e.airing.serial % 5 == 0]
        self.world.seen_breaks[self.kind] += [each.serial * SLOT_S for each in cued]
        spans = [(each.start_s, each.end_s) for each in cued]
        found = [BreakEvent("end", Break(*span, (span,), 1)) for span in spans]
        self.breaks.update(found, None, self.ledger.describe_break)
        self.ledger.update(events, [], lambda airing: not airing.complete)
        self.breaks.publish()

    def follow_clock(self, finally_=False):
        if redating := self.coverage.follow_clock(finally_=finally_):
            self.breaks.redate(redating.since_s)
            self.ledger.redate(redating.since_s)

    def lose(self, cause):
        if self.arrivals and self.is_watched:
            self._end_sighting()
            if self.batch:
                self._report()
            self._log_events()
            self.coverage.finish(self.feed_s)
            self.ledger.abandon(self.ledger.on_air)
        self.follow_clock(finally_=cause == "daemon_stopped")
        self.coverage.lose(cause, "")
        self.arrivals, self.connect_at = None, self.world.running_s + self.world.rng.uniform(1, 4)

    def stop(self):
        self.lose("daemon_stopped")
        self.coverage.leave()
        self.kill()

    def kill(self):
        coverage = self.coverage
        if self.arrivals and self.is_watched:  # the next daemon logs what the checkpoint has on air
            self._end_sighting()
            self._log_events()
            self.ledger.abandon(self.ledger.on_air)
        self.log.write()
        times = {"watched_until": coverage.settled_until, "first_watched": coverage.first_watched}
        blind = coverage.blind_spells.spell
        self.log.checkpoint = Checkpoint(feed=self.kind, daemon="d", blind=blind, **times)


class World:
    def __init__(self, seed, kinds=KINDS, fastest=30):
        self.rng, self.kinds = random.Random(seed), kinds
        self.true_s = self.running_s = self.wall_s = 0.0
        self.fastest = fastest  # times real time, at which a reader catches up
        self.timestamps_go_on = True
        self.logs = {kind: Log() for kind in kinds}
        self.seen = {kind: set() for kind in kinds}
        self.seen_breaks = {kind: [] for kind in kinds}
        self.outages = {kind: [] for kind in kinds}
        self.diary, self.watchers = [], []
        self._spots = [self.rng.choice("abc") for _ in range(1000)]

    def spot(self, slot):
        return self._spots[slot]

    def start(self):
        machine = MachineClock(lambda: self.running_s, lambda: ZERO + self.wall_s)
        self.watchers = [Watcher(self, kind, machine) for kind in self.kinds]
        return self

    def stop(self, killed=False):
        for watcher in self.watchers:
            (watcher.kill if killed else watcher.stop)()
        self.watchers = []

    def run(self, seconds):
        for _ in range(round(seconds / TICK_S)):
            self.true_s += TICK_S
            self.running_s += TICK_S
            self.wall_s += TICK_S
            for watcher in self.watchers:
                watcher.tick()
        return self

    def pause(self, seconds):
        self.true_s += seconds

    def set_clock(self, ahead_s=0):
        self.wall_s = self.true_s + ahead_s

    def hold_up(self, watcher, seconds):
        watcher.slow_until = self.running_s + seconds

    def cut_source(self, kind, seconds):
        self.outages[kind].append((self.true_s, self.true_s + seconds))

    def spells(self, kind, cause=None):
        spells = [each for each in self.logs[kind].spells if cause in (None, each.cause)]
        return sorted((s.start.timestamp() - ZERO, s.end.timestamp() - ZERO) for s in spells)

    def dates(self, kind):
        """Each airing's slot, its date and its true time."""
        return [
            (int(a.score), a.start.timestamp() - ZERO, a.score * SLOT_S + a.reference_start_s)
            for a in self.logs[kind].entries.by_id.values()
        ]

    def faults(self, early_s=2.5, late_s=5.1):
        """What the log of a stopped daemon says that is not so, and does not say it doubts."""
        for kind, log in self.logs.items():
            doubted, dates = self.spells(kind), self.dates(kind)
            doubted.append((log.checkpoint.blind.start.timestamp() - ZERO, math.inf))
            slots = [slot for slot, *_ in dates]

            def is_doubted(date, true, doubted=doubted):
                return any(
                    a - 1 < date < b and a - late_s < true < b + late_s
                    for a, b in Spans(doubted, 1)
                )

            for slot, date, true in dates:
                if slots.count(slot) > 1 and not is_doubted(date, true):
                    yield kind, "doubled", true
                if not (-early_s < date - true < late_s or is_doubted(date, true)):
                    yield kind, "misdated", true, round(date - true, 1)
            first = log.checkpoint.first_watched.timestamp() - ZERO
            last = log.checkpoint.blind.start.timestamp() - ZERO
            for slot in set(range(math.ceil(first / SLOT_S), int(last / SLOT_S))) - set(slots):
                start, end = slot * SLOT_S, slot * SLOT_S + SPOT_S
                if slot in self.seen[kind] and not is_doubted(start, start):
                    yield kind, "lost", start
                elif _longest_watched_s(start, end, doubted) > SHORTEST_S + late_s:
                    yield kind, "unseen, in no spell", start
            breaks = [each.start.timestamp() - ZERO for each in log.breaks]
            for true in self.seen_breaks[kind]:
                is_found = any(-early_s < date - true < late_s for date in breaks)
                if not (is_found or is_doubted(true, true)):
                    yield kind, "break", true


def _longest_watched_s(start, end, spells):
    longest = 0.0
    for first, last in spells:
        longest, start = max(longest, min(first, end) - start), max(start, last)
    return max(longest, end - start)


def storm(seed, faults=12, kinds=KINDS, fastest=30):
    """Faults at random, which overlap. Only a clock that is wrong is never left to a new daemon."""
    world = World(seed, kinds, fastest).start()
    rng, right_at = world.rng, math.inf
    world.timestamps_go_on = rng.random() < 0.7

    def run(seconds):
        nonlocal right_at
        if right_at < world.running_s + seconds:
            until = world.running_s + seconds
            world.run(right_at - world.running_s).set_clock()
            world.diary.append((world.true_s, "right"))
            right_at, seconds = math.inf, until - world.running_s
        world.run(seconds)

    for _ in range(faults):
        run(rng.uniform(0, 20))
        fault = rng.choice(FAULTS)
        watcher, size = rng.choice(world.watchers), rng.randrange(5, 25)
        if fault in ("pause", "step", "restart", "kill") and right_at < math.inf:
            run(right_at - world.running_s + 5)
        elif fault == "kill":
            run(5)  # the clock may only just have been put right
        if fault == "pause":
            world.pause(size)
        elif fault == "step":
            world.set_clock(size := rng.choice([-3600, -600, -40, 40, 600, 3600]))
        elif fault in ("restart", "kill"):
            world.stop(killed=fault == "kill")
            world.run(size / 2).start()
        elif fault == "crash":
            watcher.lose("decoder_failed")
        elif fault == "busy":
            for each in world.watchers:
                world.hold_up(each, size * rng.uniform(1, 2))
        elif fault == "slow":
            world.hold_up(watcher, size)
        else:
            world.cut_source(watcher.kind, size / 2)
        world.diary.append((world.true_s, fault, size, watcher.kind))
        if fault in ("pause", "step"):
            right_at = world.running_s + rng.uniform(0, rng.choice([14, 14, 60]))
    run(max(right_at - world.running_s, 0) + 1 if right_at < math.inf else 0)
    world.run(60).stop()
    return world
