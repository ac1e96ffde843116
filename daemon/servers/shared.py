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
_ATTEMPTS = 2  # the second may mend what the log of the first shows
_LOW_DISK_BYTES = 32e6  # Redis takes a failed write back, which leaves this much free at most
_LOCK_FILES = ("users.lock", "running.lock")
_OWN_FOLDERS = {"proof", "redis", "mosquitto"}


class SharedServer(ABC):
    """Starts the server unless it runs already. It stops when its last user has left."""

    name: ClassVar[str]

    def __init__(self, data_folder: Path) -> None:
        self.folder = data_folder.absolute() / self.name
        self._launcher: subprocess.Popen[bytes] | None = None
        self._held = contextlib.ExitStack()
        self._lock_files: list[os.stat_result] = []  # none while this is not a user

    @abstractmethod
    def command(self) -> list[str]:
        """What to run in the server's folder. Called only while no such server runs."""

    @abstractmethod
    def answers(self) -> bool: ...

    def mend(self) -> str | None:
        """Put right what can be while the server runs, and say what that was."""
        return None

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            try:
                self._make_folders()
                self._users = self._open_lock("users.lock", os.O_CREAT)
                stack.callback(os.close, self._users)
                self._server = self._open_lock("running.lock", os.O_CREAT)
                stack.callback(os.close, self._server)
                stack.callback(self._leave)
                fcntl.flock(self._users, fcntl.LOCK_SH)
                self._wait_until_up()
            except OSError as error:
                raise UserError(
                    f"cannot use the data folder {self.folder.parent}: {error.strerror}"
                ) from None
            self._held = stack.pop_all()
        self._lock_files = [os.fstat(self._users), os.fstat(self._server)]
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with self._held:
            if (
                isinstance(error, UserError)
                and (full := self.disk_problem())
                and not self.answers()
            ):
                raise UserError(f"{error}; {full}") from None

    def was_deleted(self) -> bool:
        """The server would go on writing to files that nobody can open again."""
        try:
            found = [(self.folder / name).stat() for name in _LOCK_FILES]
        except FileNotFoundError:
            return True
        return not self._lock_files or not all(map(os.path.samestat, self._lock_files, found))

    def start_anew(self) -> None:
        """If this fails, the server still counts as deleted."""
        self._lock_files = []
        self._held.close()
        self.__enter__()

    def disk_problem(self) -> str | None:
        with contextlib.suppress(FileNotFoundError):
            disk = os.statvfs(self.folder)
            no_inodes = disk.f_files and not disk.f_favail
            if no_inodes or disk.f_bavail * disk.f_frsize < _LOW_DISK_BYTES:
                return f"the disk that holds {self.folder.parent} is full"
        return None

    def last_log(self) -> str | None:
        """What the last server said; None if there never was one."""
        with contextlib.suppress(FileNotFoundError):
            return (self.folder / "server.log").read_text(errors="replace").strip()
        return None

    def revive(self) -> bool:
        """Start the server if none is running, and say whether that was needed."""
        # A new lock file in place of a deleted one would let a second server run beside the first.
        running = self._open_lock("running.lock")
        try:
            if not _try_lock(running, fcntl.LOCK_EX):
                return False
            if self._launcher:
                self._launcher.wait()
            launcher = [sys.executable, "-I", "-S", str(Path(__file__).with_name("launcher.py"))]
            command = [*launcher, "users.lock", str(running), *self.command()]
            with (self.folder / "server.log").open("wb") as log:
                self._launcher = subprocess.Popen(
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

    def _leave(self) -> None:
        fcntl.flock(self._users, fcntl.LOCK_UN)
        deadline = time.monotonic() + _STOP_TIMEOUT_S
        while self._running() and not self._has_users() and time.monotonic() < deadline:
            time.sleep(0.01)
        launcher, self._launcher = self._launcher, None
        if launcher and not self._running():
            launcher.wait()

    def _wait_until_up(self) -> None:
        deadline = time.monotonic() + _START_TIMEOUT_S
        starts, pause_s = 0, 0.005
        while True:
            if starts < _ATTEMPTS:
                starts += self.revive()
            elif not self._running():
                raise UserError(f"the private {self.name} did not start: {self._last_words()}")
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

    def _open_lock(self, name: str, flags: int = 0) -> int:
        return os.open(self.folder / name, os.O_RDONLY | flags, 0o600)

    def _running(self) -> bool:
        try:
            return not _try_lock(self._server, fcntl.LOCK_SH)
        finally:
            fcntl.flock(self._server, fcntl.LOCK_UN)

    def _has_users(self) -> bool:
        """Users hold the lock shared; a launcher that is stopping its server holds it alone."""
        try:
            if _try_lock(self._users, fcntl.LOCK_EX):
                return False
            return _try_lock(self._users, fcntl.LOCK_SH)
        finally:
            fcntl.flock(self._users, fcntl.LOCK_UN)

    def _last_words(self) -> str:
        last_line = (self.last_log() or "it said nothing").splitlines()[-1]
        return f"{self.disk_problem() or last_line} (see {self.folder / 'server.log'})"


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
