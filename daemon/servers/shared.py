"""One server shared by all the commands that use a data folder at the same time."""

import contextlib
import fcntl
import os
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, Self

from rerunwatch.daemon.errors import UserError

_START_TIMEOUT_S = 600  # a large store takes minutes to load
_STOP_TIMEOUT_S = 40
_OWN_FOLDERS = {"proof", "redis", "mosquitto"}


class SharedServer(ABC):
    """Starts the server unless it runs already. It stops when its last user has left."""

    name: ClassVar[str]

    def __init__(self, data_folder: Path) -> None:
        self.folder = data_folder.absolute() / self.name
        self._keeper: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def command(self) -> list[str]:
        """What to run in the server's folder. Called only while no such server runs."""

    @abstractmethod
    def answers(self) -> bool: ...

    def __enter__(self) -> Self:
        try:
            self._make_folders()
            self._users = self._open_lock("users.lock")
        except OSError as error:
            raise UserError(
                f"cannot use the data folder {self.folder.parent}: {error.strerror}"
            ) from None
        try:
            fcntl.flock(self._users, fcntl.LOCK_SH)
            self._wait_until_up()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        fcntl.flock(self._users, fcntl.LOCK_UN)
        deadline = time.monotonic() + _STOP_TIMEOUT_S
        with contextlib.suppress(OSError):  # the folder may have been deleted
            while self._running() and not self._has_users() and time.monotonic() < deadline:
                time.sleep(0.01)
            if self._keeper and not self._running():
                self._keeper.wait()
        os.close(self._users)

    def revive(self) -> bool:
        """Start the server if none is running, and say whether that was needed."""
        running = self._open_lock("running.lock")
        try:
            if not _try_lock(running, fcntl.LOCK_EX):
                return False
            if self._keeper:
                self._keeper.wait()
            keeper = [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py"))]
            command = [*keeper, "users.lock", str(running), *self.command()]
            with (self.folder / "server.log").open("wb") as log:
                self._keeper = subprocess.Popen(
                    command,
                    cwd=self.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[running],
                    start_new_session=True,  # Ctrl-C on one user must not stop it for the others
                    umask=0o077,
                )
            return True
        finally:
            os.close(running)

    def _wait_until_up(self) -> None:
        deadline = time.monotonic() + _START_TIMEOUT_S
        started, pause_s = False, 0.005
        while True:
            if started and not self._running():
                raise UserError(f"the private {self.name} did not start: {self._last_words()}")
            started = self.revive() or started
            if self.answers():
                return
            if time.monotonic() > deadline:
                raise UserError(f"the private {self.name} in {self.folder} does not answer")
            time.sleep(pause_s)
            pause_s = min(pause_s * 1.3, 0.2)

    def _make_folders(self) -> None:
        data = self.folder.parent
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A folder that holds other things too, such as a home, is not ours to close.
        if data.stat().st_uid == os.getuid() and {f.name for f in data.iterdir()} <= _OWN_FOLDERS:
            data.chmod(0o700)
        self.folder.mkdir(mode=0o700, exist_ok=True)

    def _open_lock(self, name: str) -> int:
        return os.open(self.folder / name, os.O_RDONLY | os.O_CREAT, 0o600)

    def _running(self) -> bool:
        running = self._open_lock("running.lock")
        try:
            return not _try_lock(running, fcntl.LOCK_SH)
        finally:
            os.close(running)

    def _has_users(self) -> bool:
        """Users hold the lock shared; a keeper that is stopping its server holds it alone."""
        try:
            if _try_lock(self._users, fcntl.LOCK_EX):
                return False
            return _try_lock(self._users, fcntl.LOCK_SH)
        finally:
            fcntl.flock(self._users, fcntl.LOCK_UN)

    def _last_words(self) -> str:
        log = self.folder / "server.log"
        lines = log.read_text(errors="replace").strip().splitlines()
        return f"{lines[-1] if lines else 'it said nothing; is the disk full?'} (see {log})"


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
