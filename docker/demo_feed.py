"""Writes made-up spots to a folder, and airs them for ever as MPEG-TS over HTTP.

python demo_feed.py FOLDER HOST PORT
"""

import contextlib
import random
import sys
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av

from rerunwatch.core.synthetic import Picture, encode, footage

FPS, SIZE, SPOT_S = 25, (480, 270), 7
SPOTS = {"fizz-cola": 101, "northern-bank": 102, "summer-sale": 103}  # and their seeds


def channel() -> Iterator[Picture]:
    while True:
        yield from footage(random.randrange(1000, 10**9), random.randint(4, 15), SIZE)
        for seed in random.sample(list(SPOTS.values()), 2):
            yield from footage(seed, SPOT_S, SIZE)


def on_time(pictures: Iterator[Picture]) -> Iterator[Picture]:
    began = time.monotonic()
    for number, picture in enumerate(pictures):
        time.sleep(max(0, began + number / FPS - time.monotonic()))
        yield picture


class Broadcast(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "video/mp2t")
        self.end_headers()
        with contextlib.suppress(OSError, av.FFmpegError):  # the viewer left
            encode(on_time(channel()), self.wfile)


def main(folder: str, host: str, port: str) -> None:
    for name, seed in SPOTS.items():
        if not (path := Path(folder, f"{name}.mp4")).exists():
            draft = path.with_name(f".{path.name}")  # hidden from the daemon until it is whole
            encode(footage(seed, SPOT_S, SIZE), draft, "h264")
            draft.rename(path)
    ThreadingHTTPServer((host, int(port)), Broadcast).serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
