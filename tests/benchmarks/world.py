"""What the faults act on besides the servers: an HLS packager, and the product's clock."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.daemon.senders import FPS, Broadcast

SEGMENT_S, WINDOW = 2, 5


class HlsBroadcast(Broadcast):
    """Live HLS without dates. While `muted` its encoder is out; while `dropping`, segments 404."""

    def __init__(self, folder):
        super().__init__()
        folder.mkdir()
        self.dropping = False
        self._folder, self._pieces, self._entries = folder, [], []
        self._tag, self._last_s = "", 0.0

        class Handler(SimpleHTTPRequestHandler):
            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
        self._server.handle_error = lambda *_: None  # a daemon that is killed hangs up
        self.url = f"http://127.0.0.1:{self._server.server_port}/live.m3u8"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def has_listener(self):
        return True

    def send(self, piece):
        if self.position_s - self._last_s > 1.5 / FPS:
            self._publish()
            self._tag = "#EXT-X-DISCONTINUITY\n"
        self._last_s = self.position_s
        self._pieces.append(piece)
        if len(self._pieces) == SEGMENT_S * FPS:
            self._publish()

    def _publish(self):
        if not self._pieces:
            return
        name = f"{len(self._entries)}.ts"
        if not self.dropping:
            (self._folder / name).write_bytes(b"".join(self._pieces))
        self._entries.append(f"{self._tag}#EXTINF:{len(self._pieces) / FPS},\n{name}\n")
        self._pieces, self._tag = [], ""
        first = max(0, len(self._entries) - WINDOW)
        head = f"#EXTM3U\n#EXT-X-TARGETDURATION:{SEGMENT_S}\n#EXT-X-MEDIA-SEQUENCE:{first}\n"
        (draft := self._folder / "draft").write_text(head + "".join(self._entries[first:]))
        draft.replace(self._folder / "live.m3u8")

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class FakeClock:
    """The wall clock of the processes that are run under `launcher`, by libfaketime."""

    def __init__(self, folder):
        self._file = folder / "clock"
        self.set(0)
        libraries = [
            *Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"),
            *Path("/usr/lib64").glob("faketime/libfaketimeMT.so.1"),
        ]
        if not libraries:
            raise SystemExit("This needs libfaketime.")
        self.launcher = [
            "env",
            f"LD_PRELOAD={libraries[0]}",
            f"FAKETIME_TIMESTAMP_FILE={self._file}",
            "FAKETIME_CACHE_DURATION=1",
            "FAKETIME_DONT_FAKE_MONOTONIC=1",
            "NO_FAKE_STAT=1",
        ]

    def set(self, ahead_s):
        (draft := self._file.with_suffix(".new")).write_text(f"{ahead_s:+d}\n")
        draft.replace(self._file)
