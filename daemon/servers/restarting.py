"""Keeps the private servers running, and says why when they cannot."""

import asyncio
import logging

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.servers.shared import SharedServer

log = logging.getLogger(__name__)

_EVERY_S = 1.0
_SETTLED_ROUNDS = 10  # a server that stops again sooner is still in the same trouble


async def keep_running(server: SharedServer) -> None:
    said, quiet_rounds = None, 0
    while True:
        await asyncio.sleep(_EVERY_S)
        if await asyncio.to_thread(server.was_deleted):
            log.error("%s was deleted: the private %s starts anew", server.folder, server.name)
            await asyncio.to_thread(server.start_anew)
        if trouble := await asyncio.to_thread(_revive, server):
            if trouble != said:
                log.warning("The private %s %s", server.name, trouble)
            said, quiet_rounds = trouble, 0
        elif (quiet_rounds := quiet_rounds + 1) == _SETTLED_ROUNDS:
            said = None


def _revive(server: SharedServer) -> str | None:
    try:
        if not server.revive():
            return server.mend()
        trouble = "had stopped; starting it again"
    except (OSError, UserError) as error:
        trouble = f"cannot be started: {error}"
    return "; ".join(filter(None, [trouble, server.disk_problem()]))
