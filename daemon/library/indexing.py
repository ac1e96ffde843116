"""From video files to stored references: what `add` and a watched folder share."""

import dataclasses
import hashlib
import os
import stat
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from rerunwatch.core.analysis.files import Progress
from rerunwatch.core.errors import FormatError, MediaError
from rerunwatch.core.recordings import make_signatures
from rerunwatch.core.references.signatures import Signatures
from rerunwatch.core.references.stills import is_still
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.records import MAX_REFERENCE_S, ReferenceRecord
from rerunwatch.daemon.store.references import Parts, References
from rerunwatch.daemon.text import clean_name, clean_text
from rerunwatch.daemon.times.moments import now

_SAME_PICTURES = 0.95  # the mean cosine of two readings of a file; decoders differ a little
# What lies beside videos in a folder, and what downloads are called until they are whole.
_NOT_VIDEO = {
    *(".csv", ".db", ".doc", ".docx", ".htm", ".html", ".ini", ".json", ".log", ".md", ".md5"),
    *(".nfo", ".pdf", ".srt", ".toml", ".txt", ".vtt", ".xls", ".xlsx", ".xml", ".yaml", ".zip"),
    *(".psd", ".m3u", ".m3u8", ".crdownload", ".filepart", ".part", ".partial", ".tmp"),
}
_IMAGES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}

Outcome = Literal["added", "updated", "unchanged"]


@dataclass(frozen=True)
class Request:
    """A file to index. A title or tags that are None stay as they were."""

    path: Path
    id: str
    title: str | None = None
    tags: tuple[str, ...] | None = None
    in_s: float | None = None
    out_s: float | None = None
    length_s: float | None = None  # if it is a still image
    folder: str | None = None
    may_replace: bool = False  # even a reference that another file made


@dataclass(frozen=True)
class Prepared:
    reference: ReferenceRecord
    parts: Parts | None  # None where the stored signatures are the file's already


def default_id(path: Path) -> str:
    return clean_name(path.stem, f"{path}: a reference's id")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def media_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """What may be videos, and what may be slides, in a folder and its subfolders. Raises OSError.

    An image with the stem of a video is its poster.
    """

    def fail(error: OSError) -> None:
        raise error

    paths = []
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if name[0] not in ".@" and name != "lost+found"]
        paths += [Path(parent, name) for name in names if not name.startswith(".")]
    paths = sorted(path for path in paths if path.suffix.lower() not in _NOT_VIDEO)
    videos = [path for path in paths if path.suffix.lower() not in _IMAGES]
    stems = {clean_text(path.stem) for path in videos}
    return videos, [path for path in paths if clean_text(path.stem) not in stems]


def without_length(images: Collection[Path]) -> str:
    others = f" and {len(images) - 1} more" if len(images) > 1 else ""
    return f"{min(images)}{others}: passed over; an image is a slide only with `add --length`"


def clashes(paths: Iterable[Path]) -> dict[Path, str]:
    """An error for each file that shares its stem with another."""
    by_stem: dict[str, list[Path]] = {}
    for path in paths:
        by_stem.setdefault(clean_text(path.stem), []).append(path)
    return {
        path: f"{path}: has the same stem as {twins[path == twins[0]]}; rename one of them"
        for twins in by_stem.values()
        if len(twins) > 1
        for path in twins
    }


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}"


