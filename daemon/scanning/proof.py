"""A recording's proof. It is collected as a live feed's is, and filed once its airing has an id."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rerunwatch.core.airing import Airing
from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.decoding.stills import StillRequest
from rerunwatch.daemon.airings.describing import describe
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
    clip: Path | bytes | None = None  # a draft, or its contents if it was made on a cluster

    def with_contents(self) -> "ProofJob":
        if not isinstance(self.clip, Path):
            return self
        video = self.clip.read_bytes() if self.clip.exists() else b""
        self.discard()
        return ProofJob(self.serial, clip=video)

    def discard(self) -> None:
        if isinstance(self.clip, Path):
            self.clip.unlink(missing_ok=True)


class DirectProofWriter(ProofWriter):
    """A recording can wait for the disk, so nothing is left to a thread, or dropped."""

    def file(self, job: ProofJob, id: str | None) -> None:
        """Without an id, the proof is not wanted."""
        if not id or job.clip == b"":
            job.discard()
        elif isinstance(job.clip, bytes):
            self._submit("keep a clip", partial(self._write, self.clips, id, job.clip))
        elif job.clip:
            self.keep_clip(job.clip, id, False)
        else:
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


class SectionProof:
    def __init__(
        self,
        feed: str,
        settings: Settings,
        catalogue: Catalogue,
        analyser: Analyser,
        is_remote: bool,
    ) -> None:
        self.busy_until_s = -inf  # with the clips and large pictures of the airings that have ended
        self._feed, self._catalogue, self._is_remote = feed, catalogue, is_remote
        self._saves_clips = settings.clips
        self._writer = _DeferringWriter(catalogue.references, settings)
        self._collector, self._clipper = ProofCollector(feed, self._writer), Clipper(analyser)

    def take(
        self, batch: Batch, ended: list[Airing], on_air: list[Airing]
    ) -> tuple[list[ProofJob], list[StillRequest]]:
        """Returns also the large pictures to decode."""
        self._writer.jobs, collector, airings = [], self._collector, on_air + ended
        collector.see(batch, self._saves_clips, self._clipper.take_problem())
        stills = collector.ask(airings, moments_of(self._catalogue.library, airings))
        self._aired(ended)
        if ended:
            self.busy_until_s = batch.newest_s + MARGIN_S
        self._clipper.follow(collector.settle(batch.newest_s, on_air))
        return self._jobs(), stills

    def close(self, ended: Sequence[Airing]) -> list[ProofJob]:
        self._writer.jobs = []
        self._aired(ended)
        self._clipper.follow([])
        self._collector.close()
        return self._jobs()

    def _jobs(self) -> list[ProofJob]:
        """Once their clips are closed."""
        jobs = self._writer.jobs
        return [job.with_contents() for job in jobs] if self._is_remote else jobs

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
