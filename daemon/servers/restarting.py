"""Keeps the private servers running, and says why when they cannot."""

import asyncio
import logging
import time

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.servers.shared import SharedServer

log = logging.getLogger(__name__)

_EVERY_S = 1.0
_DELETING_S = 1.0  # a deletion that is still under way would take the new files too
_SETTLED_ROUNDS = 10  # a server that stops again sooner is still in the same trouble


async def keep_running(server: SharedServer) -> None:
    said, quiet_rounds = None, 0
    while True:
        await asyncio.sleep(_EVERY_S)
        if trouble := await asyncio.to_thread(_revive, server):
            if trouble != said:
                log.warning("The private %s %s", server.name, trouble)
            said, quiet_rounds = trouble, 0
        elif (quiet_rounds := quiet_rounds + 1) == _SETTLED_ROUNDS:
            said = None


def _revive(server: SharedServer) -> str | None:
    try:
        if server.was_deleted():
            time.sleep(_DELETING_S)
            server.start_anew()
            trouble = f"has started anew, because {server.folder} was deleted"
        elif server.revive():
            trouble = "had stopped; starting it again"
        else:
            return server.mend()
    except (OSError, UserError) as error:
        trouble = f"cannot be started: {error}"
    return "; ".join(filter(None, [trouble, server.disk_problem()]))
