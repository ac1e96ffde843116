"""Starts, reloads and stops the parts of a running daemon."""

import asyncio
import contextlib
import logging
import signal
from collections.abc import Callable, Collection, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from rerunwatch.daemon.app.bookings import ScheduleFollower, checked_schedule
from rerunwatch.daemon.app.pruning import pack_old_airings, prune_hourly
from rerunwatch.daemon.app.redis_memory import RedisMemory
from rerunwatch.daemon.app.reloading import Reloader
from rerunwatch.daemon.app.repeats import RepeatKeeper
from rerunwatch.daemon.app.signals import extend_deadline, handle_signals, start_deadline
from rerunwatch.daemon.app.startup import (
    allow_many_files,
    checked_feeds,
    claim_name,
    warn_if_unsafe,
)
from rerunwatch.daemon.config.feed_list import FeedSettings
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.feeds.feed import Feed
from rerunwatch.daemon.feeds.machine_clock import MachineClock
from rerunwatch.daemon.feeds.running import RunningFeeds
from rerunwatch.daemon.feeds.sharing import Sharing
from rerunwatch.daemon.feeds.supervisor import Supervisor
from rerunwatch.daemon.history.searching import keep_looking_back
from rerunwatch.daemon.history.writer import HistoryWriter
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.library.folder import FolderIndexer
from rerunwatch.daemon.library.matching import Matching
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.monitoring.systemd import Notifier
from rerunwatch.daemon.mqtt.broker import Broker
from rerunwatch.daemon.mqtt.home_assistant import discovery
from rerunwatch.daemon.mqtt.publisher import Publisher
from rerunwatch.daemon.proof.writer import ProofWriter
from rerunwatch.daemon.servers.private import LOOPBACK, MOSQUITTO_SAVE_S, PrivateMosquitto
from rerunwatch.daemon.servers.restarting import keep_running
from rerunwatch.daemon.servers.shared import SharedServer
from rerunwatch.daemon.store.connection import Store, open_store
from rerunwatch.daemon.store.history import HistoryStore
from rerunwatch.daemon.store.outages import suppress_outage
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.times.moments import use_zone
from rerunwatch.daemon.web.page import Page
from rerunwatch.daemon.web.routes import DaemonParts
from rerunwatch.daemon.web.server import serve_http
from rerunwatch.daemon.worker.process import READER, preload

log = logging.getLogger(__name__)

_DRAIN_S = 5.0
# For the sources to finish the batch in hand. After a failure they may wait for the failed part.
_STOP_S, _STOP_FAILED_S = 15.0, 3.0
_CANCEL_AGAIN_S = 5.0  # long enough for a task to clean up after the first
_THREADS = 16  # each task that talks to Redis may be waiting for it


def watch(load: Callable[[], Settings]) -> bool:
    """Run until told to stop, or until every source has ended. Returns whether all went well."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until the daemon is ready to reload
    allow_many_files()
    systemd = Notifier()
    with contextlib.ExitStack() as stack:
        daemon = open_daemon(load, stack)

        async def run() -> bool:
            handle_signals(daemon.stop, daemon.reload)
            stopping = asyncio.create_task(daemon.stopping.wait())
            stopping.add_done_callback(lambda _: start_deadline())
            return await daemon.run(systemd)

        return asyncio.run(run())


def open_daemon(load: Callable[[], Settings], stack: contextlib.ExitStack) -> "Daemon":
    """Check the settings and reach the servers, which stay up until the stack closes."""
    settings = load()
    logging.getLogger("rerunwatch").setLevel(settings.log_level.upper())
    if settings.timezone:
        use_zone(settings.timezone)
    feeds = checked_feeds(settings, ())
    checked_schedule(settings)
    if any(feed.url.lower().startswith(("http:", "https:")) for feed in feeds):
        preload(READER, "rerunwatch.core.sources.http.opening")
    broker = Broker.from_settings(settings) if settings.mqtt_url else None
    store = stack.enter_context(open_store(settings))
    mosquitto = PrivateMosquitto(settings.data_folder, settings.private_mqtt_port)
    return Daemon(load, settings, feeds, store, broker or stack.enter_context(mosquitto))


async def _cancel(tasks: Collection[asyncio.Task[None]]) -> None:
    """In Python 3.11, aiomqtt loses a cancellation that meets the broker's answer. So repeat it."""
    while pending := [task for task in tasks if not task.done()]:
        for task in pending:
            task.cancel()
        await asyncio.wait(pending, timeout=_CANCEL_AGAIN_S)


