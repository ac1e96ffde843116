"""Recordings' airings, dated and, if wanted, stored."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import groupby, pairwise
from math import inf

from msgspec import structs

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.borders import Border, borders
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.library.catalogue import Catalogue
from rerunwatch.daemon.records import MAX_REFERENCE_S, AiringRecord, BreakRecord
from rerunwatch.daemon.scanning.cores import Executor, Readings, in_order, local_cores
from rerunwatch.daemon.scanning.files import RecordedFile, Recording
from rerunwatch.daemon.scanning.sections import Section, SectionReport, read_section
from rerunwatch.daemon.scanning.stitching import Stitcher
from rerunwatch.daemon.scanning.storing import CLOCK_SLACK, ScanStorer
from rerunwatch.daemon.scanning.terms import ScanTerms
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.libraries import library_name
from rerunwatch.daemon.store.scanned import Resumption, Scanned, ScannedFile
from rerunwatch.daemon.times.moments import now

_SHARED_BYTES = 20e6  # less is read before other processes would have started
_REACH_S = 4 * MAX_REFERENCE_S  # a section follows an airing to its end, and bit rates vary


@dataclass
class _Task:
    """A recording, or what is left to do of it."""

    recording: Recording
    resumed: Resumption | None = None
    states: list[ScannedFile] = field(default_factory=list)  # of its files
    borders: list[Border] = field(default_factory=list)  # that are not yet stored
    sections: list[Section] = field(default_factory=list)
    stored_s: float = -inf
    stored_files: int = 0


class Scan:
    """With a `feed`, all is stored under that name. `again` reads what is marked as done."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        catalogue: Catalogue,
        *,
        service: str | None = None,
        feed: str | None = None,
        again: bool = False,
        cores: int = 1,
        cluster: Executor | None = None,
    ) -> None:
        self.found = self.skipped = 0  # airings, and files that were done already
        self.on_progress: Callable[[float, float | None], None] = lambda done, total: None
        self.on_stored: Callable[[RecordedFile], None] = lambda file: None
        self.storer: ScanStorer | None = None
        self._catalogue, self._again, self._cores, self._cluster = catalogue, again, cores, cluster
        library = library_name(catalogue.sought())
        if feed is not None:
            scanned = Scanned(store, feed, library, service)
            self.storer = ScanStorer(store, settings, catalogue, feed, scanned)
            settings = structs.replace(settings, clips=settings.saves_clips(self.storer.feed))
        self._history = self.storer.history if self.storer else None
        revision, is_stored = catalogue.references.revision(), feed is not None
        terms = ScanTerms(settings, revision, library, service, is_stored, bool(self._history))
        terms.share(catalogue)
        self._terms = terms.for_cluster(store) if cluster else terms

    def records(
        self, recordings: Sequence[Recording], problem: Callable[[str], None]
    ) -> Iterator[AiringRecord | BreakRecord]:
        """A recording that cannot be read or stored is a `problem`, and the others go on."""
        tasks: list[_Task] = []
        for recording in recordings:
            try:
                tasks += map(self._divide, self._left_of(recording))
            except MediaError as error:
                problem(f"{recording.files[0].name}: {error}")
        done, total = 0, sum(task.recording.size for task in tasks)
        with closing(self._read([s for task in tasks for s in task.sections], total)) as readings:
            for task in tasks:
                own = (next(readings) for _ in task.sections)
                try:
                    yield from self._stitch(task, own, done, total)
                except MediaError as error:
                    problem(f"{self._file_in_hand(task).name}: {error}")
                    for _ in own:
                        pass
                done += task.recording.size
        if self.storer:
            self.storer.close()

    def _left_of(self, recording: Recording) -> Iterator[_Task]:
        """Each stretch of files that are not done, from the last border that was stored."""
        files = recording.files
        states = [ScannedFile()] * len(files)
        if self.storer and not self._again:
            states = self.storer.scanned.of([file.key for file in files])
        self.skipped += sum(state.done for state in states)
        for done, group in groupby(range(len(files)), lambda number: states[number].done):
            numbers = list(group)
            if not done:
                # A spot may lie across the join with a file that was the last one, last time.
                first = numbers[0] if states[numbers[0]].resumption else max(numbers[0] - 1, 0)
                last = min(numbers[-1] + 2, len(files))
                resumed = states[first].resumption
                yield _Task(recording.part(first, last), resumed, states[first:last])

    def _divide(self, task: _Task) -> _Task:
        recording, resumed, terms = task.recording, task.resumed, self._terms
        if not (joined := recording.joined):
            file = recording.files[0]
            task.sections = [Section(terms, recording.feed, file.url, size=file.size)]
            return task
        start = Border(resumed.lead_in, resumed.position) if resumed else None
        found = borders(joined, recording.estimate_s, terms.service)
        task.borders = [each for each in found if not start or each.lead_in > start.position]
        reach = round(joined.size * _REACH_S / max(recording.estimate_s, _REACH_S))
        task.sections = [
            Section(terms, recording.feed, joined, first, last and last.position, reach)
            for first, last in pairwise([start, *task.borders, None])
        ]
        task.stored_s = resumed.feed_s if resumed else -inf
        return task

    def _read(self, sections: list[Section], size: int) -> Readings:
        cores = min(self._cores, len(sections))
        if self._cluster or (cores > 1 and size > _SHARED_BYTES):
            with nullcontext(self._cluster) if self._cluster else local_cores(cores) as executor:
                yield from in_order(sections, executor)
        else:
            yield from ((section, read_section(section)) for section in sections)

    def _stitch(
        self,
        task: _Task,
        readings: Iterable[tuple[Section, Iterator[SectionReport]]],
        done: int,
        total: int,
    ) -> Iterator[AiringRecord | BreakRecord]:
        stitcher = Stitcher(task.recording, self._catalogue, task.resumed)
        if self._history:
            self._history.begin()
        for section, reports in readings:
            if section.start and section.start.position not in stitcher.times:
                raise MediaError("has a long stretch without pictures, after which it was not read")
            stitcher.begin(section)
            for report in reports:
                for record in self._take(stitcher, report):
                    self.found += isinstance(record, AiringRecord)
                    yield record
                if report.settled_s < inf:
                    self._store_part(task, stitcher)
                share = min(report.share or 0, 1)
                self.on_progress(done + share * task.recording.size, total if share else None)
            self._store_part(task, stitcher)
        if self._history:
            yield from stitcher.take_breaks(self._history.end())
        self._store(task, stitcher, inf, len(task.states))

    def _take(
        self, stitcher: Stitcher, report: SectionReport
    ) -> Iterator[AiringRecord | BreakRecord]:
        yield from stitcher.take(report)
        if self._history and report.history and stitcher.offset_s is not None:
            yield from stitcher.take_breaks(self._history.take(report.history, stitcher))

    def _store_part(self, task: _Task, stitcher: Stitcher) -> None:
        """At each border, so that an interruption costs little."""
        if not (self.storer and task.borders and (joined := task.recording.joined)):
            return
        lead_in, position = task.borders[0]
        border_s, settled_s = stitcher.times.get(position, inf), stitcher.settled_s
        if self._history:
            settled_s = min(settled_s, self._history.sealed_s)
        if border_s > settled_s or border_s == inf or self._may_end_in_future(task):
            return
        del task.borders[0]
        number = joined.file_at(lead_in)
        start, zero = joined.starts[number], stitcher.zero_at(border_s)
        is_sure = stitcher.is_sure_at(border_s)
        resumption = Resumption(
            lead_in - start, position - start, border_s, zero, stitcher.timeline, is_sure
        )
        task.states[number] = ScannedFile(task.states[number].done, resumption)
        self._store(task, stitcher, border_s, number)

    @staticmethod
    def _may_end_in_future(task: _Task) -> bool:
        """Then its start is wrong, and none of it is to be stored: only its end can tell."""
        recording = task.recording
        if len(recording.files) > 1 and (last_start := recording.files[-1].start):
            return last_start > now() + CLOCK_SLACK
        start, length = recording.files[0].start, timedelta(seconds=2 * recording.estimate_s)
        return start is not None and start + length > now()

    def _store(self, task: _Task, stitcher: Stitcher, until_s: float, done: int) -> None:
        """The first `done` files have been read to their ends."""
        if self.storer:
            files, states = task.recording.files, task.states
            newly = [n for n in range(task.stored_files, done) if not states[n].done]
            for number in newly:
                states[number] = ScannedFile(True, states[number].resumption)
            changed = {files[n].key: states[n] for n in (*newly, done) if n < len(files)}
            self.storer.store(stitcher, (task.stored_s, until_s), changed)
            task.stored_s, task.stored_files = until_s, done
            for number in newly:
                self.on_stored(files[number])

    @staticmethod
    def _file_in_hand(task: _Task) -> RecordedFile:
        """The first one that is not stored."""
        files = zip(task.recording.files, task.states, strict=True)
        return next((file for file, state in files if not state.done), task.recording.files[0])
