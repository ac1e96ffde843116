"""Runs a server for as long as any command holds a shared lock on a file.

    python launcher.py USERS_LOCK_FILE RUNNING_LOCK_FD PROGRAM ARGUMENT...

The kernel drops a command's lock however it ends, so even `kill -9` leaves no server behind.
This runs as a bare script, with the standard library alone, because its start-up counts in `scan`.
"""

import _thread
import fcntl
import os
import sys

_SIGKILL, _SIGTERM = 9, 15  # the signal module would double this script's start-up
_PR_SET_PDEATHSIG = 1
_GRACE_S = 30


def _become(command: list[str]) -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, _SIGTERM)  # should the launcher be killed
    try:
        os.execv(command[0], command)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", flush=True)
    os._exit(1)


def _stop_when_unused(users_lock: str, server: int) -> None:
    # The lock is kept until this process ends, so that a newcomer waits for the server to go.
    fcntl.flock(os.open(users_lock, os.O_RDONLY), fcntl.LOCK_EX)
    os.kill(server, _SIGTERM)
    never = _thread.allocate_lock()
    never.acquire()
    never.acquire(timeout=_GRACE_S)
    os.kill(server, _SIGKILL)


def main() -> None:
    users_lock, running_lock, *command = sys.argv[1:]
    # The server inherits this lock: while it lives, no second one can open its files.
    os.set_inheritable(int(running_lock), True)
    server = os.fork()
    if server == 0:
        _become(command)
    _thread.start_new_thread(_stop_when_unused, (users_lock, server))
    os.waitpid(server, 0)
    os._exit(0)


if __name__ == "__main__":
    main()
