"""The files that `scan` is given: whose they are, when they start, and which follow on."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import groupby, pairwise
from operator import attrgetter
from pathlib import Path

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.joined import Joined
from rerunwatch.daemon.config.feed_list import STANDARD_INPUT, default_name
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.library.indexing import media_in
from rerunwatch.daemon.text import clean_name, folded, is_url, public_url, short_hash
from rerunwatch.daemon.times.file_names import check_pattern, start_in

_HEAD_BYTES = 4096  # tell one recording from another
# What recorders write beside their recordings.
_SIDECARS = {".ap", ".cuts", ".edl", ".eit", ".idx", ".inf", ".meta", ".sc", ".sh", ".sha256"}

Note = Callable[[str], None]


@dataclass(frozen=True)
class RecordedFile:
    url: str
    feed: str
    size: int | None = None  # None unless it is a regular file
    start: datetime | None = None
    precision_s: float = 1
    prefix: str = ""  # what its name says before its date

    @property
    def name(self) -> str:
        return public_url(self.url)

    @property
    def key(self) -> str:
        """It stays the same when the folder is moved or copied."""
        return short_hash(Path(self.url).name, self.size, self.start and self.start.timestamp())


@dataclass(frozen=True)
class Recording:
    """One file of any kind, or files of a transport stream that follow on. It is one feed."""

    files: tuple[RecordedFile, ...]
    joined: Joined | None  # for a transport stream

    @property
    def feed(self) -> str:
        return self.files[0].feed

    @cached_property
    def size(self) -> int:
        return sum(file.size or 0 for file in self.files)

    @cached_property
    def estimate_s(self) -> float:
        return self.joined.estimate_s() if self.joined else 0.0

    @property
    def identity(self) -> object:
        """The same however the recording was cut into files."""
        return self.joined.read(0, _HEAD_BYTES) if self.joined else Path(self.files[0].url).name

    def part(self, first: int, last: int) -> "Recording":
        """Some of its files."""
        return Recording(files := self.files[first:last], self.joined and _joined(files))


def find_recordings(
    paths: Sequence[str],
    feed: str | None,
    start: datetime | None,
    pattern: str | None,
    *,
    needs_dates: bool,
    note: Note,
    problem: Note,
) -> list[Recording]:
    """In order of feed and time. A `start` is the first file's, and then no name is read."""
    if pattern:
        check_pattern(pattern)
    files = list(_files(paths, feed, problem))
    is_lone = len(paths) == 1 and not Path(paths[0]).is_dir()
    if start and files:
        files = [replace(each, feed=files[0].feed) for each in files]
        files[0] = replace(files[0], start=start)
    elif feed or pattern or not is_lone:
        files = list(_dated(files, feed, pattern, needs_dates, note, problem))
        files = _of_one_feed(files, feed, note) if feed else files
        files.sort(key=lambda each: (each.feed, each.start.timestamp() if each.start else 0))
    recordings = [
        each for _, own in groupby(files, attrgetter("feed")) for each in _recordings(list(own))
    ]
    if start and len(recordings) > 1:
        raise UserError(
            f"{recordings[1].files[0].name}: does not follow on from the file before it, so "
            "--start cannot date it: put each file's start in its name, or scan it on its own"
        )
    if needs_dates:
        _check_starts(recordings)
    return recordings


def _files(paths: Sequence[str], feed: str | None, problem: Note) -> Iterator[RecordedFile]:
    seen = set()
    for typed in paths:
        try:
            for url in _in_folder(typed) if typed and Path(typed).is_dir() else [typed]:
                is_local = url != STANDARD_INPUT and not is_url(url) and Path(url).is_file()
                if (whole := Path(url).resolve() if is_local else url) not in seen:
                    seen.add(whole)
                    name = clean_name(
                        default_name(url) if feed is None else feed, "the feed's name"
                    )
                    yield RecordedFile(url, name, Path(url).stat().st_size if is_local else None)
        except OSError as error:
            problem(f"{public_url(str(error.filename))}: {error.strerror}")


def _in_folder(folder: str) -> list[str]:
    """With part2 before part10."""
    found = [str(p) for p in media_in(Path(folder))[0] if p.suffix.lower() not in _SIDECARS]
    if not found:
        raise OSError(0, "holds no recordings", folder)
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda m: m[0].zfill(20), path))


def _dated(
    files: list[RecordedFile],
    feed: str | None,
    pattern: str | None,
    needed: bool,
    note: Note,
    problem: Note,
) -> Iterator[RecordedFile]:
    for file in files:
        try:
            is_local = file.size is not None
            named = start_in(Path(file.url).absolute(), pattern) if is_local else None
            if not named and (needed or pattern):
                raise UserError(
                    "its name has no date and time" + " in that pattern" * bool(pattern)
                )
        except UserError as error:
            hint = "give --pattern or --timezone for the names, or --start"
            (problem if needed else note)(f"{file.name}: {error} ({hint})")
            if not needed:
                yield file
            continue
        if named:
            name = (feed and file.feed) or named.rest or Path(file.url).absolute().parent.name
            name = clean_name(name or file.feed, "the feed's name")
            file = RecordedFile(file.url, name, file.size, *named)
        yield file


def _of_one_feed(files: list[RecordedFile], feed: str, note: Note) -> list[RecordedFile]:
    """Where some files are named after the feed, those named after another are not its own."""
    if all(folded(file.prefix) != folded(feed) for file in files):
        return files
    own = [file for file in files if folded(file.prefix) in ("", folded(feed))]
    if others := [file for file in files if folded(file.prefix) not in ("", folded(feed))]:
        more = f" and {len(others) - 1} more" if len(others) > 1 else ""
        note(f"{others[0].name}{more}: passed over, as not named after the feed")
    return own


def _check_starts(recordings: list[Recording]) -> None:
    firsts = [recording.files[0] for recording in recordings]
    for one, other in pairwise(firsts):
        if one.start == other.start and one.prefix != other.prefix:
            raise UserError(
                f"{one.name} and {other.name} start together, so they cannot be of one feed: "
                "give only that feed's files"
            )


def _joined(files: Sequence[RecordedFile]) -> Joined:
    return Joined(tuple(file.url for file in files), tuple(file.size or 0 for file in files))


def _recordings(files: list[RecordedFile]) -> Iterator[Recording]:
    everything, first = _joined(files), 0
    while first < len(files):
        last, is_stream = first + 1, False
        with suppress(MediaError):  # a file that cannot be read says so when its turn comes
            is_stream = bool(files[first].size) and _joined(files[first:last]).is_transport_stream()
            while is_stream and last < len(files) and _follows(everything, files, last):
                last += 1
        own = tuple(files[first:last])
        yield Recording(own, _joined(own) if is_stream else None)
        first = last


def _follows(everything: Joined, files: list[RecordedFile], number: int) -> bool:
    return files[number].size is not None and everything.runs_on(everything.starts[number])
