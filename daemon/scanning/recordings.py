"""Recordings' airings, dated and, if wanted, stored."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import groupby, pairwise
from math import inf

from rerunwatch.core.errors import MediaError
from rerunwatch.core.pipeline import FeedPipeline
from rerunwatch.core.sources.borders import Border, borders
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.library.catalogue import Catalogue
from rerunwatch.daemon.records import AiringRecord, BreakRecord
from rerunwatch.daemon.scanning.files import RecordedFile, Recording
from rerunwatch.daemon.scanning.sections import (
    ScanTerms,
    Section,
    SectionReport,
    new_pipeline,
    read_section,
    share_catalogue,
)
from rerunwatch.daemon.scanning.stitching import Stitcher
from rerunwatch.daemon.scanning.storing import CLOCK_SLACK, ScanStorer
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.scanned import Resumption, Scanned, ScannedFile
from rerunwatch.daemon.times.moments import now

_SHARED_BYTES = 20e6  # less is read before other processes would have started

Readings = Generator[tuple[Section, Iterator[SectionReport]], None, None]


@dataclass
class _Task:
    """A recording, or what is left to do of it."""

    recording: Recording
    resumed: Resumption | None = None
    states: list[ScannedFile] = field(default_factory=list)  # of its files
    borders: list[Border] = field(default_factory=list)  # that are not yet stored
    sections: list[Section] = field(default_factory=list)
    stored_s: float = -inf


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
    ) -> None:
        self.found = self.skipped = 0  # airings, and files that were done already
        self.on_progress: Callable[[float, float | None], None] = lambda done, total: None
        self.on_stored: Callable[[RecordedFile], None] = lambda file: None
        self.storer: ScanStorer | None = None
        self._catalogue, self._again, self._cores = catalogue, again, cores
        self._terms = ScanTerms(settings, share_catalogue(catalogue), service, feed is not None)
        if feed is not None:
            scanned = Scanned(store, feed, self._terms.library, service)
            self.storer = ScanStorer(store, settings, catalogue, feed, scanned)
        self._history = self.storer and self.storer.history
        self._pipeline: FeedPipeline | None = None  # while history is kept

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
        """History is searched as it is made, so with it a recording is read in one go."""
        recording, resumed, terms = task.recording, task.resumed, self._terms
        if not (joined := recording.joined):
            task.sections = [Section(terms, recording.feed, recording.files[0].url)]
            return task
        start = Border(resumed.lead_in, resumed.position) if resumed else None
        found = borders(joined, recording.estimate_s, terms.service)
        task.borders = [each for each in found if not start or each.lead_in > start.position]
        files = tuple(joined.starts[1:-1])
        if self._history:
            marks = (*files, *(border.position for border in task.borders))
            task.sections = [Section(terms, recording.feed, joined, start, None, marks)]
        else:
            task.sections = [
                Section(terms, recording.feed, joined, first, last and last.position, files)
                for first, last in pairwise([start, *task.borders, None])
            ]
        task.stored_s = resumed.feed_s if resumed else -inf
        return task

    def _read(self, sections: list[Section], size: int) -> Readings:
        cores = min(self._cores, len(sections))
        if cores > 1 and size > _SHARED_BYTES and not self._history:
            from rerunwatch.daemon.scanning.cores import on_cores

            yield from on_cores(sections, cores)
            return
        for section in sections:
            self._pipeline = new_pipeline(self._terms)
            yield section, read_section(section, self._pipeline)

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
            self._steer(stitcher, 0)
            for report in reports:
                for record in stitcher.take(report):
                    self.found += isinstance(record, AiringRecord)
                    yield record
                if self._history and report.history:
                    self._history.take(report.history)
                if report.settled_s < inf:
                    self._steer(stitcher, report.newest_s)
                    self._store_part(task, stitcher)
                share = min(report.share or 0, 1)
                self.on_progress(done + share * task.recording.size, total if share else None)
            self._store_part(task, stitcher)
        self._store(task, stitcher, inf, len(task.states))

    def _steer(self, stitcher: Stitcher, own_s: float) -> None:
        if self._history and self._pipeline and (offset_s := stitcher.offset_s) is not None:
            epoch_s = stitcher.zero_at(own_s + offset_s) + offset_s
            self._history.steer(self._pipeline, epoch_s, own_s, stitcher.timeline)

    def _store_part(self, task: _Task, stitcher: Stitcher) -> None:
        """At each border, so that an interruption costs little."""
        if not (self.storer and task.borders and (joined := task.recording.joined)):
            return
        lead_in, position = task.borders[0]
        border_s, settled_s = stitcher.times.get(position, inf), stitcher.settled_s
        if self._history:
            settled_s = min(settled_s, self._history.sealed_s + (stitcher.offset_s or 0))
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
        *earlier, last = recording.files
        if earlier and last.start:
            return last.start > now() + CLOCK_SLACK
        start, length = recording.files[0].start, timedelta(seconds=2 * recording.estimate_s)
        return start is not None and start + length > now()

    def _store(self, task: _Task, stitcher: Stitcher, until_s: float, done: int) -> None:
        """The first `done` files have been read to their ends."""
        if self.storer:
            files, states = task.recording.files, task.states
            newly = [number for number in range(done) if not states[number].done]
            for number in newly:
                states[number] = ScannedFile(True, states[number].resumption)
            changed = {files[n].key: states[n] for n in (*newly, done) if n < len(files)}
            self.storer.store(stitcher, (task.stored_s, until_s), changed)
            task.stored_s = until_s
            for number in newly:
                self.on_stored(files[number])

    @staticmethod
    def _file_in_hand(task: _Task) -> RecordedFile:
        """The first one that is not stored."""
        files = zip(task.recording.files, task.states, strict=True)
        return next((file for file, state in files if not state.done), task.recording.files[0])
