"""What signals do to a running daemon."""

import asyncio
import logging
import os
import signal
from collections.abc import Callable

log = logging.getLogger(__name__)

STOP_DEADLINE_S = 75  # after any hand-over; enough to wait out hung servers


def handle_signals(stop: Callable[[], None], reload: Callable[[], None]) -> None:
    loop = asyncio.get_running_loop()

    # Not the loop's own handler, which never runs if the loop is what hangs.
    def on_stop(*_: object) -> None:
        start_deadline()
        if not loop.is_closed():
            loop.call_soon_threadsafe(stop)

    signal.signal(signal.SIGINT, on_stop)
    signal.signal(signal.SIGTERM, on_stop)
    loop.add_signal_handler(signal.SIGHUP, reload)


def extend_deadline(by_s: float) -> None:
    if left_s := signal.getitimer(signal.ITIMER_REAL)[0]:
        signal.setitimer(signal.ITIMER_REAL, left_s + by_s)


def start_deadline() -> None:
    """End the process unless it ends by itself in time: a thread cannot be cancelled."""

    def give_up(*_: object) -> None:
        log.error("Ending by force, as stopping has taken too long")
        os._exit(1)

    if not signal.getitimer(signal.ITIMER_REAL)[0]:
        signal.signal(signal.SIGALRM, give_up)
        signal.alarm(STOP_DEADLINE_S)
