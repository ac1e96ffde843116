"""A folder of files named after airings, whose oldest give way.

Proof is always written to a folder. With a bucket, it waits there only until it has been sent.
"""

import contextlib
import mmap
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

from rerunwatch.daemon.text import short_hash, token

if TYPE_CHECKING:  # a feed's worker has no need of it
    from rerunwatch.daemon.proof.bucket import ProofBucket

_OURS = re.compile(r"[0-9a-f]{16,20}\.((json|ts|shots)(\.more)?|part)")
_MORE = ".more"  # such a file is to be added to the end of an object
_GROWING_S = 60  # it is sent once it has not grown for this long, as the object is sent anew
_SOUGHT, _COMPARED = 64, 1 << 20  # bytes of it, to find where it is in the object, and to be sure
_ABANDONED_S = 600  # a draft that is in use grows every few seconds
_SLACK = 0.9  # trimmed to this share of the cap, so that not every write lists the folder
_FREE_SHARE, _FREE_BYTES = 0.1, 5e9

KeptFile = tuple[float, str, int]  # when it was written, its name and its size


def spare_bytes(folder: Path) -> float:
    """What proof may still take of a disk, on which Redis may keep references and airings."""
    disk = shutil.disk_usage(folder)
    return disk.free - min(_FREE_SHARE * disk.total, _FREE_BYTES)


class ProofFolder:
    def __init__(self, folder: Path, suffix: str, bucket: "ProofBucket | None" = None) -> None:
        self.folder, self._suffix, self._bucket = folder, suffix, bucket
        self._room = self.bucket_room = 0.0  # until each must be listed again

    def path(self, airing: str) -> Path:
        return self.folder / (short_hash(airing) + self._suffix)

    def draft(self) -> Path:
        """A name to write under, and then to `put`."""
        return self.folder / f"{token()}.part"

    def put(self, draft: Path, airing: str, *, append: bool = False) -> None:
        self._room -= _size(draft.stat())
        path = self.path(airing)
        if append:
            end = _more(path) if self._bucket else path
            with draft.open("rb") as source, end.open("ab") as target:
                shutil.copyfileobj(source, target)
            draft.unlink()
        else:
            _more(path).unlink(missing_ok=True)
            draft.replace(path)

    def has(self, airing: str) -> bool:
        if (path := self.path(airing)).exists():
            return True
        if self._bucket:
            self._bucket.expect_answer()
        return bool(self._bucket and (_more(path).exists() or self._bucket.has(self._key(path))))

    def read(self, airing: str) -> bytes:
        """Empty if nothing is kept."""
        with tempfile.SpooledTemporaryFile() as data:
            self._copy(self.path(airing), data, is_patient=False)
            data.seek(0)
            return data.read()

    def file(self, airing: str, scratch: Path) -> Path | None:
        """What is kept, as a file on this machine. That may take a copy in a scratch folder."""
        path = self.path(airing)
        if not self._bucket:
            return path if path.exists() else None
        with (scratch / path.name).open("w+b") as copy:
            self._copy(path, copy, is_patient=False)
            return scratch / path.name if copy.tell() else None

    def is_full(self) -> bool:
        return self._room < 0 or spare_bytes(self.folder) < 0

    def trim(self, cap_bytes: float, retention_s: float) -> None:
        if files := list(self._files()):
            cap_bytes = min(cap_bytes, sum(size for *_, size in files) + spare_bytes(self.folder))
        names, self._room = _surplus(files, cap_bytes, retention_s)
        for name in names:
            (self.folder / name).unlink(missing_ok=True)

    def trim_bucket(self, cap_bytes: float, retention_s: float) -> None:
        assert self._bucket
        files = [each for each in self._bucket.files(self.folder.name) if _OURS.fullmatch(each[1])]
        names, room = _surplus(files, cap_bytes, retention_s)
        self._bucket.delete([self._key(self.folder / name) for name in names])
        self.bucket_room = room

    def unsent(self, *, even_growing: bool) -> Iterator[Path]:
        """Each before what is to be added to it."""
        due = time.time() - _GROWING_S
        for written, name, _ in sorted(self._files(), key=lambda file: file[1].endswith(_MORE)):
            is_growing = name.endswith(_MORE) and written > due
            if not name.endswith(".part") and (even_growing or not is_growing):
                yield self.folder / name

    def send(self, path: Path) -> None:
        """Move a file to the bucket. If it changes meanwhile, it stays to be sent again."""
        assert self._bucket
        whole = path.with_name(path.name.removesuffix(_MORE))
        with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as stack:
            source: IO[bytes] = stack.enter_context(path.open("rb"))
            sent = os.fstat(source.fileno())
            if path != whole:
                source = stack.enter_context(tempfile.TemporaryFile(dir=self.folder))
                self._copy(whole, source, is_patient=True)
                source.seek(0)
            self._bucket.put(self._key(whole), source)
            self.bucket_room -= sent.st_size
            if os.path.samestat(now := path.stat(), sent) and now.st_size == sent.st_size:
                path.unlink()

    def _copy(self, path: Path, target: IO[bytes], *, is_patient: bool) -> None:
        if not _copy_file(path, target) and self._bucket:
            if not is_patient:
                self._bucket.expect_answer()
            self._bucket.copy(self._key(path), target)
        with contextlib.suppress(FileNotFoundError), _more(path).open("rb") as more:
            more.seek(_added_already(target, more))
            shutil.copyfileobj(more, target)

    def _key(self, path: Path) -> str:
        return f"{self.folder.name}/{path.name}"

    def _files(self) -> Iterator[KeptFile]:
        with contextlib.suppress(FileNotFoundError), os.scandir(self.folder) as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):  # daemons may share the folder
                    if _OURS.fullmatch(entry.name):
                        status = entry.stat()
                        yield status.st_mtime, entry.name, _size(status)


def _surplus(
    files: list[KeptFile], cap_bytes: float, retention_s: float
) -> tuple[list[str], float]:
    """The names of the files to delete, and the room that is then left."""
    names, now, total = [], time.time(), sum(size for *_, size in files)
    target = cap_bytes if total <= cap_bytes else _SLACK * cap_bytes
    for written, name, size in sorted(files):
        is_draft = name.endswith(".part")
        expired = now - written > (_ABANDONED_S if is_draft else retention_s)
        if expired or (total > target and not is_draft):
            names.append(name)
            total -= size
    return names, cap_bytes - total


def _more(path: Path) -> Path:
    return path.with_name(path.name + _MORE)


def _added_already(kept: IO[bytes], more: IO[bytes]) -> int:
    """How many of its first bytes end what is kept. A send may have worked, and the file stayed."""
    kept.flush()
    if not (kept.tell() and os.fstat(more.fileno()).st_size):
        return 0
    mapped = partial(mmap.mmap, length=0, access=mmap.ACCESS_READ)
    with mapped(kept.fileno()) as old, mapped(more.fileno()) as new:
        at = max(len(old) - len(new), 0)
        while (at := old.find(new[:_SOUGHT], at)) >= 0:
            if (compared := old[at : at + _COMPARED]) == new[: len(compared)]:
                return len(old) - at
            at += 1
    return 0


def _copy_file(path: Path, target: IO[bytes]) -> bool:
    with contextlib.suppress(FileNotFoundError), path.open("rb") as source:
        shutil.copyfileobj(source, target)
        return True
    return False


def _size(status: os.stat_result) -> int:
    return max(status.st_size, status.st_blocks * 512)


def make_folder(folder: Path) -> None:
    """Closed to other users, as the data folder is."""
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
