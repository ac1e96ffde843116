"""A folder of files named after airings, whose oldest give way."""

import contextlib
import os
import re
import shutil
import time
from pathlib import Path

from rerunwatch.daemon.text import short_hash, token

_OURS = re.compile(r"[0-9a-f]{16,20}\.(json|ts|shots|part)")
_ABANDONED_S = 600  # a draft that is in use grows every few seconds
_SLACK = 0.9  # trimmed to this share of the cap, so that not every write lists the folder
_FREE_SHARE, _FREE_BYTES = 0.1, 5e9


def spare_bytes(folder: Path) -> float:
    """What proof may still take of a disk, on which Redis may keep references and airings."""
    disk = shutil.disk_usage(folder)
    return disk.free - min(_FREE_SHARE * disk.total, _FREE_BYTES)


class ProofFolder:
    def __init__(self, folder: Path, suffix: str) -> None:
        self.folder, self._suffix = folder, suffix
        self._room = 0.0  # until the folder must be listed again

    def path(self, airing: str) -> Path:
        return self.folder / (short_hash(airing) + self._suffix)

    def draft(self) -> Path:
        """A name to write under, and then to `put`."""
        return self.folder / f"{token()}.part"

    def put(self, draft: Path, airing: str, *, append: bool = False) -> None:
        self._room -= _size(draft.stat())
        if append:
            with draft.open("rb") as source, self.path(airing).open("ab") as target:
                shutil.copyfileobj(source, target)
            draft.unlink()
        else:
            draft.replace(self.path(airing))

    def is_full(self) -> bool:
        return self._room < 0 or spare_bytes(self.folder) < 0

    def trim(self, cap_bytes: float, retention_s: float) -> None:
        files, now = [], time.time()
        with contextlib.suppress(FileNotFoundError), os.scandir(self.folder) as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):  # daemons may share the folder
                    if _OURS.fullmatch(entry.name):
                        status = entry.stat()
                        files.append((status.st_mtime, entry.name, _size(status)))
        total = sum(size for *_, size in files)
        if files:
            cap_bytes = min(cap_bytes, total + spare_bytes(self.folder))
        target = cap_bytes if total <= cap_bytes else _SLACK * cap_bytes
        for written, name, size in sorted(files):
            is_draft = name.endswith(".part")
            expired = now - written > (_ABANDONED_S if is_draft else retention_s)
            if expired or (total > target and not is_draft):
                (self.folder / name).unlink(missing_ok=True)
                total -= size
        self._room = cap_bytes - total


def _size(status: os.stat_result) -> int:
    return max(status.st_size, status.st_blocks * 512)


def make_folder(folder: Path) -> None:
    """Closed to other users, as the data folder is."""
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
