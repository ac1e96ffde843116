"""Small transport streams, and the things that happen to them on the way."""

import io
import os
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import numpy as np

from rerunwatch.core.sources.mpegts.tables import write_section
from rerunwatch.core.sources.source import Source
from rerunwatch.core.synthetic import footage

SECOND, FRAME, WRAP = 90_000, 3600, 1 << 33
VIDEO_PID = 0x100
SMALL = (160, 96)
_CAPTURES_FOLDER = os.environ.get("TEST_CAPTURES")
CAPTURES = sorted(Path(_CAPTURES_FOLDER).glob("*.ts")) if _CAPTURES_FOLDER else []
_ENCODER_OPTIONS = {
    "mpeg2video": {"qmin": "4", "qmax": "4", "sc_threshold": "1000000000"},
    "libx264": {"preset": "veryfast", "x264-params": "scenecut=0:b-adapt=0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none:scenecut=0"},
}


def mux(
    pictures, codec="mpeg2video", *, fps=25, pix_fmt="yuv420p", aspect=None, format="mpegts",
    pid=VIDEO_PID, number=1, name="Test", options=None, muxer=None, keep=None,
):  # fmt: skip
    """Encode pictures. `keep(index)` drops some of them, for a variable frame rate."""
    file = io.BytesIO()
    if format == "mpegts":
        muxer = {"mpegts_start_pid": str(pid), "mpegts_service_id": str(number), **(muxer or {})}
    with av.open(file, "w", format=format, container_options=muxer or {}) as output:
        output.metadata["service_name"] = output.metadata["title"] = name
        is_intra = codec not in (*_ENCODER_OPTIONS, "mpeg4")
        settings = {} if is_intra else {"g": "12", "bf": "2", **_ENCODER_OPTIONS.get(codec, {})}
        stream = output.add_stream(codec, Fraction(fps), options={**settings, **(options or {})})
        context = stream.codec_context
        context.thread_count = 1
        for index, picture in enumerate(pictures):
            if index == 0:
                (context.height, context.width), context.pix_fmt = picture.shape[:2], pix_fmt
                if aspect:
                    context.sample_aspect_ratio = aspect * context.height / context.width
            if keep is None or keep(index):
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
                frame = frame.reformat(format=pix_fmt, threads=1)
                frame.pts, frame.time_base = index, 1 / Fraction(fps)
                output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return file.getvalue()


@cache
def pictures(seconds=4, seed=1, size=SMALL):
    return list(footage(seed, seconds, size))


@cache
def clip(codec="mpeg2video", seconds=4, seed=1, **settings):
    return mux(pictures(seconds, seed), codec, **settings)


def sound(format, codec, seconds=1):
    file = io.BytesIO()
    with av.open(file, "w", format=format) as output:
        add_silence(output, output.add_stream(codec, 48000, layout="mono"), seconds)
    return file.getvalue()


def add_silence(output, stream, seconds):
    frame = av.AudioFrame.from_ndarray(np.zeros((1, 48000 * seconds), "i2"), layout="mono")
    frame.sample_rate, frame.pts = 48000, 0
    output.mux(stream.encode(frame))
    output.mux(stream.encode())


def split(data):
    return [data[at : at + 188] for at in range(0, len(data), 188)]


def pid_of(packet):
    return int.from_bytes(packet[1:3]) & 0x1FFF


def starts(data, pid=VIDEO_PID):
    """Where each picture's first transport packet is, in decoding order."""
    return [n * 188 for n, p in enumerate(split(data)) if pid_of(p) == pid and p[1] & 0x40]


def key_starts(data):
    return [at for at in starts(data) if data[at + 3] & 0x20 and data[at + 5] & 0x40]


