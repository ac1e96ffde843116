"""One continuous timeline from the timestamps that streams really have.

Packets whose timestamps follow on go straight through. At anything else a few packets are held, to
see whether the stream goes on from the odd timestamp (a gap or a jump) or from the ones before it
(a damaged timestamp, which gets the free slot among its neighbours).
"""

from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import islice, pairwise
from math import inf
from statistics import median_low
from typing import TYPE_CHECKING, Any

import av

from rerunwatch.core.sources.chunks import Discontinuity

if TYPE_CHECKING:  # it is generic only in PyAV's stubs
    Packet = av.Packet[Any]
else:
    Packet = av.Packet

LONGEST_LOSS_S = 3600.0  # a longer step is a new clock, whatever else speaks for lost data
_REORDER = 21  # pictures by which decoding order can differ from presentation order
_NEAR = 10  # pictures ahead at which a timestamp still needs no witnesses
_LOOK_AHEAD, _LOOK_AHEAD_S = 24, 2
_WITNESSES = 5
_MAX_RATE = 300  # pictures a second; above it, FFmpeg has taken the time base for the rate
_SKIPPED_BYTES = 32 << 10
_HOLE_S = 0.7  # a longer step forward is lost data, as far as the sound is concerned
_CLOCKS_KEPT = 16


