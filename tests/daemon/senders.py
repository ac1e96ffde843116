"""Made-up channels, and senders that air them on loopback."""

import io
import socket
import threading
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain

import av
import numpy as np

from rerunwatch.core.synthetic import encode, footage

FPS = 25
SPOT_S = 8
SPOTS = {"cola": 101, "bank": 102, "sale": 103}  # and their seeds
SIZE = (320, 180)


def pictures(item, size=SIZE):
    """A spot by name; or (what, seconds) of a spot, a seed's programme, "black" or "frozen"."""
    what, seconds = (item, SPOT_S) if isinstance(item, str) else item
    if what == "black":
        return [np.zeros((size[1], size[0], 3), np.uint8)] * round(seconds * FPS)
    if what == "frozen":
        return [next(footage(7, 1, size))] * round(seconds * FPS)
    return footage(SPOTS.get(what, what), seconds, size)


@cache
def channel(*schedule, size=SIZE):
    stream = io.BytesIO()
    encode(chain.from_iterable(pictures(item, size) for item in schedule), stream)
    return stream.getvalue()


def split(stream):
    """A transport stream's bytes, one piece for each picture."""
    with av.open(io.BytesIO(stream)) as container:
        cuts = [packet.pos for packet in container.demux(video=0) if packet.size][1:]
    return [stream[start:end] for start, end in zip([0, *cuts], [*cuts, len(stream)], strict=True)]


def free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Broadcast:
    """Airs a stream on time whether or not anyone listens. While `muted`, its packets are lost."""

    def __init__(self):
        self.muted = False
        self.began = None  # when the first picture was sent, since 1970
        self.position_s = 0.0
        self._over = threading.Event()
        self._thread = None

    def play(self, stream, speed=1):
        pieces = split(stream)
        self.began, self.position_s = time.time(), 0.0
        self._thread = threading.Thread(target=self._play, args=(pieces, speed), daemon=True)
        self._thread.start()
        return self

    def join(self):
        self._thread.join()

    def _play(self, pieces, speed):
        for number, piece in enumerate(pieces):
            if self._over.wait(self.began + number / FPS / speed - time.time()):
                return
            self.position_s = number / FPS
            if not self.muted:
                self.send(piece)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._over.set()
        if self._thread:
            self.join()
        self.close()


class UdpBroadcast(Broadcast):
    def __init__(self):
        super().__init__()
        self._address = ("127.0.0.1", free_udp_port())
        self.url = "udp://{}:{}".format(*self._address)
        self._socket = socket.socket(type=socket.SOCK_DGRAM)

    def has_listener(self):
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect(self._address)
            probe.send(b"\x47\x1f\xff\x10".ljust(188, b"\xff"))
            time.sleep(0.02)
            return not probe.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)

    def send(self, piece):
        for start in range(0, len(piece), 1316):
            self._socket.sendto(piece[start : start + 1316], self._address)

    def close(self):
        self._socket.close()


class HttpBroadcast(Broadcast):
    """Live MPEG-TS at any path, as a tuner serves it; and `files` by their paths."""

    def __init__(self):
        super().__init__()
        self.files, self.connections = {}, 0
        self._clients = {}
        broadcast = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                file = broadcast.files.get(self.path)
                self.send_response(200)
                if file is not None:
                    self.send_header("Content-Length", str(len(file)))
                self.end_headers()
                if file is not None:
                    self.wfile.write(file)
                    return
                broadcast.connections += 1
                broadcast._clients[self.connection] = gone = threading.Event()
                gone.wait()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def has_listener(self):
        return bool(self._clients)

    def send(self, piece):
        for client in list(self._clients):
            try:
                client.sendall(piece)
            except OSError:
                self._drop(client)

    def hang_up(self):
        for client in list(self._clients):
            self._drop(client)

    def _drop(self, client):
        if gone := self._clients.pop(client, None):
            gone.set()

    def close(self):
        self._server.shutdown()
        self.hang_up()
        self._server.server_close()
