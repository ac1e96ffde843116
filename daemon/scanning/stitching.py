"""A recording's sections, put on one timeline and dated."""

import logging
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import inf
from operator import itemgetter

from rerunwatch.core.airing import Airing, Break
from rerunwatch.core.edges import Edge
from rerunwatch.core.spans import Span, Spans
from rerunwatch.daemon.airings.breaks import describe_break
from rerunwatch.daemon.airings.combining import seen_within
from rerunwatch.daemon.airings.describing import describe
from rerunwatch.daemon.airings.identity import FOREIGN_SLIP_S, MAX_SLIP_S, duration_s, same_airing
from rerunwatch.daemon.airings.merging import Entries, Route
from rerunwatch.daemon.history.reruns import reel_name
from rerunwatch.daemon.library.catalogue import Catalogue
from rerunwatch.daemon.records import AiringRecord, BreakRecord
from rerunwatch.daemon.scanning.breaks import RecordedBreaks
from rerunwatch.daemon.scanning.files import RecordedFile, Recording
from rerunwatch.daemon.scanning.proof import ProofJob
from rerunwatch.daemon.scanning.sections import LONGEST_STEP_S, SHARED_S, Section, SectionReport
from rerunwatch.daemon.store.scanned import Resumption
from rerunwatch.daemon.text import short_hash

log = logging.getLogger(__name__)


@dataclass
class Unstored:
    """What has been found since the last time that it was taken."""

    airings: list[AiringRecord] = field(default_factory=list)
    breaks: list[BreakRecord] = field(default_factory=list)
    proof: list[tuple[ProofJob, AiringRecord | None]] = field(default_factory=list)
    head: tuple[float, Edge] | None = None  # with its date
    tail: tuple[float, Edge] | None = None


