"""Which of Redis's errors mean that it is away, and worth waiting for. Any other is a fault."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from redis import exceptions

# redis-py files these under ConnectionError, but no wait cures them.
_REFUSED = exceptions.AuthenticationError, exceptions.AuthorizationError
_AWAY = (
    exceptions.ConnectionError,  # down, loading, at its limit of clients, or with no master
    exceptions.TimeoutError,
    exceptions.WatchError,  # also raised for a connection that breaks during a WATCH
    exceptions.OutOfMemoryError,
    exceptions.ReadOnlyError,
    exceptions.MasterDownError,
)
# Replies with no class of their own, or quoted by an aborted transaction or a script.
_AWAY_CODE = re.compile(
    r"(?:^|: -?)(?:BUSY|LOADING|MASTERDOWN|MISCONF|NOREPLICAS|OOM|READONLY|UNBLOCKED) "
)


def is_away(error: BaseException) -> bool:
    """Down, hung, loading, out of memory or disk, read-only, or failing over."""
    if isinstance(error, _AWAY):
        return not isinstance(error, _REFUSED)
    reply = str(error).rpartition("caused error: ")[2]
    return isinstance(error, exceptions.ResponseError) and bool(_AWAY_CODE.search(reply))


@contextmanager
def suppress_outage() -> Iterator[None]:
    """For work that is tried again later. The recorder reports the outage."""
    try:
        yield
    except exceptions.RedisError as error:
        if not is_away(error):
            raise