def prepare(request: Request, old: ReferenceRecord | None, progress: Progress) -> Prepared:
    """Read a file, and decode it unless `old` was made from the same bytes. Needs no Redis."""
    path = request.path
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UserError(f"{path}: is not a regular file")
        request = _with_length(request, old)
        new = ReferenceRecord(
            id=request.id,
            version=0,
            title=request.title or (old.title if old else request.id),
            tags=request.tags if request.tags is not None else old.tags if old else (),
            duration_s=0,
            shots=0,
            in_s=request.in_s,
            out_s=request.out_s,
            added=now(),
            file=file_name(path),
            sha256=_digest(path, progress),
            stamp=stamp_of(status),
            folder=request.folder,
        )
        if old and old.content == new.content:
            new = _same_content(old, new)
            if not old.is_format_1:  # which lacks lettering and sound, and misread some files
                return Prepared(new, None)
            new = replace(new, added=now())
        elif old and not request.may_replace and _is_another_file(old, new):
            raise UserError(
                f"{path}: has the same stem as {old.file}, which is in the library; "
                f"give it another id with --id, or --id {old.id!r} to replace that one"
            )
        prepared = _signed(new, request, progress)
        if stamp_of(path.stat()) != new.stamp:
            raise UserError(f"{path}: changed while it was being read")
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except MediaError as error:
        raise UserError(f"{path}: {error}") from None
    return prepared


def commit(
    references: References, prepared: Prepared, old: ReferenceRecord | None
) -> tuple[Outcome, ReferenceRecord]:
    if prepared.reference == old:
        return "unchanged", prepared.reference
    new = references.put(
        prepared.reference, prepared.parts, remade=_is_remade(references, prepared, old)
    )
    if new is None:
        raise UserError(f"{prepared.reference.file}: its reference changed meanwhile; try again")
    if old is None or (old.absent and old.version == new.version):
        return "added", new
    same = (old.version, old.title, old.tags) == (new.version, new.title, new.tags)
    return "unchanged" if same and old.is_format_1 == new.is_format_1 else "updated", new


def file_name(path: Path) -> str:
    return os.fsencode(path.resolve()).decode(errors="backslashreplace")


def _with_length(request: Request, old: ReferenceRecord | None) -> Request:
    """A slide's length is its out point. Like a title, it stays until another is given."""
    if request.out_s is not None or not is_still(request.path):
        return request
    kept_s = old.out_s if old and old.file == file_name(request.path) else None
    return dataclasses.replace(request, out_s=request.length_s or kept_s)


def _is_remade(references: References, prepared: Prepared, old: ReferenceRecord | None) -> bool:
    """Whether the same file now gives other pictures than those stored."""
    if not (old and prepared.parts and old.content == prepared.reference.content):
        return False
    stored = next(references.signatures([old]))[1]
    try:
        before, after = (
            s.descriptors(0, s.count) for s in map(Signatures, (stored, prepared.parts))
        )
    except FormatError:
        return True
    return before.shape != after.shape or (before * after).sum(axis=1).mean() < _SAME_PICTURES


def _same_content(old: ReferenceRecord, new: ReferenceRecord) -> ReferenceRecord:
    described = replace(old, title=new.title, tags=new.tags, absent=None)
    if _is_another_file(old, new):
        return described  # a copy takes nothing over from the original
    folder = new.folder or (old.folder if old.file == new.file else None)
    return replace(described, file=new.file, stamp=new.stamp, folder=folder)


def _is_another_file(old: ReferenceRecord, new: ReferenceRecord) -> bool:
    return old.file != new.file and Path(old.file).is_file()


def _digest(path: Path, progress: Progress) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
            progress(0, None)
    return digest.hexdigest()


def _signed(new: ReferenceRecord, request: Request, progress: Progress) -> Prepared:
    def limited(done_s: float, total_s: float | None) -> None:
        if min(done_s, request.out_s or done_s) - (request.in_s or 0) > MAX_REFERENCE_S:
            hours = MAX_REFERENCE_S // 3600
            raise MediaError(f"is longer than {hours} hours; choose a part with --in and --out")
        progress(done_s, total_s)

    notes: list[str] = []
    signatures = make_signatures(
        str(request.path.absolute()),
        in_s=request.in_s,
        out_s=request.out_s,
        progress=limited,
        on_note=notes.append,
    )
    duration_s = round(float(signatures.duration_s), 3)
    new = replace(new, duration_s=duration_s, shots=signatures.shot_count, notes=tuple(notes))
    return Prepared(new, signatures.parts)
