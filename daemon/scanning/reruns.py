"""What repeats among recordings, with no library and no store."""

from collections.abc import Iterator
from dataclasses import replace

from rerunwatch.core.analysis.files import Progress
from rerunwatch.core.history.history import History
from rerunwatch.core.recordings import RerunScanner
from rerunwatch.daemon.history.reruns import describe_rerun
from rerunwatch.daemon.records import RerunRecord
from rerunwatch.daemon.text import short_hash

_UNDATED_S = -1e10  # before 1970, a time is no date


class RerunScan:
    """Recordings in turn, each against itself and those before it. Nothing is stored."""

    def __init__(self, min_s: float) -> None:
        self._scanner = RerunScanner(History(), min_s)

    def reruns(self, file: str, feed: str, progress: Progress | None) -> Iterator[RerunRecord]:
        for rerun in self._scanner.scan(file, feed, progress):
            id = short_hash(feed, round(rerun.start_s, 2))
            undated = replace(rerun, source_epoch_s=rerun.source_epoch_s + _UNDATED_S)
            epoch_s = self._scanner.epoch_s + _UNDATED_S
            yield describe_rerun(undated, id=id, feed=feed, epoch_s=epoch_s, clock=None).rerun
