"""The job of a source's worker: read, date and analyse, in lockstep with the daemon."""

import math
import os
import time
from dataclasses import replace
from multiprocessing.connection import Connection

from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.chunks import SourceFrozen
from rerunwatch.core.sources.source import Source, SourceEnded, Track
from rerunwatch.core.sources.timeline import Packet
from rerunwatch.daemon.config.feed_list import STANDARD_INPUT
from rerunwatch.daemon.proof.clips import Clipper
from rerunwatch.daemon.text import is_url, short_hash
from rerunwatch.daemon.worker.arrivals import Arrivals, Load
from rerunwatch.daemon.worker.link import HUNG_S, Link
from rerunwatch.daemon.worker.messages import Ended, Order, Problems, Reply, Report

_READ_ALLOWANCE_S = 30.0  # on top of the source's own time-outs, which should come first


def read(link: Link, order: Order, pipe: Connection | None) -> Ended:
    link.is_idle = lambda: True  # opening is nearly all waiting
    while True:
        url = order.url
        if pipe:
            os.dup2(pipe.fileno(), 0)
            url = STANDARD_INPUT
        link.allow(_patience_s(order))
        try:
            source = Source(
                url,
                services=order.services,
                timeout_s=order.timeout_s,
                sound=True,
                only_new=order.only_new,
            )
            break
        except MediaError as error:
            ended = Ended(str(error), isinstance(error, SourceEnded), recording=False, waits=True)
        order = link.ask(ended)  # a new worker for each try would cost more than a live feed
    link.is_idle = lambda: source.waiting.is_now
    if order.only_live and not source.live:
        # An ended playlist would replay what was seen, and a server's apology end the watch.
        return Ended("is no longer live, but a recording", finished=False, recording=False)
    recording = None if source.live else _identity(url)
    readers = {
        track: _FeedReader(number, track, link, order, recording)
        for number, track in enumerate(source.tracks)
    }
    ended = Ended(None, finished=True, recording=not source.live)
    try:
        _pump(source, readers, link, order)
    except MediaError as error:
        finished, frozen = isinstance(error, SourceEnded), isinstance(error, SourceFrozen)
        ended = Ended(str(error), finished, recording=not source.live, frozen=frozen)
    link.allow(HUNG_S)
    for reader in readers.values():
        while batch := reader.analyser.flush():
            reader.send(batch)
    link.send(Problems([track.problem for track in readers]))
    return ended


def _pump(source: Source, readers: dict[Track, "_FeedReader"], link: Link, order: Order) -> None:
    load, patience_s = Load(time.monotonic()), _patience_s(order)
    problems: list[str | None] = [None] * len(readers)
    checked, waiting, waited_s = time.monotonic(), source.waiting, source.waiting.total_s
    for packet in source.packets():
        arrival = time.monotonic()
        link.allow(HUNG_S)
        load.waited(arrival - (waiting.total_s - waited_s), arrival)
        waited_s = waiting.total_s
        readers[source.track_of(packet)].take(packet, arrival, load.idle)
        if arrival - checked > 1:
            checked, before, problems = arrival, problems, [track.problem for track in readers]
            if problems != before:
                link.send(Problems(problems))
        link.allow(patience_s)


def _patience_s(order: Order) -> float:
    return 3 * order.timeout_s + _READ_ALLOWANCE_S


def _identity(url: str) -> str:
    if is_url(url):
        return short_hash(url)
    status = os.stat(0 if url == STANDARD_INPUT else url)  # noqa: PTH116
    return short_hash(status.st_size, status.st_mtime_ns)


class _FeedReader:
    def __init__(
        self, number: int, track: Track, link: Link, order: Order, recording: str | None
    ) -> None:
        self.analyser = Analyser(track.sound, track.cues, start_s=order.start_s[number])
        self._number, self._track, self._link, self._recording = number, track, link, recording
        self._clipper = Clipper(self.analyser)
        self._arrivals = Arrivals(order.max_lag_s)
        self._newest_s = -math.inf
        self._jumps = 0

    def take(self, packet: Packet, arrival: float, idle: bool) -> None:
        # The first few packets have no feed time yet, and lose nothing by that.
        feed_s, arrivals, track = self.analyser.feed_time(packet), self._arrivals, self._track
        if feed_s is not None and feed_s > self._newest_s:
            self._newest_s = feed_s
            date = track.is_dated and track.date_of(float((packet.pts or 0) * packet.time_base))
            if date:
                arrivals.dated(feed_s, date.timestamp())
            if self._recording is None:
                jumped, self._jumps = track.jumps != self._jumps, track.jumps
                closed_s = track.timeline.closed_s
                arrivals.arrived(feed_s, arrival, idle=idle, jumped=jumped, closed_s=closed_s)
        if not arrivals.dropping and (batch := self.analyser.push(packet)):
            self.send(batch)

    def send(self, batch: Batch) -> None:
        arrivals = self._arrivals
        if self._recording is None and self._newest_s == -math.inf:
            # Any date beats none.
            arrivals.clock.arrived(batch.newest_s, time.monotonic(), idle=False)
        ties = arrivals.clock.take_ties()
        report = Report(
            self._number,
            batch,
            self._recording,
            ties,
            arrivals.take_holes(),
            arrivals.clock.lag_s,
            arrivals.hurried,
            self._clipper.take_problem(),
            arrivals.busy_lag_s,
        )
        reply: Reply = self._link.ask(report)
        self._clipper.follow(reply.clips)
        # Hurry costs an end some exactness. Checks go on, or a wrong version would pass unseen.
        feedback = (
            replace(reply.feedback, review=[], joins=[]) if arrivals.hurried else reply.feedback
        )
        spans = feedback.review + feedback.joins
        if work_s := len(feedback.stills) + sum(end - start for start, end in spans):
            self._link.allow(HUNG_S + work_s)
        self.analyser.apply(feedback)
