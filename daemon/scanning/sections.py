"""One section of a recording, read through the pipeline. It is the unit of work for a core.

A section counts its seconds from its own first picture. It needs nothing of the other sections,
and it and its reports can be pickled, so it can be read in any process that reaches its files.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path
from typing import NamedTuple, Self

from rerunwatch.core.airing import Airing, Break
from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.analysis.files import batches
from rerunwatch.core.edges import EDGE_S, Edge, EdgeCollector
from rerunwatch.core.history.describing import DescribedBatch, Describer
from rerunwatch.core.matching.recent import DENSE_S
from rerunwatch.core.pipeline import FeedPipeline, Outcome, paced
from rerunwatch.core.sources.borders import LEAD_IN_S, Border
from rerunwatch.core.sources.joined import Excerpt, Joined
from rerunwatch.core.sources.source import Source
from rerunwatch.core.spans import Span, Spans
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.scanning.proof import ProofJob, SectionProof
from rerunwatch.daemon.scanning.terms import ScanTerms

LONGEST_STEP_S = 2.5  # pictures further apart than this have a hole between them
SHARED_S = 1.0  # both sections report what starts this near to their border
_UNNOTICED_S = DENSE_S + 2  # an airing is on air this long after its start at the latest
# A break without a cue is placed by the station's logo, which is learnt from the minute before it.
# If one starts this soon after the border, the section is read again with so much more lead-in.
_EARLY_BREAK_S, _LONG_LEAD_IN_S = 60.0, 120.0


@dataclass(frozen=True)
class Section:
    terms: ScanTerms
    feed: str
    source: Joined | str
    start: Border | None = None
    end: int | None = None  # the byte of the next section's border
    reach: int = 0  # bytes past its end that it may have to read
    size: int | None = None  # of a source that is a regular file, and not joined

    @property
    def files(self) -> list[tuple[str, int]]:
        """The whole paths and the sizes of those that it lies in. A stream has none."""
        if isinstance(source := self.source, str):
            return [] if self.size is None else [(_whole(source), self.size)]
        first = source.file_at(self.start.lead_in if self.start else 0)
        numbers = range(first, source.file_at(self.end or source.size) + 1)
        return [(_whole(source.paths[number]), source.sizes[number]) for number in numbers]

    def to_send(self) -> Self:
        """With only the files that it may read. A cluster's workers have other working folders."""
        if isinstance(source := self.source, str):
            return replace(self, source=_whole(source))
        first = _with_long_lead_in(self.start).lead_in if self.start else 0
        source = source.near(first, (self.end or source.size) + self.reach)
        return replace(self, source=replace(source, paths=tuple(map(_whole, source.paths))))


def _with_long_lead_in(start: Border) -> Border:
    more = round((start.position - start.lead_in) * _LONG_LEAD_IN_S / LEAD_IN_S)
    return start._replace(lead_in=max(start.lead_in - more, 0))


def _whole(path: str) -> str:
    return str(Path(path).absolute())


class ForHistory(NamedTuple):
    """A batch, and what was known of it, for the one process that keeps the history."""

    batch: DescribedBatch
    explained: list[Span]
    ended: list[Airing]
    on_air: list[Airing]


@dataclass(slots=True)
class SectionReport:
    """What a batch led to."""

    newest_s: float
    share: float | None = None  # of the whole source that lies behind, if that is known
    seen: list[Span] = field(default_factory=list)  # the stretches that had pictures
    passed: list[tuple[int, float]] = field(default_factory=list)  # borders and bookmarks
    airings: list[Airing] = field(default_factory=list)  # that have ended
    breaks: list[Break] = field(default_factory=list)  # likewise
    break_s: float = inf  # airings from here on may be in a break that has not ended
    settled_s: float = -inf  # all of the section's own that started before this is reported
    leapt: bool = False  # the timestamps did, so data may have been lost
    radio: bool = False
    proof: list[ProofJob] = field(default_factory=list)
    head: Edge | None = None
    tail: Edge | None = None
    history: ForHistory | None = None


def read_section(section: Section) -> Iterator[SectionReport]:
    """It reads on past its end, until whatever started within it has ended."""
    start = section.start
    with section.terms.proof_settings() as settings:
        if not (yield from _read(section, settings, is_trial=bool(start and start.lead_in))):
            assert start
            again = replace(section, start=_with_long_lead_in(start))
            yield from _read(again, settings, is_trial=False)


def _read(
    section: Section, settings: Settings, is_trial: bool
) -> Generator[SectionReport, None, bool]:
    """A trial gives nothing, and returns False, if it meets a break too early."""
    held: list[SectionReport] = []
    with _open(section) as source:
        reader = _SectionReader(section, source, settings)
        is_outer = section.terms.is_stored and (section.start is None or section.end is None)
        for batch in batches(source, reader.analyser, edge_s=EDGE_S * is_outer):
            held.append(report := reader.take(batch))
            if is_trial and reader.own[0] <= report.break_s < inf and not reader.is_cued:
                for job in (job for each in (*held, reader.finish()) for job in each.proof):
                    job.discard()
                return False
            if not (is_trial := is_trial and report.settled_s < reader.own[0] + _EARLY_BREAK_S):
                yield from held
                held = []
            if report.settled_s > reader.own[1] and not reader.is_busy:
                break
        yield from (*held, reader.finish())
    return True