class Daemon:
    def __init__(
        self,
        load: Callable[[], Settings],
        settings: Settings,
        feeds: list[FeedSettings],
        store: Store,
        broker: Broker | PrivateMosquitto,
    ) -> None:
        self._store, self._broker = store, broker
        name, self._journal = claim_name(store, settings.name)
        metrics = self._metrics = Metrics()
        recorder = Recorder(store, self._journal, metrics, lambda t: self._running.store_lost(t))
        if settings.home_assistant:
            recorder.discovery = lambda feed: discovery(settings.home_assistant_prefix, feed, name)
        matching = Matching(store, metrics, settings.cache_mb * 1e6)
        history = HistoryWriter(HistoryStore(store), self._settings, recorder, metrics)
        proof = self._proof = ProofWriter(References(store), settings)
        self._recorder, self._matching, self._history_writer = recorder, matching, history
        # The watched folder's first indexing is over, or the daemon stops. Recordings wait for it.
        indexed = self._indexed = asyncio.Event()
        open_feed = partial(
            Feed,
            settings=self._settings,
            recorder=recorder,
            matching=matching,
            history_writer=history,
            proof=proof,
            machine=MachineClock(),
            metrics=metrics,
        )
        supervise = partial(Supervisor, settings=self._settings, metrics=metrics, indexed=indexed)
        running = RunningFeeds(store, recorder, metrics, open_feed, supervise, self.stop)
        self._running: RunningFeeds = running
        self._sharing = Sharing(store, settings, running, recorder, history, metrics, indexed)
        self._look_back = partial(keep_looking_back, store, recorder, matching, history, metrics)
        self._reloader = Reloader(load, settings, feeds, running, self._follow_settings)
        self._bookings = ScheduleFollower(
            store, self._settings, self._feed_names, running.__contains__, recorder, metrics
        )
        parts = store, matching.catalogue, proof, running, self._feed_names, self._problems
        self._memory = RedisMemory(store, metrics)
        self.page = Page(DaemonParts(name, self._settings, *parts, self._memory.warnings))
        self.url = ""  # of its HTTP port, once that is open
        client_id = f"rerunwatch-{name}-{store.identity()[:8]}"
        self._publisher = Publisher(self.broker, recorder.outbox, metrics, name, client_id)
        self._folder: tuple[Path | None, asyncio.Task[None]] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._steering: list[asyncio.Task[None]] = []  # those that may start a source
        self._failure: BaseException | None = None
        self.stopping, self._hurries = asyncio.Event(), False
        self._loaded = asyncio.Event()  # unlike `started`, this waits for no folder of videos
        self.started = asyncio.Event()

    def broker(self) -> Broker:
        if isinstance(self._broker, Broker):
            return self._broker
        return Broker(LOOPBACK, self._broker.port, unsaved_s=MOSQUITTO_SAVE_S + 2)

    def stop(self, failure: BaseException | None = None) -> None:
        """Called a second time, it waits no longer for feeds to be handed over."""
        self._failure = self._failure or failure
        self._hurries |= bool(failure) or self.stopping.is_set()
        self.stopping.set()

    def reload(self) -> None:
        self._reloader.asked.set()

    async def run(self, systemd: Notifier | None = None) -> bool:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        try:
            http = serve_http(self._settings(), self._metrics, self._problems, self.page)
            async with http as self.url:
                self._spawn(self._recorder.run())
                for server in self._store.private, self._broker:
                    if isinstance(server, SharedServer):
                        self._spawn(keep_running(server))
                self._spawn(self._sharing.keep_locks())
                publishing = self._spawn(self._publisher.run())
                self._steering.append(self._spawn(self._start()))
                if systemd:
                    self._spawn(self._report_to(systemd))
                await self.stopping.wait()
                await self._stop_sources()
                try:
                    await self._recorder.write()
                finally:  # or a failed daemon would cut the publisher off inside its last messages
                    self._publisher.finish()
                    await asyncio.wait([publishing], timeout=_DRAIN_S)
        except Exception as error:  # raised below, unless it only follows from an earlier one
            self.stop(error)
        finally:
            self.page.access.close()
            await _cancel(self._tasks)
            await asyncio.wait([self._spawn(self._leave_store())])
            await self._proof.close()
        unstored = self._recorder.unstored
        reason = "the daemon failed" if self._failure else "Redis is away"
        for record in unstored:
            log.error("Not stored, as %s: %s", reason, msgspec.json.encode(record).decode())
        if self._failure:
            raise self._failure
        return not unstored and not self._running.failed

    async def _stop_sources(self) -> None:
        extend = partial(extend_deadline, self._settings().handover_s)
        await self._sharing.retire(extend, lambda: self._hurries)
        await _cancel(self._steering)
        self._indexed.set()
        allowed_s = _STOP_FAILED_S if self._failure else _STOP_S
        _, late = await asyncio.wait([self._spawn(self._running.stop())], timeout=allowed_s)
        if late and not self._failure:
            log.warning("Some feeds did not stop in time: the next start closes their records")
        await _cancel(late)

    async def _leave_store(self) -> None:
        if self._recorder.up:  # one that hangs has been waited for once already
            await self._recorder.write()
            with suppress_outage():
                try:
                    await self._history_writer.close()
                finally:
                    await asyncio.to_thread(self._journal.release)
                    await self._sharing.leave()

    def _settings(self) -> Settings:
        return self._reloader.settings

    def _feed_names(self) -> list[str]:
        return [feed.name for feed in self._reloader.feeds]

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """A part that fails stops the whole, rather than leave a daemon that only seems well."""

        def done(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self.stop(error)

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(done)
        return task

    async def _start(self) -> None:
        matching = self._matching
        await self._greet_broker()
        log.info("Metrics: %s/metrics", self.url, extra={"public": True})
        self.page.access.announce(self.url)
        await asyncio.to_thread(warn_if_unsafe, self._store)
        await matching.load()
        self._spawn(matching.run())
        await self._sharing.recover(self._reloader.feeds)
        self._need_history()
        for task in self._history_writer.tasks():
            self._spawn(task)
        self._spawn(self._look_back())
        self._spawn(self._proof.run())
        repeats = RepeatKeeper(self._store, self._settings, self._recorder)
        self._steering.append(self._spawn(repeats.run()))
        self._spawn(self._recorder.relay())
        self._spawn(prune_hourly(self._settings, self._store))
        self._spawn(pack_old_airings(self._store))
        self._spawn(self._memory.run())
        self._loaded.set()
        has_references = len(matching.catalogue.library) > 0
        await self._follow_settings()
        parts = self._sharing.run(), self._reloader.run(), self._reloader.follow_list()
        self._steering.append(self._spawn(self._bookings.run()))
        self._steering += map(self._spawn, parts)
        if not has_references:
            await self._indexed.wait()
        self.started.set()
        await self._indexed.wait()
        await self._sharing.share()

    async def _follow_settings(self) -> None:
        self._proof.settings = self._settings()
        self._need_history()
        self._follow_folder()
        await self._sharing.follow(self._reloader.feeds)

    def _need_history(self) -> None:
        keeps_history = self._settings().keeps_history
        self._history_writer.needed |= any(map(keeps_history, self._reloader.feeds))

    async def _report_to(self, systemd: Notifier) -> None:
        # The watchdog waits on the matching thread, and on no feed or server: those may be away.
        self._spawn(systemd.keep_alive(lambda: self._matching.do(lambda: None)))
        await self._loaded.wait()
        systemd.send("READY=1")
        await self.stopping.wait()
        systemd.send("STOPPING=1")

    async def _greet_broker(self) -> None:
        """A broker that has never answered is a mistake; one that has is waited for."""
        await self._publisher.tried.wait()
        broker = self.broker()
        if self._publisher.connected:
            await asyncio.to_thread(self._journal.remember_broker, broker.address)
        else:
            problem = f"cannot reach the MQTT broker at {broker.address}: {self._publisher.failure}"
            if not await asyncio.to_thread(self._journal.knows_broker, broker.address):
                raise UserError(problem)
            log.error("Messages are waiting for the broker: %s", problem)
        log.info("Alerts: mosquitto_sub -h %s -p %d -v -t 'rerunwatch/#'", broker.host, broker.port)

    def _follow_folder(self) -> None:
        wanted = self._settings().references
        if self._folder and self._folder[0] == wanted:
            return
        if self._folder:
            self._folder[1].cancel()
        self._folder = wanted, self._spawn(self._index(wanted))

    async def _index(self, folder: Path | None) -> None:
        indexer = FolderIndexer(folder, References(self._store)) if folder else None
        await asyncio.gather(self._await_indexing(indexer), *([indexer.run()] if indexer else []))

    async def _await_indexing(self, indexer: FolderIndexer | None) -> None:
        matching = self._matching
        if indexer:
            await indexer.caught_up.wait()
            with suppress_outage():
                await matching.sync()
            log.info("%s is indexed", indexer.folder)
        if not len(matching.catalogue.library):
            log.warning("The library is empty: add references with `rerunwatch add`")
        self._indexed.set()

    def _problems(self) -> list[str]:
        checks = {
            "starting": self.started.is_set(),
            "stopping": not self.stopping.is_set(),
            "Redis takes no writes": self._recorder.up,
            "Redis lost every reference": not self._matching.emptied,
            "the MQTT broker is away": self._publisher.connected,
        }
        if self._store.private and (full := self._store.private.disk_problem()):
            checks[full] = self._recorder.up
        return [problem for problem, well in checks.items() if not well]
