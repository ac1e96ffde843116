"""Reading the cues in a splice_info_section (SCTE 35)."""

from collections.abc import Iterator

from rerunwatch.core.sources.cues import Cue
from rerunwatch.core.sources.mpegts.tables import is_intact

_TABLE = 0xFC
_NULL, _INSERT, _TIME_SIGNAL = 0x00, 0x05, 0x06
_SEGMENTATION = 0x02
_UNSTATED_LENGTH = 0xFFF
_TICKS = 90_000
# The segmentation types that start a break, a provider's or a distributor's advert, placement
# opportunity, promotion or block of adverts. The next number ends each. Overlays are no break.
_STARTS = (0x22, 0x30, 0x32, 0x34, 0x36, 0x3C, 0x3E, 0x44, 0x46)


class _Bits:
    def __init__(self, data: bytes) -> None:
        self._value, self.left = int.from_bytes(data), 8 * len(data)

    def take(self, count: int) -> int:
        if count > self.left:
            raise ValueError("the section is cut short")
        self.left -= count
        return self._value >> self.left & (1 << count) - 1

    def flags(self, count: int) -> list[bool]:
        """The first bits of a byte."""
        byte = self.take(8)
        return [bool(byte & 0x80 >> bit) for bit in range(count)]

    def part(self, size: int) -> "_Bits":
        return _Bits(self.take(8 * size).to_bytes(size))


def read_cues(section: bytes) -> list[Cue] | None:
    """What a section says about breaks, or None if it is damaged, encrypted or something else."""
    if section[:1] != bytes([_TABLE]) or not is_intact(section):
        return None
    try:
        return list(_cues(_Bits(section[3:-4])))
    except ValueError:
        return None


def _cues(bits: _Bits) -> Iterator[Cue]:
    version, encrypted, _, adjustment, _, length, command = map(bits.take, (8, 1, 6, 33, 20, 12, 8))
    if version or encrypted:
        raise ValueError("the section cannot be read")
    body = bits if length == _UNSTATED_LENGTH else bits.part(length)
    if command == _INSERT:
        yield _insert(body, adjustment)
    elif command in (_TIME_SIGNAL, _NULL):
        time_s = _time_s(body, adjustment) if command == _TIME_SIGNAL else None
        descriptors = bits.part(bits.take(16))
        while descriptors.left:
            tag, descriptor = descriptors.take(8), descriptors.part(descriptors.take(8))
            if tag == _SEGMENTATION and descriptor.take(32).to_bytes(4) == b"CUEI":
                yield from _segmentation(descriptor, time_s)


def _time_s(bits: _Bits, adjustment: int) -> float | None:
    if not bits.take(1):
        bits.take(7)
        return None
    bits.take(6)
    return (bits.take(33) + adjustment) % (1 << 33) / _TICKS


def _insert(bits: _Bits, adjustment: int) -> Cue:
    event = f"splice {bits.take(32)}"
    if bits.flags(1)[0]:
        return Cue("cancel", "", event)
    is_out, whole_service, has_duration, immediate = bits.flags(4)
    times = []
    for _ in range(1 if whole_service else bits.take(8)):
        bits.take(0 if whole_service else 8)  # the component's tag
        times.append(None if immediate else _time_s(bits, adjustment))
    time_s = times[0] if times else None
    auto_return, _, ticks = map(bits.take, (1, 6, 33)) if has_duration else (0, 0, 0)
    return Cue(
        "out" if is_out else "in",
        "splice",
        event,
        time_s,
        duration_s=ticks / _TICKS or None,
        auto_return=bool(auto_return),
        ongoing=time_s is None,
    )


def _segmentation(bits: _Bits, time_s: float | None) -> Iterator[Cue]:
    event = f"segment {bits.take(32)}"
    if bits.flags(1)[0]:
        yield Cue("cancel", "", event)
        return
    whole_service, has_duration = bits.flags(2)
    if not whole_service:
        bits.take(48 * bits.take(8))
    duration_s = bits.take(40 if has_duration else 0) / _TICKS or None
    bits.take(8)
    bits.take(8 * bits.take(8))  # the content's id
    kind = bits.take(8)
    if (start := kind & ~1) in _STARTS:
        yield Cue(
            "out" if kind == start else "in",
            f"segment {start}",
            event,
            time_s,
            duration_s=duration_s,
            ongoing=time_s is None,
        )
