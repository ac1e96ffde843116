"""Taking MPEG-TS out of RTP."""

from collections.abc import Iterable, Iterator
from functools import partial

_REORDER = 32  # datagrams that may overtake one before it counts as lost


def ssrc_of(datagram: bytes) -> bytes:
    """Which RTP stream a datagram belongs to. Empty if it does not look like RTP."""
    return b"" if _rtp_payload(datagram) is None else datagram[8:12]


def without_rtp(datagrams: Iterable[bytes]) -> Iterator[bytes]:
    """The payloads of one RTP stream in the order they were sent. Bare MPEG-TS passes through."""
    early: dict[int, bytes] = {}
    expected = None
    for datagram in datagrams:
        payload = _rtp_payload(datagram)
        if payload is None:
            yield datagram
            continue
        number = int.from_bytes(datagram[2:4])
        if expected is None:
            expected = number
        if 0 < (expected - number) % 0x10000 <= _REORDER * 4:
            continue  # doubled, or too late
        early[number] = payload
        if len(early) > _REORDER:
            expected = min(early, key=partial(_distance, expected))
        while expected in early:
            yield early.pop(expected)
            expected = (expected + 1) % 0x10000
    yield from (early[n] for n in sorted(early, key=partial(_distance, expected or 0)))


def _distance(start: int, number: int) -> int:
    return (number - start) % 0x10000


def _rtp_payload(datagram: bytes) -> bytes | None:
    """What follows an RTP header (RFC 3550, 5.1), if that is whole transport packets."""
    if len(datagram) < 200 or datagram[0] >> 6 != 2:
        return None
    if datagram[:13:12] == b"\x80G":  # the usual header, with nothing added
        return datagram[12:] if len(datagram) % 188 == 12 else None
    start = 12 + 4 * (datagram[0] & 0x0F)
    if datagram[0] & 0x10:
        start += 4 + 4 * int.from_bytes(datagram[start + 2 : start + 4])
    payload = datagram[start : len(datagram) - (datagram[-1] if datagram[0] & 0x20 else 0)]
    return payload if payload[:1] == b"G" and len(payload) % 188 == 0 else None