def retime(data, change, pid=VIDEO_PID):
    """Rewrite timestamps: `change(index, pts, dts)` gives the new pair, or None for none."""
    out = bytearray(data)
    for index, at in enumerate(starts(data, pid)):
        pes = at + (5 + data[at + 4] if data[at + 3] & 0x20 else 4)
        places = [pes + 9, pes + 14][: (data[pes + 7] >> 6) - 1]
        old = [int.from_bytes(data[place : place + 5]) for place in places]
        old = [(t >> 33 & 7) << 30 | (t >> 17 & 0x7FFF) << 15 | t >> 1 & 0x7FFF for t in old]
        new = change(index, old[0], old[-1])
        if new is None:
            out[pes + 7] &= 0x3F
            out[pes + 9 : pes + 9 + 5 * len(places)] = b"\xff" * 5 * len(places)
            continue
        for place, time in zip(places, new, strict=False):
            time %= WRAP
            bits = (time >> 30) << 33 | (time >> 15 & 0x7FFF) << 17 | (time & 0x7FFF) << 1
            out[place : place + 5] = (bits | (data[place] & 0xF0) << 32 | 0x100010001).to_bytes(5)
    return bytes(out)


def shift(data, seconds, start=0, pid=VIDEO_PID):
    """Move the clock by `seconds` from picture `start` on."""
    by = round(seconds * SECOND)
    return retime(data, lambda n, pts, dts: (pts + by, dts + by) if n >= start else (pts, dts), pid)


def scramble(data, pid=VIDEO_PID, *, flagged=True):
    """Replace a PID's payload with noise. Unless `flagged`, its PES headers stay readable."""
    rng = np.random.default_rng(0)
    out = []
    for packet in split(data):
        if pid_of(packet) == pid:
            start = 5 + packet[4] if packet[3] & 0x20 else 4
            if flagged:
                packet = packet[:3] + bytes([packet[3] | 0x80]) + packet[4:]
            elif packet[1] & 0x40:
                start += 9 + packet[start + 8]
            packet = packet[:start] + rng.bytes(188 - start)
        out.append(packet)
    return b"".join(out)


def multiplex(services, videos, names=None):
    """Interleave `videos` ({pid: stream}) under tables for `services` ({number: {pid: type}})."""
    pat = b"".join(n.to_bytes(2) + (0xF000 + n).to_bytes(2) for n in services)
    tables = write_section(0, 0x00, 1, pat)
    for number, streams in services.items():
        body = b"".join(
            bytes([t]) + (0xE000 | p).to_bytes(2) + b"\xf0\0" for p, t in streams.items()
        )
        tables += write_section(0x1000 + number, 0x02, number, b"\xff\xff\xf0\0" + body)
    sdt = b"\0\1\xff"
    for number, name in (names or {}).items():
        descriptor = bytes([0x48, 3 + len(name), 1, 0, len(name)]) + name
        sdt += number.to_bytes(2) + b"\xfc" + (0x8000 | len(descriptor)).to_bytes(2) + descriptor
    tables += write_section(0x11, 0x42, 1, sdt) if names else b""
    timed = []
    for pid, data in videos.items():
        picture = -1
        for packet in split(data):
            if pid_of(packet) == pid:
                picture += packet[1] >> 6 & 1
                timed.append((picture, packet))
    last = max(picture for picture, _ in timed)
    timed = [(picture, tables) for picture in range(0, last, 5)] + timed
    return b"".join(packet for _, packet in sorted(timed, key=lambda pair: pair[0]))


def seconds_of(packet):
    return float(packet.pts * packet.time_base)


def frames(packets, fps=25):
    """Each packet's time, in pictures from the earliest."""
    times = [seconds_of(packet) for packet in packets]
    return [round((time - min(times)) * fps, 1) for time in times]


def read(path, **settings):
    with Source(path, **settings) as source:
        return list(source.packets())


def shown(packets, fps=25):
    """The decoded pictures' times, in pictures from the first, as a caller would get them."""
    times, decoder = [], None

    def decode(packet):
        try:
            times.extend(float(frame.pts * time_base) for frame in decoder.decode(packet))
        except av.InvalidDataError:
            return

    for packet in packets:
        if packet.stream.codec_context is not decoder:
            if decoder:
                decode(None)
            decoder, time_base = packet.stream.codec_context, packet.time_base
            assert not decoder.is_open
            assert decoder.width
            decoder.thread_count = 1
        decode(packet)
    decode(None)
    return [round((time - times[0]) * fps, 1) for time in times]


def saved(folder, data, name="feed.ts"):
    path = folder / name
    path.write_bytes(data)
    return path