class Timeline:
    """Rewrites one service's timestamps. Times inside are ticks of the current time base."""

    def __init__(self) -> None:
        self.jumps = 0
        self.closed_s = 0.0  # how far ahead the last of them went
        self.leaps = 0  # those of the jumps that may as well have been lost data
        # For sound to follow: from when on, and how many seconds are added to stated times.
        self.clocks = deque([(-inf, 0.0)], _CLOCKS_KEPT)
        self.resumed_s = -inf  # when packets last began, or went on after a hole or a jump
        self._second = Fraction(1)
        self._longest_gap_s = 0.0
        self._wrap = self._offset = self._dts = self._nominal = self._last_frame = 0
        self._set_frame(1)
        self._stated: int | None = None  # the last packet's own pts
        self._recent: deque[int] = deque(maxlen=2 * _REORDER)
        self._before: deque[Packet] = deque(maxlen=3)
        self._held: deque[Packet] = deque()
        self._break: Discontinuity | None = None

    @property
    def newest_s(self) -> float | None:
        """The time of the packet that was placed last."""
        return self._recent[-1] / float(self._second) if self._recent else None

    def begin(
        self, time_base: Fraction, rate: Fraction | None, *, longest_gap_s: float, bits: int = 0
    ) -> None:
        """Start on a new stream, whose timestamps wrap after `bits`.

        A step forward of up to `longest_gap_s` is taken as time that passed.
        """
        second = 1 / time_base
        scale = second / self._second
        if self._recent:  # later pictures go after these, never between them
            self._recent = deque([round(max(self._recent) * scale)], self._recent.maxlen)
            self._last_frame = round(self._frame * scale)
            self._break = self._break or Discontinuity()
        self._offset, self._dts = round(self._offset * scale), round(self._dts * scale)
        self._second, self._longest_gap_s = second, longest_gap_s
        self._wrap = 1 << bits if bits else 0
        self._nominal = round(second / rate) if rate and 1 <= rate <= _MAX_RATE else 0
        self._set_frame(self._nominal or round(second / 25))
        self._step = 0  # the first packet takes the slow way
        self._stated = None
        self._before.clear()

    def interrupt(self, gap: Discontinuity) -> None:
        """Note what the transport knows about the break before the next stream."""
        if self._recent:
            earlier = self._break or Discontinuity()
            self._break = Discontinuity(
                earlier.lost_s + gap.lost_s, earlier.new_clock or gap.new_clock
            )

    def place(self, packet: Packet) -> Iterable[Packet]:
        """Take the next packet in decoding order, and return those that are now placed."""
        pts, dts, offset = packet.pts, packet.dts, self._offset
        if (
            pts is None
            or dts is None
            or not 0 < dts + offset - self._dts <= self._step
            or not 0 <= pts - dts <= self._delay
            or pts == self._stated
            or self._held
        ):
            self._held.append(packet)
            return self._release(_LOOK_AHEAD)
        self._stated, self._dts = pts, dts + offset
        if offset:
            packet.pts, packet.dts = pts + offset, dts + offset
        self._recent.append(pts + offset)
        self._before.append(packet)
        return (packet,)

    def flush(self) -> Iterator[Packet]:
        """Place what is still held, at the end of a stream."""
        return self._release(0)

    def _release(self, look_ahead: int) -> Iterator[Packet]:
        while self._held:
            packet = self._held[0]
            stated = packet.pts
            if stated is None and self._is_second_field(packet):
                packet.pts = self._recent[-1] + (packet.duration or 0)
            else:
                pts = self._plain(packet)
                if pts is None:
                    if len(self._held) < look_ahead and not self._holds_long():
                        return
                    pts = self._judge(packet)
                self._settle(packet, pts)
            self._stated = stated
            self._before.append(packet)
            yield self._held.popleft()

    def _is_second_field(self, packet: Packet) -> bool:
        return self._stated is not None and 0 < (packet.duration or 0) * 3 < self._nominal * 2

    def _holds_long(self) -> bool:
        """At a low picture rate, a full look-ahead would delay alerts."""
        if len(self._held) <= _WITNESSES:
            return False
        first, last = self._held[1].pts, self._held[-1].pts
        return (
            first is not None and last is not None and last - first > _LOOK_AHEAD_S * self._second
        )

    def _plain(self, packet: Packet) -> int | None:
        """The packet's time, if there is no doubt about it."""
        if packet.pts is None or packet.pts == self._stated or self._break:
            return None
        if not self._recent:
            return packet.pts + self._offset
        pts = self._shifted(packet.pts)
        delay = -1 if packet.dts is None else packet.pts - packet.dts
        if 0 <= delay <= self._delay and 0 < pts - delay - self._dts <= self._step:
            return pts
        top = max(self._recent)
        if pts < top and self._is_in_order(packet):
            return pts
        reach = self._delay if packet.dts is None else _NEAR * self._frame
        return pts if pts <= top + reach and self._is_free(pts) else None

    def _is_in_order(self, packet: Packet) -> bool:
        """Whether the timestamps are possible ones, however uneven."""
        if packet.pts is None or packet.dts is None:
            return False
        pts, dts = self._shifted(packet.pts), self._shifted(packet.dts)
        reach = self._dts + self._longest_gap_s * self._second
        return self._dts < dts <= pts <= reach and pts not in self._recent

    def _is_uneven(self, pts: int, ahead: list[int]) -> bool:
        """Whether a variable picture rate explains a time far ahead of its neighbours."""
        if any(0 < other - pts <= self._delay for other in ahead):
            return True
        steps = [b - a for a, b in pairwise(sorted(ahead))]
        even = sum(4 * abs(step - self._frame) <= self._frame for step in steps)
        return even < 3 or 3 * even < 2 * len(steps)

    def _judge(self, packet: Packet) -> int:
        stated = dict.fromkeys(p.pts for p in islice(self._held, 1, None) if p.pts is not None)
        ahead = [self._shifted(pts) for pts in stated if pts != packet.pts]
        self._measure_frame(ahead)
        if self._break:
            return self._resume(packet, ahead, self._break)
        if packet.pts is None or packet.pts == self._stated:
            return self._fill(packet, ahead)
        pts, top = self._shifted(packet.pts), max(self._recent)
        if self._is_in_order(packet) and self._is_uneven(pts, ahead):
            return pts
        longest_gap = self._longest_gap_s * self._second
        longest_loss = LONGEST_LOSS_S * self._second
        witnesses = ahead[:_WITNESSES]
        reach = top + self._delay if pts <= top else (top + pts) // 2
        with_old = sum(other < reach and self._is_free(other) for other in witnesses)
        with_new = sum(-self._delay <= other - pts <= longest_gap for other in witnesses)
        if 2 * with_old > len(witnesses) or (witnesses and not with_new):
            slot = self._fill(packet, ahead)
            if slot not in ahead:
                return slot
        elif 0 < pts - top <= (longest_loss if self._shows_loss(packet) else longest_gap):
            return pts
        self.leaps += longest_gap < pts - top <= longest_loss
        return self._join(packet, pts, ahead, top + self._frame)

    def _resume(self, packet: Packet, ahead: list[int], gap: Discontinuity) -> int:
        """Place the first packet of a new stream."""
        top = max(self._recent)
        following = top + self._last_frame + round(gap.lost_s * self._second)
        if packet.pts is None:
            return following
        self._break = None
        pts = self._shifted(packet.pts)
        longest_gap = (self._longest_gap_s + 2 * gap.lost_s) * self._second
        if not gap.new_clock and 0 < self._earliest(pts, ahead) - top <= longest_gap:
            return pts
        return self._join(packet, pts, ahead, following)

    def _shows_loss(self, packet: Packet) -> bool:
        """Whether data went missing before this packet, as opposed to the clock being reset."""
        last = self._before[-1]
        if packet.pos and last.pos and packet.pos - last.pos > 2 * last.size + _SKIPPED_BYTES:
            return True  # bytes went by that gave no pictures, as when they are scrambled
        # A splice breaks the continuity counter too, but then it starts with a key frame.
        return not packet.is_keyframe and any(p.is_corrupt for p in (*self._before, packet))

    def _join(self, packet: Packet, pts: int, ahead: list[int], following: int) -> int:
        """Close a jump, so that the new clock's first picture comes at `following`."""
        self.jumps += 1
        self.closed_s = float((pts - following) / self._second)
        if self._before and not packet.is_keyframe and packet.pts and packet.dts:
            # Inside a group of pictures, some still belong between the ones already placed.
            joined = self._dts + self._frame + packet.pts - packet.dts
            near = [other - pts + joined for other in ahead if abs(other - pts) <= self._delay]
            if joined <= following + self._delay and all(map(self._is_free, [joined, *near])):
                return self._moved(pts, joined)
        return self._moved(pts, following + pts - self._earliest(pts, ahead))

    def _moved(self, pts: int, to: int) -> int:
        self._offset += to - pts
        self.resumed_s = float(to / self._second)
        self.clocks.append((self.resumed_s, float(self._offset / self._second)))
        return to

    def _earliest(self, pts: int, ahead: list[int]) -> int:
        return min([pts, *(other for other in ahead if pts - other <= self._delay)])

    def _fill(self, packet: Packet, ahead: list[int]) -> int:
        """The first slot, from the packet's decoding time on, that no neighbour takes."""
        frame = self._frame
        dts = None if packet.dts is None or packet.pts is not None else self._shifted(packet.dts)
        if not self._recent:
            return dts + frame if dts is not None else min(ahead, default=frame) - frame
        top = max(self._recent)
        # FFmpeg leaves only a dts on the pictures that are shown later than they are decoded.
        floor = self._dts + frame
        if dts is not None and abs(dts - floor) <= self._longest_gap_s * self._second:
            floor = dts + frame
        floor = max(floor, top - self._delay, min(self._recent))
        taken = [*self._recent, *ahead]
        first = top + round((floor - top) / frame) * frame
        for slot in range(first, max(top, first) + _NEAR * frame, frame):
            if all(2 * abs(slot - other) > frame for other in taken):
                return slot
        slot = self._recent[-1] + max(1, frame // 2)  # one picture too many: squeeze it in
        while slot in self._recent:
            slot += 1
        return slot

    def _settle(self, packet: Packet, pts: int) -> None:
        dts = min(pts, self._dts + self._frame) if self._recent else pts
        if packet.pts is not None and self._shifted(packet.pts) == pts:
            self._offset = pts - packet.pts  # takes in a wrap
            is_close = packet.dts is not None and 0 <= packet.pts - packet.dts <= self._delay
            if packet.dts is not None and (is_close or self._is_in_order(packet)):
                dts = packet.dts + self._offset
        elif packet.dts is not None and 0 < pts - self._shifted(packet.dts) <= self._delay:
            dts = max(dts, self._shifted(packet.dts)) if self._recent else self._shifted(packet.dts)
        packet.pts, packet.dts = pts, dts
        if not self._recent or pts - max(self._recent) > _HOLE_S * self._second:
            self.resumed_s = float(pts / self._second)
        self._dts = dts
        self._recent.append(pts)
        self._set_frame(self._frame)

    def _shifted(self, stated: int) -> int:
        """A stated time on the timeline, in whichever turn of its counter is nearest."""
        pts = stated + self._offset
        if self._wrap and self._recent:
            pts += round((self._recent[-1] - pts) / self._wrap) * self._wrap
        return pts

    def _is_free(self, pts: int) -> bool:
        top = max(self._recent)
        if pts > top:
            return True
        return top - pts <= self._delay and all(
            20 * abs(pts - other) > 11 * self._frame for other in self._recent
        )

    def _measure_frame(self, ahead: list[int]) -> None:
        times = sorted({*islice(reversed(self._recent), _NEAR), *ahead})
        steps = [b - a for a, b in pairwise(times) if b - a <= _LOOK_AHEAD_S * self._second]
        frame = median_low(steps) if len(steps) >= 3 else self._frame
        # Where pictures lack timestamps, the steps between the others span several.
        length = max((p.duration or 0 for p in self._held if p.pts is None), default=0)
        if length * 3 >= self._nominal * 2 and length * _MAX_RATE >= self._second:
            frame = min(frame, length) if len(steps) >= 3 else length
        self._set_frame(frame)

    def _set_frame(self, frame: int) -> None:
        self._frame = max(1, frame)
        self._step = self._frame * 5 // 2
        self._delay = self._frame * _REORDER
