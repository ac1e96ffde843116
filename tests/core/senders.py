"""Servers and senders on loopback."""

import socket
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.source import Source

_MAX_RESERVED = 50  # more than one test asks for
_reserved = []


def free_port(kind=socket.SOCK_STREAM):
    """A TCP port refuses connections until a server names it, and no other test is given it."""
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        if kind == socket.SOCK_STREAM and sys.platform == "linux":
            # socket(7): a server may bind beside a socket with this option that does not listen.
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            _reserved.append(probe.dup())
            if len(_reserved) > _MAX_RESERVED:
                _reserved.pop(0).close()
        return probe.getsockname()[1]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_bound(port, protocol="udp"):
    rows = [line.split() for line in Path(f"/proc/net/{protocol}").read_text().splitlines()[1:]]
    return any(row[1].endswith(f":{port:04X}") and row[3] in ("07", "0A") for row in rows)


def datagrams(data):
    return [data[at : at + 1316] for at in range(0, len(data), 1316)]


def send_udp(payloads, port, host="127.0.0.1", pause_s=0.002):
    """Send from a thread, once something listens."""

    def send():
        wait_until(lambda: is_bound(port))
        time.sleep(0.1)  # a multicast group is joined after the bind
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for count, payload in enumerate(payloads):
                sender.sendto(payload, (host, port))
                if count % 8 == 0:
                    time.sleep(pause_s)

    thread = threading.Thread(target=send, daemon=True)
    thread.start()
    return thread


def drain(url, **settings):
    """All of a source's packets, its first track, and the error that ended them, if any."""
    packets = []
    with Source(url, **settings) as source:
        try:
            packets.extend(source.packets())
        except MediaError as error:
            return packets, source.tracks[0], error
    return packets, source.tracks[0], None


@contextmanager
def serve(routes, tls=None, *, keep_alive=False):
    """An HTTP server. A route is a body, or a function of the request that may return one."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1" if keep_alive else "HTTP/1.0"

        def do_GET(self):
            with suppress(ConnectionError):
                body = routes.get(self.path.partition("?")[0])
                if body is None:
                    self.send_error(404, f"No {self.path}")
                elif (body := body(self) if callable(body) else body) is not None:
                    self.reply(body.encode() if isinstance(body, str) else body)

        def reply(self, body, status=200, **headers):
            self.send_response(status)
            for name, value in {"Content_Length": len(body), **headers}.items():
                if value is not None:
                    self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