class Stitcher:
    """Its seconds count from the recording's first picture. The files' names date them."""

    def __init__(
        self, recording: Recording, catalogue: Catalogue, resumed: Resumption | None = None
    ) -> None:
        self.unstored, self.radio = Unstored(), False
        self.times: dict[int, float] = {}  # of the borders and files that have been reached
        self.settled_s = -inf  # whatever started before this has been handed out
        self.offset_s: float | None = None  # of the section's seconds, once that is known
        self._catalogue, self._feed = catalogue, recording.feed
        start, joined = recording.files[0].start, recording.joined
        self._is_dated, zero = start is not None, start.timestamp() if start else 0.0
        self.timeline = short_hash(self._feed, zero, recording.identity)
        self.timeline = reel_name("given" if start else None, self.timeline)
        self._files = dict(zip(joined.starts, recording.files, strict=False)) if joined else {}
        self._file, self._file_s = recording.files[0], 0.0  # the one in hand, and its start
        self._zeros = [(-inf, zero)]  # from which second on, the date of second 0
        self._unsure: list[Span] = []  # where dates may be early, as the timestamps leapt
        self._seen, self._held = Spans(), Entries()
        self._breaks, self._by_reruns = RecordedBreaks(), list[BreakRecord]()
        self._section: Section | None = None
        self._early: list[SectionReport] = []  # from before the section's border
        self._records: dict[int, AiringRecord] = {}  # the section's, by their serials
        self._before: list[AiringRecord] = []  # those of the section before it
        if resumed:
            self.times[resumed.position], self.timeline = resumed.feed_s, resumed.timeline
            self._zeros = [(-inf, resumed.zero)]
            self._unsure = [] if resumed.is_sure else [(-inf, inf)]

    def zero_at(self, time_s: float) -> float:
        return self._zeros[bisect_right(self._zeros, time_s, key=itemgetter(0)) - 1][1]

    def is_sure_at(self, time_s: float) -> bool:
        return not any(first_s <= time_s < last_s for first_s, last_s in self._unsure)

    def watched(self, first_s: float, last_s: float) -> Iterator[Span]:
        """The dates of what was seen between two times, where they are sure."""
        sure, ends = self._seen - Spans(self._unsure), [*(s for s, _ in self._zeros[1:]), inf]
        for (since_s, zero), until_s in zip(self._zeros, ends, strict=True):
            for start_s, end_s in sure.within(max(first_s, since_s), min(last_s, until_s)):
                if start_s < end_s:
                    yield zero + start_s, zero + end_s

    @property
    def end_s(self) -> float:
        return max((end_s for _, end_s in self._seen), default=0.0)

    def begin(self, section: Section) -> None:
        self._section, self._early, self.offset_s = section, [], None if section.start else 0.0
        self._before, self._records = list(self._records.values()), {}

    def take(self, report: SectionReport) -> Iterator[AiringRecord | BreakRecord]:
        """An incomplete airing is held back until no other part of it can follow.

        So is any airing until its break has ended, and a break until its airings have come.
        """
        section = self._section
        assert section
        if self.offset_s is None:
            assert section.start
            border = section.start.position
            if (own_s := dict(report.passed).get(border)) is None:
                self._early.append(report)
                return
            self.offset_s = self.times[border] - own_s
        for early in (*self._early, report):
            seen = ((a + self.offset_s, b + self.offset_s) for a, b in early.seen)
            self._seen = Spans([*self._seen, *seen], LONGEST_STEP_S)
        self._early, self.radio = [], self.radio or report.radio
        self._follow_dates(report, section, self.offset_s)
        for airing in report.airings:
            self._add(airing, self.offset_s)
        for found in report.breaks:
            self._breaks.add(self._describe_break(found.shifted(self.offset_s)))
        self.unstored.proof += [(job, self._records.get(job.serial)) for job in report.proof]
        if report.head:
            first_s = next(iter(self._seen))[0]
            self.unstored.head = self.zero_at(first_s) + first_s, report.head
        if report.tail:
            self.unstored.tail = self.zero_at(self.end_s) + self.end_s, report.tail
        border_s = self.times.get(section.end or -1, inf)  # what follows is the next section's
        until_s = min(report.settled_s + self.offset_s, border_s)
        yield from self._release(until_s, report.break_s + self.offset_s)
        self.settled_s = min([until_s, *(each.start_s for each in self._held.by_id.values())])
        for record in self._breaks.release(self.settled_s):
            self.unstored.breaks.append(record)
            yield record
        self.settled_s = min(self.settled_s, self._breaks.since_s)

    def take_breaks(self, found: Iterable[Break]) -> Iterator[BreakRecord]:
        """Those that reruns show. The log makes one of each and any twin that a section found."""
        self._by_reruns += map(self._describe_break, found)
        while self._by_reruns and (self._by_reruns[0].end_s or 0) <= self.settled_s:
            self.unstored.breaks.append(record := self._by_reruns.pop(0))
            if not self._breaks.has_twin(record):
                yield record

    def _describe_break(self, found: Break) -> BreakRecord:
        zero = self.zero_at(found.start_s)
        return describe_break(
            found,
            feed=self._feed,
            timeline=self.timeline,
            clock="given" if self._is_dated else None,
            timestamp=lambda feed_s: zero + feed_s,
        )

    def _add(self, airing: Airing, offset_s: float) -> None:
        zero = self.zero_at(airing.start_s + offset_s)
        record = describe(
            airing.shifted(offset_s),
            feed=self._feed,
            timeline=self.timeline,
            reference=self._catalogue.record(airing.reference, airing.version),
            clock="given" if self._is_dated else None,
            timestamp=lambda feed_s: zero + feed_s,
        )
        near = (each for each in self._before if abs(each.start_s - record.start_s) < 2 * SHARED_S)
        if not any(same_airing(each, record) for each in near):
            self._records[airing.serial] = record
            self._held.merge([record], Route())

    def _release(self, now_s: float, break_s: float) -> Iterator[AiringRecord]:
        for record in list(self._held.by_id.values()):
            if (record.start_s + (record.end_s or 0)) / 2 > break_s:
                return
            if not record.whole and now_s < record.start_s + duration_s(record) + MAX_SLIP_S:
                return
            self._held.drop(record.id)
            found = self._breaks.place(seen_within(record, list(self._seen)))
            self.unstored.airings.append(found)
            yield found

    def _follow_dates(self, report: SectionReport, section: Section, offset_s: float) -> None:
        first = section.start.position if section.start else 0
        if report.leapt and self._is_dated and section.end not in self.times:
            self._note_leap(report.seen[0][0] + offset_s if report.seen else self.end_s)
        for byte, own_s in report.passed:
            if first < byte <= (section.end or inf):
                self.times[byte] = own_s + offset_s
                if file := self._files.get(byte):
                    self._note_file(file, own_s + offset_s)

    def _note_leap(self, time_s: float) -> None:
        if self.is_sure_at(time_s):
            self._unsure.append((time_s, inf))
            log.warning(
                "%s: its timestamps leap ahead soon after %.0f s. If a part is missing there, "
                "later airings are dated too early, so the rest of the file does not count as "
                "watched. Cut the recording there, and give each part its own start",
                self._file.name,
                time_s - self._file_s,
            )

    def _note_file(self, file: RecordedFile, time_s: float) -> None:
        """The timestamps are more exact than a name, until the two are too far apart."""
        self._file_s = time_s
        if not file.start:
            return
        precision_s, self._file = max(file.precision_s, self._file.precision_s), file
        late_s = file.start.timestamp() - time_s - self.zero_at(time_s)
        if abs(late_s) > max(FOREIGN_SLIP_S, precision_s):
            self._zeros.append((time_s, file.start.timestamp() - time_s))
            log.warning(
                "%s: by its name it starts %.0f s %s than by the files before it. The name is used",
                *(file.name, abs(late_s), "later" if late_s > 0 else "earlier"),
            )
        if self._unsure and self._unsure[-1][1] == inf:
            self._unsure[-1] = self._unsure[-1][0], time_s
