"""How the private Redis and Mosquitto are set up."""

import contextlib
import os
import re
import socket
from functools import cached_property
from pathlib import Path

from rerunwatch.daemon.servers.programs import find_program
from rerunwatch.daemon.servers.shared import SharedServer

LOOPBACK = "127.0.0.1"
_MAX_SOCKET_PATH = 100
_REDIS_OPTIONS = {
    "port": "0",
    "unixsocket": "redis.sock",
    "unixsocketperm": "600",
    "save": "",
    "appendonly": "yes",
    "appendfsync": "always",  # a write is on disk before it is acknowledged
    "aof-use-rdb-preamble": "no",  # plain commands, which every Redis and Valkey can load
    "auto-aof-rewrite-min-size": "8mb",
    "loglevel": "warning",
}
_MOSQUITTO_SETTINGS = """\
listener {port} 127.0.0.1
allow_anonymous true
persistence true
autosave_interval 1
autosave_on_changes true
max_queued_messages 100000
set_tcp_nodelay true
log_type error
log_type warning
"""


class PrivateRedis(SharedServer):
    name = "redis"

    @cached_property
    def socket_path(self) -> str:
        path = self.folder / "redis.sock"
        if len(os.fsencode(path)) <= _MAX_SOCKET_PATH:
            return str(path)
        # A socket's address is short, so a deep folder is reached through its descriptor.
        return f"/proc/self/fd/{os.open(self.folder, os.O_RDONLY)}/redis.sock"

    def command(self) -> list[str]:
        options = (word for key, value in _REDIS_OPTIONS.items() for word in (f"--{key}", value))
        return [find_program("redis-server", "valkey-server"), *options]

    def answers(self) -> bool:
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(5)
            connection.connect(self.socket_path)
            connection.sendall(b"DBSIZE\r\n")  # refused while the store is still loading
            return connection.recv(1) == b":"
        return False


class PrivateMosquitto(SharedServer):
    name = "mosquitto"

    def __init__(self, data_folder: Path, wanted_port: int) -> None:
        super().__init__(data_folder)
        self._settings = self.folder / "mosquitto.conf"
        self._wanted_port = wanted_port

    @property
    def port(self) -> int:
        """The port of the running broker, or of the last one; 0 if there never was one."""
        with contextlib.suppress(FileNotFoundError):
            if listener := re.match(r"listener (\d+)", self._settings.read_text()):
                return int(listener[1])
        return 0

    def command(self) -> list[str]:
        program = find_program("mosquitto")
        # Subscribers find a restarted broker where they left it, if that can be had.
        self._wanted_port = free_port(self._wanted_port, self.port)
        settings = _MOSQUITTO_SETTINGS.format(port=self._wanted_port)
        if os.getuid() == 0:
            settings += "user root\n"  # it would become a user who cannot enter the data folder
        if not self._settings.exists() or self._settings.read_text() != settings:
            self._settings.write_text(settings)
        return [program, "-c", self._settings.name]

    def answers(self) -> bool:
        with contextlib.suppress(OSError), socket.create_connection((LOOPBACK, self.port), 5):
            self._wanted_port = self.port
            return True
        return False


def free_port(*preferred: int) -> int:
    """The first of these loopback ports that is free, or else any that is."""
    for port in filter(None, preferred):
        with contextlib.suppress(OSError), socket.create_server((LOOPBACK, port)):
            return port
    with socket.create_server((LOOPBACK, 0)) as server:
        return int(server.getsockname()[1])
