"""Finding the servers' programs on the system, or else fetching conda-forge's builds."""

import fcntl
import logging
import os
import shutil
from pathlib import Path

from rerunwatch.daemon.errors import UserError

log = logging.getLogger(__name__)

CHANNEL = "conda-forge"
# Mosquitto installs into these, which are often not on a user's PATH.
SYSTEM_FOLDERS = ("/usr/local/sbin", "/usr/sbin", "/opt/homebrew/sbin")
_PACKAGES = ("valkey-server", "mosquitto")
_FETCH_TIMEOUT_S = 600


def find_program(*names: str) -> str:
    """The path of the first of these programs that is installed."""
    if program := _which(names, [*os.get_exec_path(), *SYSTEM_FOLDERS]):
        return program
    import platformdirs

    prefix = platformdirs.user_cache_path("rerunwatch") / "servers"
    try:
        _fetch_once(prefix)
    except Exception as error:  # rattler's errors have no common base
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UserError(
            f"{names[0]} is not installed and could not be fetched ({cause}): install the "
            "packages redis-server (or valkey-server) and mosquitto, or give the servers' URLs"
        ) from None
    if program := _which(names, [str(prefix / "bin"), str(prefix / "sbin")]):
        return program
    raise UserError(f"{names[0]} is missing from {prefix}: delete that folder to fetch it again")


def _which(names: tuple[str, ...], folders: list[str]) -> str | None:
    found = (shutil.which(name, path=os.pathsep.join(folders)) for name in names)
    return next((str(Path(program).absolute()) for program in found if program), None)


def _fetch_once(prefix: Path) -> None:
    finished = prefix / "finished"
    if finished.exists():
        return
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if finished.exists():
            return
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        log.info("Fetching Valkey (a Redis) and Mosquitto from conda-forge, once, into %s", prefix)
        shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted fetch left
        with ThreadPoolExecutor(1) as thread:  # the caller may be inside an event loop
            thread.submit(asyncio.run, asyncio.wait_for(_fetch(prefix), _FETCH_TIMEOUT_S)).result()
        finished.touch()


async def _fetch(prefix: Path) -> None:
    import rattler

    downloads = prefix.with_name("downloads")
    records = await rattler.solve(
        [CHANNEL],
        _PACKAGES,
        gateway=rattler.Gateway(cache_dir=downloads),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)
    shutil.rmtree(downloads, ignore_errors=True)
