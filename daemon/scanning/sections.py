"""One section of a recording, read through the pipeline. It is the unit of work for a core.

A section counts its seconds from its own first picture. It needs nothing of the other sections,
and it and its reports can be pickled, so it can be read in any process that reaches its files.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from math import inf

from rerunwatch.core.airing import Airing, Break
from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.edges import EDGE_S, Edge, EdgeCollector
from rerunwatch.core.matching.recent import DENSE_S
from rerunwatch.core.pipeline import FeedPipeline, Outcome
from rerunwatch.core.recordings import batches
from rerunwatch.core.sources.borders import Border
from rerunwatch.core.sources.joined import Excerpt, Joined
from rerunwatch.core.sources.source import Source
from rerunwatch.core.spans import Span, Spans
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.library.catalogue import Catalogue, load_catalogue
from rerunwatch.daemon.scanning.proof import ProofJob, SectionProof
from rerunwatch.daemon.store.connection import open_store
from rerunwatch.daemon.store.libraries import library_name
from rerunwatch.daemon.store.references import References

LONGEST_STEP_S = 2.5  # pictures further apart than this have a hole between them
SHARED_S = 1.0  # both sections report what starts this near to their border
_UNNOTICED_S = DENSE_S + 2  # an airing is on air this long after its start at the latest

_catalogues: dict[str, Catalogue] = {}  # of this process, by the library's name
_stores = ExitStack()  # which they fetch their parts from


@dataclass(frozen=True)
class ScanTerms:
    """What all sections of one scan have in common."""

    settings: Settings
    library: str
    service: str | None
    is_stored: bool


@dataclass(frozen=True)
class Section:
    terms: ScanTerms
    feed: str
    source: Joined | str
    start: Border | None = None
    end: int | None = None  # the byte of the next section's border
    bookmarks: tuple[int, ...] = ()  # other bytes whose time is wanted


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
    history: Outcome | None = None  # with its reruns and segments


def share_catalogue(catalogue: Catalogue) -> str:
    """Let the sections that this process or its forks read use a loaded library, by its name."""
    _catalogues.clear()
    _catalogues[name := library_name(catalogue.sought())] = catalogue
    return name


def _catalogue(terms: ScanTerms) -> Catalogue:
    if terms.library not in _catalogues:
        _stores.close()
        store = _stores.enter_context(open_store(terms.settings))
        if share_catalogue(load_catalogue(References(store))) != terms.library:
            raise UserError("the library changed meanwhile: try again")
    return _catalogues[terms.library]


def scan_section(section: Section) -> list[SectionReport]:
    """All of a section's reports at once, for another process to send back."""
    return list(read_section(section))


def new_pipeline(terms: ScanTerms) -> FeedPipeline:
    return FeedPipeline(_catalogue(terms).library, skim=terms.settings.skim)


def read_section(section: Section, pipeline: FeedPipeline | None = None) -> Iterator[SectionReport]:
    """It reads on past its end, until whatever started within it has ended."""
    terms, pipeline = section.terms, pipeline or new_pipeline(section.terms)
    with _open(section) as source:
        reader = _SectionReader(section, source, pipeline)
        is_outer = terms.is_stored and (section.start is None or section.end is None)
        for batch in batches(source, reader.analyser, edge_s=EDGE_S * is_outer):
            yield (report := reader.take(batch))
            if report.settled_s > reader.own[1] and not reader.is_busy:
                break
        yield reader.finish()


def _open(section: Section) -> Source:
    service, start = section.terms.service, section.start
    if isinstance(section.source, str):
        return Source(section.source, services=[service] if service else [], sound=True)
    first = start.lead_in if start else 0
    marks = {*section.bookmarks, start.position if start else 0, section.end or 0}
    return Excerpt(section.source, first, service, [mark for mark in marks if mark > first])


class _SectionReader:
    def __init__(self, section: Section, source: Source, pipeline: FeedPipeline) -> None:
        self.analyser = Analyser(source.tracks[0].sound, source.tracks[0].cues)
        self.own = inf if section.start else -inf, inf  # when its own airings start
        self._section, self._source, self._pipeline = section, source, pipeline
        self._edges, self._needs_head = EdgeCollector(), section.start is None
        self._seen = inf, -inf
        self._leaps = 0
        self._proof: SectionProof | None = None
        if (terms := section.terms).is_stored:
            self._proof = SectionProof(
                section.feed, terms.settings, _catalogue(terms), self.analyser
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
        if self._proof:
            epoch_s = pipeline.epoch_s if pipeline.keeps_history else None
            report.proof, stills = self._proof.take(batch, report.airings, on_air, epoch_s)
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
        if outcome.reruns or outcome.sealed or outcome.damage:
            report.history = outcome
        return report
