"""Telling systemd how the daemon is, as sd_notify(3) and sd_watchdog_enabled(3) describe."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Awaitable, Callable


class Notifier:
    """Does nothing unless systemd asked. Make it before any child process is started."""

    def __init__(self) -> None:
        # Taken out of the environment, or the private Redis and Mosquitto would report too.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        microseconds = os.environ.pop("WATCHDOG_USEC", "")
        ours = os.environ.pop("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._watchdog_s = int(microseconds) / 1e6 if ours and microseconds.isdecimal() else 0

    def send(self, *assignments: str) -> None:
        if self._address:
            with (
                contextlib.suppress(OSError),
                socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as s,
            ):
                s.sendto("\n".join(assignments).encode(), socket.MSG_DONTWAIT, self._address)

    async def keep_alive(self, probe: Callable[[], Awaitable[object]]) -> None:
        """Hold the watchdog off for as long as the event loop runs and `probe` keeps returning."""
        while self._address and self._watchdog_s:
            await probe()
            self.send("WATCHDOG=1")
            await asyncio.sleep(self._watchdog_s / 4)
