"""Writing SCTE-35 sections, and putting them into a transport stream."""

import io

import av

from rerunwatch.core.sources.mpegts import tables

CUE_PID, PMT_PID, TICKS = 0x1F4, 0x1000, 90_000


def bits(*fields):
    value = size = 0
    for width, field in fields:
        value, size = value << width | int(field) % (1 << width), size + width
    return value.to_bytes(size // 8)


def _time(time_s, adjustment):
    return b"\x7f" if time_s is None else bits((7, -1), (33, round(time_s * TICKS) - adjustment))


def _section(kind, command, descriptors, adjustment):
    body = bits((15, 0), (33, adjustment), (8, 0), (12, -1), (12, len(command)), (8, kind))
    body += command + len(descriptors).to_bytes(2) + descriptors
    data = bits((8, 0xFC), (4, 3), (12, len(body) + 4)) + body
    return data + tables._crc(data)


def insert(event, out, time_s=None, duration_s=None, auto_return=True, adjustment=0):
    flags = bits((1, out), (1, 1), (1, bool(duration_s)), (1, time_s is None), (4, -1))
    command = bits((32, event), (8, 0x7F)) + flags
    command += b"" if time_s is None else _time(time_s, adjustment)
    if duration_s:
        command += bits((1, auto_return), (6, -1), (33, round(duration_s * TICKS)))
    return _section(5, command + bytes(4), b"", adjustment)


def cancel(event):
    return _section(5, bits((32, event), (8, 0xFF)), b"", 0)


def signal(time_s, *segments, adjustment=0, label=b"spot"):
    """Each segment is (event, type, duration or None)."""
    descriptors = b""
    for event, kind, duration_s in segments:
        body = b"CUEI" + bits((32, event), (8, 0x7F), (1, 1), (1, bool(duration_s)), (6, -1))
        body += bits((40, round(duration_s * TICKS))) if duration_s else b""
        body += bytes([9, len(label)]) + label + bytes([kind, 0, 0])
        descriptors += bytes([2, len(body)]) + body
    return _section(6, _time(time_s, adjustment), descriptors, adjustment)


def first_s(stream):
    """The stated time of the first picture."""
    with av.open(io.BytesIO(stream)) as container:
        return container.streams.video[0].start_time / TICKS


def with_cues(stream, sections, fps=25):
    """`sections` are (when to send it, its bytes), for a stream that FFmpeg wrote."""
    due, out, pictures = sorted(sections), bytearray(), 0
    for packet in (stream[at : at + 188] for at in range(0, len(stream), 188)):
        pid = int.from_bytes(packet[1:3]) & 0x1FFF
        if pid == 0x100 and packet[1] & 0x40:
            while due and due[0][0] * fps <= pictures:
                data = b"\0" + due.pop(0)[1]
                for at in range(0, len(data), 184):
                    header = bits((8, 0x47), (3, 0 if at else 2), (13, CUE_PID), (8, 0x10))
                    out += header + data[at : at + 184].ljust(184, b"\xff")
            pictures += 1
        if pid == PMT_PID:
            body = packet[13 : 4 + (int.from_bytes(packet[6:8]) & 0xFFF)]
            entry = bits((8, 0x86), (3, -1), (13, CUE_PID), (4, -1), (12, 0))
            packet = tables.write_section(PMT_PID, 2, 1, body + entry)
        out += packet
    return bytes(out)
