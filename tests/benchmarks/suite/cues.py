"""Add SCTE-35 cues to a one-service transport stream that ffmpeg wrote."""

from pathlib import Path

PMT_PID, VIDEO_PID, CUE_PID = 0x1000, 0x100, 0x1F4
CLOCK, PRE_ROLL_S, ADJUSTMENT = 90_000, 4, 123_456


def bits(*fields: tuple[int, int]) -> bytes:
    """Pack (width, value) pairs."""
    text = "".join(format(value % 2**width, f"0{width}b") for width, value in fields)
    return int(text, 2).to_bytes(len(text) // 8, "big")


def section(table: int, flags: int, body: bytes) -> bytes:
    data, crc = bits((8, table), (4, flags), (12, len(body) + 4)) + body, 0xFFFFFFFF
    for byte in data:
        crc ^= byte << 24
        for _ in range(8):
            crc = (crc << 1 ^ (0x04C11DB7 if crc >> 31 else 0)) & 0xFFFFFFFF
    return data + crc.to_bytes(4, "big")


def cue(style: str, event: int, pts: int, duration: int | None) -> bytes:
    """The start of a break of this duration or, without one, its end."""
    out = duration is not None
    when = bits((7, -1), (33, pts - ADJUSTMENT))
    if style == "splice_insert":
        kind, descriptors = 5, b""
        command = bits((32, event), (8, 0x7F), (1, out), (1, 1), (1, out), (5, 0xF)) + when
        command += (bits((7, 0x3F), (33, duration)) if out else b"") + bytes(4)
    else:
        kind, command = 6, when
        body = b"CUEI" + bits((32, event), (8, 0x7F), (1, 1), (1, out), (6, -1))
        body += (bits((40, duration)) if out else b"") + bytes([0, 0, 0x22 if out else 0x23, 0, 0])
        descriptors = bytes([2, len(body)]) + body
    head = bits((15, 0), (33, ADJUSTMENT), (8, 0), (12, -1), (12, len(command)), (8, kind))
    return section(0xFC, 3, head + command + bits((16, len(descriptors))) + descriptors)


def with_cue_stream(packet: bytes) -> bytes:
    body = packet[8 : 4 + (int.from_bytes(packet[6:8], "big") & 0xFFF)]
    known = int.from_bytes(body[7:9], "big") & 0xFFF
    body = body[:7] + bits((4, -1), (12, known + 6)) + b"\x05\x04CUEI" + body[9:]
    body += bits((8, 0x86), (3, -1), (13, CUE_PID), (4, -1), (12, 0))
    return (packet[:5] + section(2, 0xB, body)).ljust(188, b"\xff")


def presentation_time(packet: bytes) -> int:
    t = packet[(5 + packet[4] if packet[3] & 0x20 else 4) + 9 :]
    return (t[0] >> 1 & 7) << 30 | t[1] << 22 | t[2] >> 1 << 15 | t[3] << 7 | t[4] >> 1


def add_cues(path: Path, breaks: list[dict], style: str) -> None:
    due = [(b["start_s"], n, b["end_s"] - b["start_s"]) for n, b in enumerate(breaks, 1)]
    due = sorted(due + [(b["end_s"], n, None) for n, b in enumerate(breaks, 1)])
    data, out, first, sent = path.read_bytes(), bytearray(), None, 0
    for packet in (data[at : at + 188] for at in range(0, len(data), 188)):
        pid = int.from_bytes(packet[1:3], "big") & 0x1FFF
        if pid == VIDEO_PID and packet[1] & 0x40:
            pts = presentation_time(packet)
            first = pts if first is None else first
            if sent < len(due) and pts - first >= (due[sent][0] - PRE_ROLL_S) * CLOCK:
                at_s, event, length_s = due[sent]
                message = cue(
                    style, event, first + round(at_s * CLOCK), length_s and round(length_s * CLOCK)
                )
                header = bits((8, 0x47), (3, 2), (13, CUE_PID), (4, 1), (4, sent), (8, 0))
                out += (header + message).ljust(188, b"\xff")
                sent += 1
        out += with_cue_stream(packet) if pid == PMT_PID else packet
    path.write_bytes(out)
