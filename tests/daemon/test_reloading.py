"""Channel lists that a server gives, and reloads that stall."""

import os
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.daemon.senders import channel
from tests.daemon.servers import wait_for


@pytest.fixture
def provider():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            listing = server.listing
            self.send_response(200 if listing else 503)
            self.end_headers()
            if self.path == "/list":
                self.wfile.write(listing.encode())
            elif self.path == "/one?ticket=1":
                self.wfile.write(channel((1, 4)))
                server.hang_up.wait()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.listing, server.hang_up = [], "", threading.Event()
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.hang_up.set()
        server.shutdown()


def test_a_list_is_followed_and_a_new_ticket_waits_until_it_is_needed(product, provider, udp):
    def offer(listing):
        provider.listing, before = listing, provider.asked.count("/list")
        wait_for(lambda: provider.asked.count("/list") >= before + 2)

    product.settings |= {"channels_refresh_s": 1, "timeout_s": 60, "max_lag_s": 600}
    provider.listing = "#EXTINF:0,one\n/one?ticket=1\n"
    daemon = product.watch("--channels", f"http://127.0.0.1:{provider.server_port}/list")
    wait_for(lambda: "one: is up" in daemon.log)
    offer("")
    assert daemon.log.count("The feeds stay as they are") == 1
    offer(f"#EXTINF:0,one\n/one?ticket=2\n#EXTINF:0,two\n{udp.url}\n")
    wait_for(lambda: "two: watching" in daemon.log)
    assert daemon.log.count("one: watching") == 1
    assert "/one?ticket=2" not in provider.asked
    provider.hang_up.set()
    wait_for(lambda: "/one?ticket=2" in provider.asked)
    daemon.stop()


def test_a_reload_that_hangs_holds_up_neither_the_locks_nor_the_end(product, store, udp, tmp_path):
    (settings := tmp_path / "settings.toml").touch()
    daemon = product.watch(f"one={udp.url}", "--config", settings, "--name", "a")
    settings.unlink()
    os.mkfifo(settings)
    daemon.process.send_signal(signal.SIGHUP)
    with settings.open("w"):  # opens once the daemon reads it
        for _ in range(2):
            store.redis.pexpire("rerunwatch:lock:daemon:a", 4000)
            wait_for(lambda: store.redis.pttl("rerunwatch:lock:daemon:a") > 4000)
        daemon.stop()
