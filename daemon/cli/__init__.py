"""The command line. Nothing heavy is imported before Ctrl-C is taken care of."""

import contextlib
import signal
from collections.abc import Iterator


@contextlib.contextmanager
def plain_interrupt() -> Iterator[None]:
    """Ctrl-C just ends the process. In an import it would give a traceback, or an ImportError."""
    with contextlib.ExitStack() as stack:
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            with contextlib.suppress(ValueError):  # on another thread
                stack.callback(
                    signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_DFL)
                )
        yield


def main() -> None:
    with plain_interrupt():
        from rerunwatch.daemon.cli.group import run
    run()
