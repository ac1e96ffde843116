"""How the private Redis and Mosquitto are set up."""

import contextlib
import logging
import os
import re
import socket
from pathlib import Path

from rerunwatch.daemon.servers.append_only import repair
from rerunwatch.daemon.servers.programs import find_program
from rerunwatch.daemon.servers.shared import SharedServer

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
# Each save rewrites every queued message, so one for each change would slow as a queue grows.
MOSQUITTO_SAVE_S = 30
_APPARMOR_PROFILE = Path("/etc/apparmor.d/mosquitto")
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
autosave_interval {save_s}
persistent_client_expiration 14d
max_queued_messages 100000
set_tcp_nodelay true
log_type error
log_type warning
"""


class PrivateRedis(SharedServer):
    name = "redis"

    _descriptor: int | None = None

    @property
    def socket_path(self) -> str:
        path = self.folder / "redis.sock"
        if len(os.fsencode(path)) <= _MAX_SOCKET_PATH:
            return str(path)
        # A socket's address is short, so a deep folder is reached through its descriptor. That
        # keeps its number when the folder is made anew.
        opened = os.open(self.folder, os.O_RDONLY)
        if self._descriptor is None:
            self._descriptor = opened
        else:
            os.dup2(opened, self._descriptor, inheritable=False)
            os.close(opened)
        return f"/proc/self/fd/{self._descriptor}/redis.sock"

    def command(self) -> list[str]:
        repair(self.folder, refused="append only file" in (self.last_log() or "").lower())
        options = (word for key, value in _REDIS_OPTIONS.items() for word in (f"--{key}", value))
        return [find_program("redis-server", "valkey-server"), *options]

    def answers(self) -> bool:
        return self._ask(b"DBSIZE") == b":"  # refused while the store is still loading

    def mend(self) -> str | None:
        if not any(self.folder.glob("**/*.aof")) and self._ask(b"BGREWRITEAOF") == b"+":
            return "had lost its files, and writes them again from memory"
        return None

    def _ask(self, command: bytes) -> bytes:
        """The first byte of the reply, which tells its type."""
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(5)
            connection.connect(self.socket_path)
            connection.sendall(command + b"\r\n")
            return connection.recv(1)
        return b""


class PrivateMosquitto(SharedServer):
    name = "mosquitto"

    def __init__(self, data_folder: Path, wanted_port: int) -> None:
        super().__init__(data_folder)
        self._settings = self.folder / "mosquitto.conf"
        self._wanted_port = wanted_port
        self._unanswered = False  # since it was last started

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
        settings = _MOSQUITTO_SETTINGS.format(port=self._wanted_port, save_s=MOSQUITTO_SAVE_S)
        if os.getuid() == 0:
            settings += "user root\n"  # it would become a user who cannot enter the data folder
        if not self._settings.exists() or self._settings.read_text() != settings:
            self._settings.write_text(settings)
        denied, self._unanswered = self._was_denied_settings(), True
        if denied:
            log.warning(
                "Mosquitto may not read %s, so it runs on its defaults: it queues 1,000 messages "
                "for an absent subscriber, and forgets them when it stops. Allow that folder in "
                "AppArmor's local/mosquitto, or set mqtt_url",
                self._settings,
            )
            return [program, "-p", str(self._wanted_port)]  # which listens on loopback alone
        return [program, "-c", self._settings.name]

    def _was_denied_settings(self) -> bool:
        said = self.last_log()
        if said == "":  # a profile may keep it from its log too
            return self._unanswered and _APPARMOR_PROFILE.exists()
        return "Unable to open config" in (said or "")

    def answers(self) -> bool:
        with contextlib.suppress(OSError), socket.create_connection((LOOPBACK, self.port), 5):
            self._wanted_port, self._unanswered = self.port, False
            return True
        return False


def free_port(*preferred: int) -> int:
    """The first of these loopback ports that is free, or else any that is."""
    for port in filter(None, preferred):
        with contextlib.suppress(OSError), socket.create_server((LOOPBACK, port)):
            return port
    with socket.create_server((LOOPBACK, 0)) as server:
        return int(server.getsockname()[1])
