"""Sends an MPEG-TS file to standard output in real time, over and over, as a tuner would.

python play.py FILE | rerunwatch watch NAME=-
"""

import contextlib
import sys
import time
from pathlib import Path

import av


def play(path: Path) -> None:
    with av.open(path) as container, path.open("rb") as file:
        began, video = time.monotonic(), container.streams.video[0]
        for packet in container.demux(video):
            if packet.pos and packet.dts is not None:
                due_s = float((packet.dts - video.start_time) * video.time_base)
                time.sleep(max(0, began + due_s - time.monotonic()))
                sys.stdout.buffer.write(file.read(packet.pos - file.tell()))
                sys.stdout.buffer.flush()
        sys.stdout.buffer.write(file.read())


with contextlib.suppress(KeyboardInterrupt, BrokenPipeError):
    while True:
        play(Path(sys.argv[1]))
