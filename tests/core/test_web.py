"""HTTP as servers speak it: logins, headers, proxies, compression, and answers with no end."""

import gzip
import hashlib
import logging
import subprocess
import sys
import threading
import time
import tracemalloc
from contextlib import closing
from urllib.request import parse_http_list, parse_keqv_list

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources import addresses
from rerunwatch.core.sources.http.client import Web
from rerunwatch.core.sources.source import Source
from tests.core.senders import drain, free_port, serve, wait_until
from tests.core.streams import clip, saved
from tests.core.test_hls import playlist, segments


def hls_routes(count=4):
    return {"/tv": playlist(range(count))} | {f"/{n}": part for n, part in enumerate(segments())}


def noted(routes, requests):
    def noting(body):
        def route(request):
            requests.append((request.client_address, request.headers))
            return body(request) if callable(body) else body

        return route

    return {path: noting(body) for path, body in routes.items()}


def test_one_connection_serves_a_redirect_a_playlist_and_its_segments():
    requests = []
    routes = hls_routes() | {"/old": lambda r: r.reply(b"moved", 302, Location="/tv")}
    with serve(noted(routes, requests), keep_alive=True) as server:
        assert len(drain(f"{server}/old")[0]) == 48
    assert (len(requests), len({client for client, _ in requests})) == (6, 1)


def test_gzip():
    routes = {
        path: lambda r, body=body: r.reply(gzip.compress(body), Content_Encoding="gzip")
        for path, body in (hls_routes() | {"/tv": playlist(range(4)).encode()}).items()
    }
    with serve(routes) as server:
        assert len(drain(f"{server}/tv")[0]) == 48


def behind_digest(body, algorithm, refusals, others=""):
    def digest(*parts):
        name = algorithm.lower().replace("-", "")
        return hashlib.new(name, ":".join(parts).encode()).hexdigest()

    def route(request):
        got = parse_keqv_list(parse_http_list(request.headers.get("Authorization", "")[7:]))
        session = got.get("nc", ""), got.get("cnonce", ""), "auth"
        right = digest(digest("me", "tv", "p@ss"), "n", *session, digest("GET", request.path))
        if got.get("response") == right:
            return body
        refusals.append(request.path)
        offer = f'{others}Digest realm="tv", qop="auth", nonce="n", algorithm={algorithm}'
        return request.reply(b"", 401, WWW_Authenticate=offer)

    return route


@pytest.mark.parametrize("algorithm", ["MD5", "SHA-256"])
@pytest.mark.parametrize(
    "others", ["", 'Basic realm="tv", Digest realm="tv", nonce="n", algorithm=X, ']
)
def test_a_digest_login_is_asked_for_only_once(algorithm, others):
    refusals = []
    routes = {
        p: behind_digest(body, algorithm, refusals, others) for p, body in hls_routes().items()
    }
    with serve(routes) as server:
        assert len(drain(server.replace("//", "//me:p%40ss@") + "/tv")[0]) == 48
        assert refusals == ["/tv"]
        with pytest.raises(MediaError, match=r"HTTP 401.*needs a user and a password"):
            Source(f"{server}/tv")
        with pytest.raises(MediaError, match=r"HTTP 401.*was not accepted"):
            Source(server.replace("//", "//me:wrong@") + "/tv")


@pytest.mark.parametrize("route", ["redirect", "segment"])
def test_headers_go_to_their_own_server_and_to_no_other_or_any_log(route, caplog):
    caplog.set_level(logging.DEBUG)
    own, foreign = [], []
    with serve(noted(hls_routes(), foreign)) as other:
        index = playlist([0, f"{other}/1", 2])
        if route == "redirect":
            index = playlist([0, "away", 2])
        away = {"/tv": index, "/away": lambda r: r.reply(b"", 307, Location=f"{other}/1")}
        with serve(noted(hls_routes() | away, own)) as server:
            url = f"{server}/tv?k=hush|user-agent=hush/1 (a; b)&X-Token=hush%26&Cookie=a=hush"
            assert len(drain(url)[0]) == 36
    sent = {(h["User-Agent"], h["X-Token"], h["Cookie"]) for _, h in own}
    assert sent == {("hush/1 (a; b)", "hush&", "a=hush")}
    assert len(foreign) == 1
    assert "hush" not in str(foreign[0][1]) + caplog.text