def _open(section: Section) -> Source:
    service, start = section.terms.service, section.start
    if isinstance(source := section.source, str):
        return Source(source, services=[service] if service else [], sound=True)
    first = start.lead_in if start else 0
    files = source.starts[source.file_at(first) : source.file_at(section.end or source.size) + 1]
    marks = {*files, start.position if start else 0, section.end or 0}
    return Excerpt(source, first, service, [mark for mark in marks if mark > first])


class _SectionReader:
    def __init__(self, section: Section, source: Source, settings: Settings) -> None:
        terms, catalogue = section.terms, section.terms.catalogue()
        self.analyser = Analyser(source.tracks[0].sound, source.tracks[0].cues)
        self.own = inf if section.start else -inf, inf  # when its own airings start
        self._section, self._source = section, source
        self._pipeline = FeedPipeline(catalogue.library, skim=settings.skim)
        self._describer = Describer() if terms.keeps_history else None
        self._edges, self._needs_head = EdgeCollector(), section.start is None
        self._seen = inf, -inf
        self._leaps, self.is_cued = 0, False  # whether a cue gave the break that is under way
        self._proof: SectionProof | None = None
        if terms.is_stored:
            self._proof = SectionProof(
                section.feed, settings, catalogue, self.analyser, terms.is_for_cluster
            )

    @property
    def is_busy(self) -> bool:
        """Whether the proof of one of its airings is still being collected."""
        return bool(self._proof and self._proof.busy_until_s >= self.analyser.newest_s)

    def take(self, batch: Batch) -> SectionReport:
        pipeline, leaps = self._pipeline, self._source.tracks[0].timeline.leaps
        outcome = pipeline.push(batch)
        report = self._report(batch.newest_s, outcome)
        report.leapt, self._leaps = leaps > self._leaps, leaps
        report.radio = batch.radio is not None
        self.is_cued = bool(outcome.in_break and outcome.in_break.cued)
        shown = ((time, time + batch.picture_s) for time in batch.times.tolist())
        report.seen = list(Spans(shown, LONGEST_STEP_S))
        if report.seen:
            self._seen = (
                min(self._seen[0], report.seen[0][0]),
                max(self._seen[1], report.seen[-1][1]),
            )
        on_air = list(filter(self._owns, pipeline.on_air))
        starts = [each.start_s for each in on_air]
        if (since_s := pipeline.break_since_s) is not None and self._sees_whole(since_s):
            report.break_s = since_s
            starts.append(min(since_s, self.own[1]))
        # Packets are read ahead of the pictures, by far while skipped ones are gone over again.
        report.settled_s = min([*starts, min(batch.newest_s, self._seen[1]) - _UNNOTICED_S])
        feedback = outcome.feedback
        if self._describer and self._seen[1] < self.own[1] + DENSE_S:
            # Only the whole history could tell what is a second showing, so none is skimmed.
            feedback = replace(paced(feedback, -inf), all_sound=True)
            ended = [event.airing for event in outcome.airings if event.type == "end"]
            sent = self._describer.to_send(batch)
            report.history = ForHistory(sent, pipeline.explained, ended, pipeline.on_air)
        if self._proof:
            report.proof, stills = self._proof.take(batch, report.airings, on_air)
            feedback = replace(feedback, stills=feedback.stills + stills)
            self._edges.push(batch)
            if self._needs_head and self._seen[1] > 4 * EDGE_S:
                report.head = self._take_edges()[0]
        self.analyser.apply(feedback)
        return report

    def finish(self) -> SectionReport:
        report = self._report(self.analyser.newest_s, self._pipeline.flush())
        report.settled_s = inf
        if self._proof:
            report.proof = self._proof.close(report.airings)
            report.head, tail = self._take_edges()
            report.tail = tail if self._section.end is None else None
        return report

    def _take_edges(self) -> tuple[Edge | None, Edge | None]:
        head, tail = self._edges.edges(*self._seen) or (None, None)
        head, self._needs_head = head if self._needs_head else None, False
        return head, tail

    def _owns(self, airing: Airing) -> bool:
        return self.own[0] <= airing.start_s < self.own[1]

    def _sees_whole(self, break_s: float) -> bool:
        """The next section's lead-in may be too short for a break that starts near the border."""
        return break_s < self.own[1] + _UNNOTICED_S

    def _report(self, newest_s: float, outcome: Outcome) -> SectionReport:
        report, source, section = SectionReport(newest_s), self._source, self._section
        if not isinstance(source, Excerpt):
            report.share = source.duration_s and newest_s / source.duration_s
        elif origin := self.analyser.intake_at(0):
            assert isinstance(section.source, Joined)
            report.share = source.position / section.source.size
            report.passed = [(byte, time - origin[1]) for byte, time in source.passed]
            source.passed.clear()
        for byte, time in report.passed:
            if section.start and byte == section.start.position:
                self.own = time - SHARED_S, self.own[1]
            if byte == section.end:
                self.own = self.own[0], time + SHARED_S
        ended = (event.airing for event in outcome.airings if event.type == "end")
        report.airings = list(filter(self._owns, ended))
        found = (event.found for event in outcome.breaks if event.type == "end")
        report.breaks = [b for b in found if b.end_s > self.own[0] and self._sees_whole(b.start_s)]
        return report
