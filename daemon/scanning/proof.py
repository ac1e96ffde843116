"""A recording's proof. It is collected as a live feed's is, and filed once its airing has an id."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rerunwatch.core.airing import Airing
from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.decoding.stills import StillRequest
from rerunwatch.daemon.airings.describing import describe
from rerunwatch.daemon.config.feed_list import FeedSettings
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.library.catalogue import Catalogue
from rerunwatch.daemon.proof.clips import Clipper
from rerunwatch.daemon.proof.collector import MARGIN_S, ProofCollector
from rerunwatch.daemon.proof.large_stills import moments_of
from rerunwatch.daemon.proof.writer import ProofWriter


@dataclass(frozen=True)
class ProofJob:
    """What a collector asked its writer to keep."""

    serial: int  # of the airing, within its section
    pictures: tuple[Any, ...] = ()  # the arguments that follow the id
    clip: Path | None = None


class DirectProofWriter(ProofWriter):
    """A recording can wait for the disk, so nothing is left to a thread, or dropped."""

    def file(self, job: ProofJob, id: str | None) -> None:
        """Without an id, the proof is not wanted."""
        if job.clip:
            self.keep_clip(job.clip, id, False)
        elif id:
            self.keep_pictures(id, *job.pictures)

    def _submit(self, what: str, work: Callable[[], None], room: int = 0) -> None:
        try:
            work()
        except OSError as error:
            self._complain(what, error.strerror or repr(error))


class _DeferringWriter(DirectProofWriter):
    """Its ids are the airings' serials."""

    jobs: list[ProofJob]

    def keep_pictures(self, id: str, *arguments: Any) -> None:
        self.jobs.append(ProofJob(int(id), arguments))

    def keep_clip(self, draft: Path, id: str | None, continued: bool) -> None:
        if id:
            self.jobs.append(ProofJob(int(id), clip=draft))
        else:
            super().keep_clip(draft, id, continued)


def feed_settings(settings: Settings, feed: str) -> FeedSettings:
    """What the settings say of the live feed holds for its recordings too."""
    own = (each for each in settings.feeds if each.name == feed)
    return next(own, FeedSettings(name=feed, url=""))


class SectionProof:
    def __init__(
        self, feed: str, settings: Settings, catalogue: Catalogue, analyser: Analyser
    ) -> None:
        self.busy_until_s = -inf  # with the clips and large pictures of the airings that have ended
        self._feed, self._catalogue = feed, catalogue
        self._saves_clips = settings.saves_clips(feed_settings(settings, feed))
        self._writer = _DeferringWriter(catalogue.references, settings)
        self._collector, self._clipper = ProofCollector(feed, self._writer), Clipper(analyser)

    def take(
        self, batch: Batch, ended: list[Airing], on_air: list[Airing], epoch_s: float | None
    ) -> tuple[list[ProofJob], list[StillRequest]]:
        """Returns also the large pictures to decode. `epoch_s` is given while history is kept."""
        self._writer.jobs, collector, airings = [], self._collector, on_air + ended
        collector.see(batch, self._saves_clips, self._clipper.take_problem())
        if epoch_s is not None:
            collector.remember(batch, epoch_s)
        stills = collector.ask(airings, moments_of(self._catalogue.library, airings))
        self._aired(ended)
        if ended:
            self.busy_until_s = batch.newest_s + MARGIN_S
        self._clipper.follow(collector.settle(batch.newest_s, on_air))
        return self._writer.jobs, stills

    def close(self, ended: Sequence[Airing]) -> list[ProofJob]:
        self._writer.jobs = []
        self._aired(ended)
        self._clipper.follow([])
        self._collector.close()
        return self._writer.jobs

    def _aired(self, ended: Sequence[Airing]) -> None:
        for airing in ended:
            reference = self._catalogue.record(airing.reference, airing.version)
            record = describe(
                airing,
                feed=self._feed,
                timeline="",
                reference=reference,
                clock=None,
                timestamp=float,
            )
            self._collector.aired(replace(record, id=str(airing.serial)), airing, reference)