def test_a_cookie_that_the_server_sets_comes_back_beside_ones_own():
    requests = []
    routes = hls_routes() | {"/in": lambda r: r.reply(b"", 302, Location="/tv", Set_Cookie="s=1")}
    with serve(noted(routes, requests)) as server:
        drain(f"{server}/in|Cookie=a=2")
    assert [headers["Cookie"] for _, headers in requests] == ["a=2"] + ["a=2; s=1"] * 5


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(st.characters(categories=["L", "N", "P", "S"]) | st.sampled_from(" &|=%#")))
def test_any_header_survives_its_place_in_an_address(value):
    url = addresses.with_headers("http://h/a?b=c|d", {"x-one": value, "Referer": "r"})
    assert addresses.headers_of(url) == {"X-One": value.strip(), "Referer": "r"}
    assert addresses.without_headers(url) == "http://h/a?b=c|d"


def test_the_proxy_of_the_environment_is_used_unless_the_host_is_exempt(monkeypatch):
    url = f"http://127.0.0.1:{free_port()}/tv"
    with serve({url: clip()}) as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        assert len(drain(url)[0]) == 100
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with pytest.raises(MediaError, match="refused the connection"):
            Source(url)


def without_end(start, piece, pause_s):
    def route(request):
        request.wfile.write(start)
        while True:
            request.wfile.write(piece)
            time.sleep(pause_s)

    return route


OK = b"HTTP/1.1 200 OK\r\n"


@pytest.mark.parametrize(
    ("start", "path", "cause"),
    [
        (OK + b"X-Slow: ", "/slow", "too slow"),
        (OK + b"\r\n#EXTM3U\n#EXT-X-TARGETDURATION:1\n#", "/slow", "too slow"),
        (OK + b"\r\n", "/tv", "too slow"),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n20\r\n" + bytes(32) + b"\r\n1;", "/slow", "."),
        (OK + b"\r\n" + bytes(32), "/slow", "."),
    ],
    ids=["header", "playlist", "segment", "chunk", "stream"],
)
def test_a_server_that_drips_is_given_up(start, path, cause):
    routes = {"/slow": without_end(start, b"x", 0.02), "/tv": playlist(["slow"] * 9)}
    with serve(routes) as server, pytest.raises(MediaError, match=cause):
        Source(server + path, timeout_s=0.5)


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (b"HTTP/1.1 302 Found\r\nLocation: /tv\r\n\r\n", "redirects more than 10 times"),
        (b'HTTP/1.1 401 No\r\nWWW-Authenticate: Digest realm="a", nonce="b"\r\n\r\n', "HTTP 401"),
        (OK + b"X-Long: ", "does not answer in HTTP"),
        (OK + b"\r\n#EXTM3U\n", "more than 16 MiB"),
    ],
    ids=["redirect", "challenge", "header", "playlist"],
)
def test_an_answer_with_no_end_is_refused(start, cause):
    with serve({"/tv": without_end(start, b"x" * 65536, 0)}) as server:
        url = server.replace("//", "//me:pw@") + "/tv"
        with pytest.raises(MediaError, match=cause):
            Source(url)


def test_a_gzip_bomb_is_unpacked_only_as_far_as_the_limit():
    bomb = gzip.compress(bytes(32 << 20)) * 30
    with serve({"/tv": lambda r: r.reply(bomb, Content_Encoding="gzip")}) as server:
        tracemalloc.start()
        with closing(Web(server, 10)) as web, pytest.raises(MediaError, match="more than 1 MiB"):
            web.fetch(f"{server}/tv", 1 << 20)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 8 << 20


@pytest.mark.parametrize("start", ["", '\ufeff<?xml version="1.0"?>\n<!-- made by x -->\n'])
def test_dash_is_named(start):
    manifest = f'{start}<MPD xmlns="urn:mpeg:dash:schema:mpd:2011"></MPD>'
    with serve({"/tv": manifest}) as server, pytest.raises(MediaError, match="is MPEG-DASH"):
        Source(f"{server}/tv")


def test_a_failed_opening_leaves_no_thread():
    with pytest.raises(MediaError, match="refused"):
        Source(f"http://127.0.0.1:{free_port()}/tv")
    wait_until(lambda: "deadline" not in [thread.name for thread in threading.enumerate()])


def test_reading_a_file_loads_nothing_for_http(tmp_path):
    script = (
        "import sys, rerunwatch.daemon.config.settings;"
        "from rerunwatch.core.sources.source import Source;"
        "Source(sys.argv[1]); print({'httpx', 'cryptography'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, saved(tmp_path, clip())]
    assert subprocess.check_output(command, text=True) == "set()\n"
