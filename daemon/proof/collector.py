"""One feed's proof: which pictures to hold, and which clips its worker is to copy."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rerunwatch.core.airing import Airing
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.decoding.stills import StillRequest
from rerunwatch.core.pictures.views import WIDESCREEN
from rerunwatch.daemon.proof.clips import ClipOrder
from rerunwatch.daemon.proof.large_stills import LargeStills
from rerunwatch.daemon.proof.snapshots import SnapshotChoice
from rerunwatch.daemon.proof.stills import Stills
from rerunwatch.daemon.proof.writer import ProofWriter
from rerunwatch.daemon.records import AiringRecord, ReferenceRecord

log = logging.getLogger(__name__)

MARGIN_S = 3.0
_CLIP_SHARE = 0.25  # of the cap, so that one long airing cannot push all the others out
_SAME_START_S = 0.5


@dataclass
class _Clip:
    order: ClipOrder
    airing: str | None = None  # its id, once it is stored
    continued: bool = False
    until_s: float = math.inf
    copied_s: float = -math.inf


class ProofCollector:
    """For each batch: `see`, then `ask`, then `aired` for whatever ended, then `settle`."""

    def __init__(self, feed: str, writer: ProofWriter) -> None:
        self.stills, self.aspect = Stills(), WIDESCREEN
        self._feed, self._writer = feed, writer
        self._clips: dict[int, _Clip] = {}  # by the matcher's serial
        self._large, self._snapshots = LargeStills(), SnapshotChoice()
        self._unwritten: list[Callable[[], None]] = []  # proof that waits for a large picture
        self._saves_clips = False
        self._problem: str | None = None

    def see(self, batch: Batch, saves_clips: bool, problem: str | None) -> None:
        self.aspect, self._saves_clips = batch.aspect, saves_clips
        self.stills.add(batch)
        self._large.add(batch)
        self._write_waiting()
        if problem and problem != self._problem:
            log.warning("%s: a clip is cut short or missing: %s", self._feed, problem)
            self._problem = problem

    def remember(self, batch: Batch, epoch_s: float) -> None:
        """For a batch that goes into the history, whose clock has the feed's zero at `epoch_s`."""
        if self._writer.settings.proof:
            self._writer.keep_snapshots(self._feed, self._snapshots.push(batch, epoch_s))

    def ask(
        self, airings: Sequence[Airing], moments: Mapping[str, Sequence[float]]
    ) -> list[StillRequest]:
        """The large pictures to decode, for the airings that are on or have just ended."""
        return self._large.ask(airings, moments if self._writer.settings.proof else {}, self.aspect)

    def aired(
        self, record: AiringRecord, airing: Airing, reference: ReferenceRecord | None
    ) -> None:
        """`airing` is the part of the record that this matcher saw."""
        continued = record.reference_start_s < airing.reference_start_s - _SAME_START_S
        if self._writer.settings.proof and (pictures := self.stills.of(airing)):
            if reference and reference.version != airing.version:
                reference = None

            def write() -> None:
                keep, large = self._writer.keep_pictures, self._large.of(airing)
                keep(record.id, airing, pictures, large, self.aspect, reference, continued)

            if self._large.awaits(airing):
                self._unwritten.append(write)
            else:
                write()
        if clip := self._clip(airing):
            clip.airing, clip.continued = record.id, continued
            clip.until_s = (airing.end_s or airing.start_s) + MARGIN_S

    def settle(self, newest_s: float, on_air: Sequence[Airing]) -> list[ClipOrder]:
        """The clips that the worker is to bring up to date."""
        self.stills.thin(newest_s, on_air)
        for airing in on_air:
            self._clip(airing)
        serials = {airing.serial for airing in on_air}
        for serial, clip in list(self._clips.items()):
            if clip.copied_s >= clip.until_s or not (clip.airing or serial in serials):
                self._file(serial)
            clip.copied_s = newest_s
        return [clip.order for clip in self._clips.values()]

    def close(self) -> None:
        """The matcher is gone."""
        self._write_waiting()
        self._writer.keep_snapshots(self._feed, self._snapshots.flush())
        self.stills.clear()
        self._large.clear()
        for serial in list(self._clips):
            self._file(serial)

    def _write_waiting(self) -> None:
        while self._unwritten:
            self._unwritten.pop(0)()

    def _clip(self, airing: Airing) -> _Clip | None:
        if self._saves_clips and airing.serial not in self._clips:
            max_bytes = self._writer.settings.clips_mb * 1e6 * _CLIP_SHARE
            order = ClipOrder(self._writer.clips.draft(), airing.start_s - MARGIN_S, max_bytes)
            self._clips[airing.serial] = _Clip(order)
        return self._clips.get(airing.serial)

    def _file(self, serial: int) -> None:
        clip = self._clips.pop(serial)
        self._writer.keep_clip(clip.order.path, clip.airing, clip.continued)
