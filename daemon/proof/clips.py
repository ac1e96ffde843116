"""The worker's side of saving clips. Nothing that goes wrong here stops the watching."""

import contextlib
from pathlib import Path
from typing import NamedTuple

import av

from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.decoding.copying import PacketCopy
from rerunwatch.core.errors import MediaError
from rerunwatch.daemon.proof.folder import make_folder, spare_bytes

_FAILURES = (OSError, ValueError, av.FFmpegError, MediaError)


class ClipOrder(NamedTuple):
    """Repeated in each reply for as long as the clip is to grow."""

    path: Path
    start_s: float
    max_bytes: float


class Clipper:
    def __init__(self, analyser: Analyser) -> None:
        self._analyser = analyser
        self._open: dict[ClipOrder, tuple[PacketCopy, contextlib.ExitStack]] = {}
        self._known: list[ClipOrder] = []
        self._problem: str | None = None

    def take_problem(self) -> str | None:
        problem, self._problem = self._problem, None
        return problem

    def follow(self, orders: list[ClipOrder]) -> None:
        for order in self._open.keys() - orders:
            self._close(order)
        for order in orders:
            try:
                if order not in self._known:
                    self._begin(order)
                if order in self._open:
                    self._extend(order)
            except _FAILURES as error:
                self._problem = getattr(error, "strerror", None) or str(error)
                self._close(order)
        self._known = orders

    def _begin(self, order: ClipOrder) -> None:
        if found := self._analyser.intake_at(order.start_s):
            make_folder(order.path.parent)
            with contextlib.ExitStack() as stack:
                copy = PacketCopy(
                    stack.enter_context(order.path.open("wb", 0)),
                    *found,
                    self._analyser.sound_rings,
                )
                stack.callback(copy.close)
                self._open[order] = copy, stack.pop_all()

    def _extend(self, order: ClipOrder) -> None:
        copy = self._open[order][0]
        if spare_bytes(order.path.parent) < 0:
            raise MediaError("the disk is nearly full")
        if order.path.stat().st_size > order.max_bytes:
            raise MediaError("it has reached a quarter of clips_mb")
        copy.catch_up()
        current = self._analyser.intake_at(order.start_s)
        if not current or current[0] is not copy.intake:
            raise MediaError("the feed's stream was replaced")

    def _close(self, order: ClipOrder) -> None:
        if opened := self._open.pop(order, None):
            with contextlib.suppress(*_FAILURES):
                opened[1].close()
