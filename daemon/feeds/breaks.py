"""One feed's breaks: from the finder's events to records, and its airings' places in them."""

import logging
from collections import deque
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from rerunwatch.core.airing import Break, BreakEvent
from rerunwatch.daemon.airings.breaks import combine_breaks, link, same_break
from rerunwatch.daemon.feeds.redating import Redater
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import AiringRecord, BreakRecord, Checkpoint

log = logging.getLogger(__name__)

_RECENT = 200  # airings; more than the longest break holds
_REMEMBERED = 100  # hours of breaks, whose dates may yet change


class BreakLedger:
    """A break that goes on after a fault or a restart keeps its one record."""

    def __init__(
        self,
        feed: str,
        checkpoint: Checkpoint | None,
        recorder: Recorder,
        metrics: Metrics,
        redater: Redater,
    ) -> None:
        self.last = checkpoint.last_break if checkpoint else None  # as it would be closed now
        self.is_open = bool(checkpoint and checkpoint.in_break)
        self._feed, self._recorder, self._metrics = feed, recorder, metrics
        self._earlier: BreakRecord | None = None  # the part of `last` from before a fault
        self._redater = redater
        self._ended: dict[str, BreakRecord] = {}  # by id, the oldest first
        self._airings: deque[AiringRecord] = deque(maxlen=_RECENT)
        self._due: list[tuple[str, BreakRecord]] = []
        self._recent: list[BreakRecord] = []  # that this batch's airings may be in

    def update(
        self,
        events: Sequence[BreakEvent],
        under_way: Break | None,
        describe: Callable[[Break], BreakRecord],
    ) -> None:
        """Before a batch's airings are closed. `publish` follows them."""
        self._recent = [self.last] if self.last else []
        for event in events:
            self._follow(describe(event.found))
            self.is_open = event.type == "start"
            assert self.last
            self._due.append((event.type, self.last))
        if under_way:
            self._follow(describe(under_way))

    def redate(self, since_s: float) -> None:
        """Before its airings are dated again: store the breaks that have other dates now."""
        dated, last = self._redater.break_, self.last
        self._earlier, self.last = self._earlier and dated(self._earlier), last and dated(last)
        self._recent = [self.last] if self.last else []
        if self.is_open and self.last:
            self._ended.pop(self.last.id, None)
            self._redater.mark(self.last)
            if self.last is not last:
                self._recorder.keep(self._feed, _opened(self.last))
        for old in [each for each in self._ended.values() if (each.end_s or 0) >= since_s]:
            self._ended[old.id] = record = dated(old)
            self._redater.mark(record)
            if record is not old:
                self._recent.insert(0, record)
                self._recorder.announce("break", "end", record)

    def placed(self, airing: AiringRecord) -> AiringRecord:
        """An airing that has ended, with its place as far as that is known yet."""
        self._airings.append(airing)
        breaks, [airing] = link(self._recent, [airing])
        if airing.break_ and self.is_open and self.last:  # the log places it by what it has
            self._recorder.keep(self._feed, _opened(breaks[-1]))
        return airing

    def publish(self, on_air: Sequence[AiringRecord] = ()) -> None:
        metrics, due, self._due = self._metrics, self._due, []
        for type, found in due:
            [record], _ = link([found], [*self._airings, *on_air])
            self._redater.mark(record)
            if type == "start":
                self._recorder.announce("break", type, _opened(record))
                self._recorder.keep(self._feed, _opened(record))
                metrics.breaks.labels(self._feed).inc(self._earlier is None)
                continue
            self._recorder.announce("break", type, record)
            self.last = record if self.last is found else self.last
            self._ended[record.id] = record
            if len(self._ended) > _REMEMBERED:
                self._recorder.set_back.discard(self._ended.pop(next(iter(self._ended))).id)
            if record.cue_offset_s is not None:
                metrics.cue_offset.labels(self._feed).set(record.cue_offset_s)
            log.info("%s: a break of %d spots has ended", self._feed, len(record.spots))
        metrics.in_break.labels(self._feed).set(self.is_open)

    def take_over(self, checkpoint: Checkpoint | None, stored: Sequence[AiringRecord]) -> None:
        """After standing by. A break that both daemons are in goes on, without a message."""
        own, is_open, self._due, self._earlier = self.last, self.is_open, [], None
        self._airings.extend(stored)
        self.last = left = checkpoint.last_break if checkpoint else None
        self.is_open = bool(checkpoint and checkpoint.in_break)
        is_same = own and left and same_break(left, own)
        if own and left and is_same and self.is_open:
            self._earlier = replace(left, interrupted=True)
            self.last, self.is_open = combine_breaks(self._earlier, own), is_open
            self._due += [] if is_open else [("end", self.last)]
            self._recent = [self.last]
            return
        self.abandon()
        if own and is_open and not is_same:
            self.last, self.is_open = own, True
            self._due.append(("start", own))
            self._recent.append(own)

    def abandon(self) -> None:
        """The finder is gone: close its break as it last stood."""
        if self.is_open and self.last:
            self.is_open, self.last = False, replace(self.last, interrupted=True)
            self._due.append(("end", self.last))
        self._recent = [self.last] if self.last else []

    def _follow(self, found: BreakRecord) -> None:
        [record], _ = link([found], self._airings)
        if not self.is_open:
            self._earlier = self.last if self.last and same_break(self.last, record) else None
        elif self.last:
            record = replace(record, id=self.last.id)
        is_again = self._earlier and self._earlier.timeline == record.timeline
        if self._earlier and not is_again:
            record = combine_breaks(self._earlier, record)
        elif self._earlier:
            record = replace(record, id=self._earlier.id)
        self.last = record
        self._recent = [*(each for each in self._recent if each.id != record.id), record]


def _opened(record: BreakRecord) -> BreakRecord:
    return replace(record, end=None, end_s=None)
