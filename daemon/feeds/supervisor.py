"""Keeps one worker reading one source, for all the feeds that the source carries."""

import asyncio
import contextlib
import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path

from rerunwatch.daemon.config.feed_list import STANDARD_INPUT, is_file
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.feeds.feed import Feed
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import Cause
from rerunwatch.daemon.text import is_url, public_url, redact
from rerunwatch.daemon.worker.arrivals import IDLE_SHARE
from rerunwatch.daemon.worker.link import HEARTBEAT_S, Idle, WorkerError
from rerunwatch.daemon.worker.messages import Ended, Order, Problems, Report
from rerunwatch.daemon.worker.process import Worker, start_worker
from rerunwatch.daemon.worker.reader import read

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.5, 5.0
_CLOCK_S = 1.0  # between looks at the machine's clock
_SILENCE_MARGIN_S = 3.0  # lets the source's own time-out, which knows the cause, come first


class Supervisor:
    def __init__(
        self,
        url: str,
        feeds: Sequence[Feed],
        *,
        settings: Callable[[], Settings],
        metrics: Metrics,
        indexed: asyncio.Event,
    ) -> None:
        self.url, self.feeds = url, feeds
        self.failed = False
        self._settings, self._metrics, self._indexed = settings, metrics, indexed
        self._stopping = asyncio.Event()
        self._was_watched = self._froze = False
        self._pipe: Connection | None = None
        self._worker: Worker | None = None
        self._ending = contextlib.AsyncExitStack()  # of the worker
        self._problems: list[str | None] = []
        self._idle_at = deque[float]()  # when the worker lately said that it waits for the source
        self._is_file = is_file(url)
        if self._is_file:
            for feed in feeds:
                feed.undated()

    @property
    def stopped(self) -> bool:
        return self._stopping.is_set()

    def stop(self) -> None:
        """Make `run` return after the batch in hand. The caller closes the feeds."""
        self._stopping.set()

    async def run(self) -> None:
        """Returns when stopped, or at the end of a source that cannot go on."""
        pause_s = _FIRST_PAUSE_S
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._end_worker)
            stack.callback(asyncio.create_task(self._check_clock()).cancel)
            while True:
                began = time.monotonic()
                self._pipe = self._pipe or _open_pipe(self.url, stack)
                if not await self._attempt():
                    return
                pause_s = (
                    _FIRST_PAUSE_S if self._was_watched else min(2 * pause_s, _LONGEST_PAUSE_S)
                )
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(max(0.01, began + pause_s - time.monotonic())):
                        await self._stopping.wait()
                if self.stopped:
                    return
                for feed in self.feeds:
                    self._metrics.reconnects.labels(feed.name).inc()

    async def _check_clock(self) -> None:
        while True:
            await asyncio.sleep(_CLOCK_S)
            for feed in self.feeds:
                feed.check_clock()

    async def _attempt(self) -> bool:
        """Read the source until that fails. Returns whether to try again."""
        cause: Cause | None = "decoder_failed"
        again, well = not self._is_file, False
        self._problems = [None] * len(self.feeds)
        try:
            if (ended := await self._read()) is None:
                return False
            if not ended.waits:
                self._froze = ended.frozen
                await self._end_worker()
            exhausted = ended.finished and self.url.startswith((STANDARD_INPUT, "/dev/fd/"))
            again = again and not ended.recording and not exhausted
            well = ended.finished and all(feed.watched for feed in self.feeds)
            cause = None if ended.recording and ended.finished else "source_down"
            details = [self._named(p or ended.error or "has ended") for p in self._problems]
        except WorkerError as error:
            await self._end_worker()
            details = [str(error).replace(self.url, public_url(self.url))] * len(self.feeds)
        self.failed = not again and not well
        self._was_watched = any(feed.watched for feed in self.feeds)
        for feed, detail in zip(self.feeds, details, strict=True):
            await feed.lose(cause if feed.watched else cause or "source_down", redact(detail))
        return again

    async def _read(self) -> Ended | None:
        settings = self._settings()
        order = Order(
            self.url,
            [str(f.settings.service) for f in self.feeds if f.settings.service is not None],
            [feed.connect() for feed in self.feeds],
            settings.timeout_s,
            settings.max_lag_s,
            only_live=is_url(self.url) and any(feed.was_live for feed in self.feeds),
            only_new=self._froze,
        )
        if worker := self._worker:
            worker.answer(order)
        else:
            starting = start_worker(read, order, self._pipe)
            worker = self._worker = await self._ending.enter_async_context(starting)
        while not self.stopped:
            match await worker.receive():
                case Ended() as ended:
                    return ended
                case Problems(by_feed):
                    self._problems = by_feed
                case Idle():
                    self._idle_at.append(time.monotonic())
                case Report() as report:
                    if report.recording:  # unlike a live feed, it can wait for the references
                        await self._indexed.wait()
                    worker.answer(await self.feeds[report.feed].take(report))
            await self._notice_silence()
        return None

    async def _end_worker(self) -> None:
        self._worker = None
        await self._ending.aclose()

    async def _notice_silence(self) -> None:
        """Packets may come that give no picture, and one service can stop while others go on."""
        patience_s = 2 * self._settings().timeout_s + _SILENCE_MARGIN_S
        now = time.monotonic()
        while self._idle_at and self._idle_at[0] < now - patience_s:
            self._idle_at.popleft()
        for feed, problem in zip(self.feeds, self._problems, strict=True):
            if self._is_file or now - feed.heard_at < (
                _SILENCE_MARGIN_S if problem else patience_s
            ):
                continue
            feed.heard_at = time.monotonic()
            # The source is blamed only if the worker had time to wait for it.
            if problem or len(self._idle_at) * HEARTBEAT_S >= IDLE_SHARE * patience_s:
                await feed.lose("source_down", self._named(problem or "delivers no pictures"))
            else:
                await feed.lose("overload", "this machine is too slow to keep up")

    def _named(self, problem: str) -> str:
        name = "standard input" if self.url == STANDARD_INPUT else public_url(self.url)
        return f"{name} {problem}"


def _open_pipe(url: str, stack: contextlib.AsyncExitStack) -> Connection | None:
    """A pipe stays open from one worker to the next, or its writer would get SIGPIPE.

    A Connection is how multiprocessing hands a descriptor to a child.
    """
    with contextlib.suppress(OSError):  # the worker says what is wrong
        if url == STANDARD_INPUT:
            return stack.enter_context(Connection(os.dup(0)))
        if not is_url(url) and Path(url).is_fifo():
            return stack.enter_context(Connection(os.open(url, os.O_RDONLY | os.O_NONBLOCK)))
    return None
