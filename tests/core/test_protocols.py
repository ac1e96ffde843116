"""UDP, RTP, HTTP(S), RTSP and RTMP, against real senders on loopback."""

import base64
import hashlib
import io
import itertools
import random
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import time
import traceback
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from urllib.request import parse_http_list, parse_keqv_list

import av
import pytest
import trustme

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources import senders, udp
from rerunwatch.core.sources.datagrams import Inbox, inbox_of
from rerunwatch.core.sources.probe import probe
from rerunwatch.core.sources.rtp import without_rtp
from rerunwatch.core.sources.source import Source, SourceEnded
from rerunwatch.core.sources.udp import receive
from tests.core import streams
from tests.core.senders import datagrams, drain, free_port, is_bound, send_udp, serve, wait_until
from tests.core.streams import clip, saved, shown

ALL = list(range(100))
NULLS = b"G\x1f\xff\x10".ljust(188, b"\xff") * 7


@pytest.fixture
def port():
    return free_port(socket.SOCK_DGRAM)


def rtp(number, payload, ssrc=0):
    return b"\x80\x21" + (number % 0x10000).to_bytes(2) + ssrc.to_bytes(8) + payload


def publish(url, format, data, **options):
    """Send a stream with FFmpeg's own muxer and protocol, at ten times its speed."""
    with av.open(io.BytesIO(data)) as recording, av.open(url, "w", format, options) as output:
        stream = output.add_stream_from_template(recording.streams.video[0])
        for packet in list(recording.demux())[:-1]:
            packet.stream = stream
            output.mux(packet)
            time.sleep(0.004)


@pytest.mark.parametrize("address", ["udp://127.0.0.1:{}", "UDP://@127.0.0.1:{}?reuse=1"])
def test_udp_delivers_everything_and_then_reports_the_silence(port, address):
    send_udp(datagrams(clip()), port)
    packets, _, error = drain(address.format(port), timeout_s=2)
    assert shown(packets) == ALL
    assert str(error) == "is silent: nothing arrived for 2 s"


@pytest.mark.parametrize(("scheme", "format"), [("udp", "mpegts"), ("rtp", "rtp_mpegts")])
def test_ffmpeg_as_the_sender(port, scheme, format):
    url = f"{scheme}://127.0.0.1:{port}"

    def send():
        wait_until(lambda: is_bound(port))
        publish(f"udp://127.0.0.1:{port}?localaddr=127.0.0.1", format, clip("libx264", seconds=16))

    threading.Thread(target=send, daemon=True).start()
    with Source(url) as source:
        assert source.live
        assert shown(itertools.islice(source.packets(), 120))[:100] == ALL


def test_udp_loses_nothing_while_the_reader_pauses(port):
    """15 MB is three seconds of a whole multiplex, and more than any socket buffer holds."""
    video = datagrams(clip())
    padded = [d for one in video[40:] for d in [one, *[NULLS] * (11_000 // len(video[40:]))]]
    sender = send_udp(video[:40] + padded, port, pause_s=0.001)
    with Source(f"udp://127.0.0.1:{port}") as source:
        sender.join()
        packets = list(itertools.islice(source.packets(), 90))
        assert not any(packet.is_corrupt for packet in packets)
        assert shown(packets)[:80] == ALL[:80]


def test_a_full_udp_queue_drops_what_comes_and_then_takes_more(port):
    numbered = [b"G" + number.to_bytes(1315) for number in range(3001)]
    with ExitStack() as cleanup:
        batches = receive(f"udp://127.0.0.1:{port}?fifo_size=700", 1, cleanup)
        send_udp(numbered[:-1], port, pause_s=0.003).join()
        kept = []
        with pytest.raises(TimeoutError):
            while batch := next(batches):
                kept += datagrams(batch)
                if len(kept) >= 100 and numbered[-1] not in kept:
                    send_udp(numbered[-1:], port).join()
    assert kept[:100] == numbered[:100]
    assert numbered[-1] in kept
    assert len(kept) < 1500


@pytest.mark.slow
def test_udp_goes_on_beside_a_thread_that_never_lets_go(port):
    """A multiplex's rate, into the small socket buffer of a Linux as it comes."""
    send = f"from tests.core.senders import *; send_udp([bytes(1316)] * 15_000, {port}).join()"
    with ExitStack() as cleanup:
        batches, size = receive(f"udp://127.0.0.1:{port}?buffer_size=212992", 1, cleanup), 0
        sender = threading.Thread(target=subprocess.run, args=([sys.executable, "-c", send],))
        sender.start()
        while sender.is_alive():
            sum(range(1000))
        with suppress(TimeoutError):
            for batch in batches:
                size += len(batch)
    assert size == 15_000 * 1316


@pytest.mark.parametrize(
    ("every_s", "size", "pauses"),
    [(0.0025, 1316, True), (0.04, 21_000, False), (0.00026, 1316, False)],
    ids=["paced", "a burst for each picture", "a whole multiplex"],
)
def test_a_small_buffer_is_left_alone_only_if_it_cannot_fill(monkeypatch, every_s, size, pauses):
    now, paused = [0.0], []

    def until_readable(timeout_ms):
        now[0] += min(left_s := every_s - now[0] % every_s + 1e-9, timeout_ms / 1000)
        return left_s < timeout_ms / 1000

    def pause(timeout_ms):
        paused.append(timeout_ms / 1000)
        now[0] += timeout_ms / 1000

    monkeypatch.setattr(udp, "time", SimpleNamespace(monotonic=lambda: now[0]))
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 212_992)
        visits, taken = udp.Visits(listener), 0
    visits._readable, visits._never = (SimpleNamespace(poll=f) for f in (until_readable, pause))
    while now[0] < 12:
        new, taken = int(now[0] / every_s) - taken, int(now[0] / every_s)
        visits.wait(new * size)
    assert sum(paused) > 10 if pauses else not paused
    assert max(paused, default=0) < 0.025


def test_a_udp_port_is_refused_while_taken_and_free_again_after(port):
    url = f"udp://127.0.0.1:{port}"
    with ExitStack() as cleanup:
        receive(url, 1, cleanup)
        with pytest.raises(MediaError, match="Address already in use"):
            Source(url)
    assert not is_bound(port)
    assert "udp" not in [thread.name for thread in threading.enumerate()]


def test_a_pause_longer_than_the_timeout_is_no_failure(port):
    send_udp(datagrams(clip()), port)
    with Source(f"udp://127.0.0.1:{port}", timeout_s=1.5) as source:
        time.sleep(2)
        assert len(list(itertools.islice(source.packets(), 90))) == 90


def test_rtp_out_of_order_doubled_and_across_its_wrap(port):
    sent = [rtp(65_500 + n, payload) for n, payload in enumerate(datagrams(clip()))]
    for at in range(5, len(sent) - 5, 9):
        sent[at], sent[at + 3] = sent[at + 3], sent[at]
    send_udp(sent[:50] + sent[48:], port)
    assert shown(drain(f"rtp://127.0.0.1:{port}", timeout_s=2)[0]) == ALL


@pytest.mark.parametrize("seed", range(20))
def test_rtp_goes_on_in_order_after_losses_and_a_restart(seed):
    rng = random.Random(seed)
    first, second = rng.randrange(0x10000), rng.randrange(1000, 60_000)
    kept = [n for n in range(400) if n > 300 or rng.random() > 0.05]
    sent = [rtp(first + n + second * (n > 200), b"G" + n.to_bytes(187)) for n in kept]
    assert [int.from_bytes(payload[1:]) for payload in without_rtp(sent)] == kept


@pytest.mark.parametrize("step", [-100, -1, 10, 30_000])
def test_a_new_ssrc_loses_no_datagram(port, step):
    payloads = datagrams(clip())
    half = len(payloads) // 2
    sent = [rtp(n + step * (n >= half), data, n >= half) for n, data in enumerate(payloads)]
    send_udp(sent, port)
    assert received(port) == clip()


def test_datagrams_that_are_cut_inside_packets_are_not_taken_for_rtp(port):
    data = clip()
    sent = [data[at : at + 1472] for at in range(0, len(data), 1472)]
    assert any(each[0] >> 6 == 2 for each in sent)
    send_udp(sent, port)
    assert received(port) == data


@pytest.mark.parametrize("make", [Inbox, inbox_of])
@pytest.mark.parametrize("seed", range(5))
def test_datagrams_of_any_size_are_taken_whole_and_with_their_senders(make, seed):
    rng = random.Random(seed)
    with ExitStack() as cleanup:
        ours, *others = (
            cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(3)
        )
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        ours.bind(("127.0.0.1", 0))
        ours.setblocking(False)
        inbox, addresses = make(ours), {}
        for _ in range(12):
            sizes = rng.choice([[1316], [1316], [1328], [188, 1316], [0, 9000], [60_000, 1]])
            sent, first = [], rng.choice([b"G", b"\x80"])
            for _ in range(min(rng.choice([1, 10, 140]), 190_000 // max(sizes))):
                sender, size = others[rng.random() < 0.05], rng.choice(sizes)
                sent.append((sender, (first + rng.randbytes(size))[:size]))
                sender.sendto(sent[-1][1], ours.getsockname())
            for address, run in inbox.take():
                for data in run:
                    sender, expected = sent.pop(0)
                    while len(expected) < len(data) and expected[:1] == b"G":  # joined
                        assert sent[0][0] is sender
                        expected += sent.pop(0)[1]
                    assert (addresses.setdefault(address, sender), data) == (sender, expected)
            assert not sent


def test_one_datagram_that_looks_like_rtp_is_not_lost():
    sent = [NULLS, NULLS[:176], rtp(0, NULLS), NULLS]
    assert list(senders.payloads(((b"one", [each]) for each in sent), 1)) == sent


def test_rtp_is_unwrapped_after_a_datagram_of_another_kind():
    sent = [b"hello", *(rtp(n, NULLS) for n in range(4))]
    arrived = [(b"one", sent), (b"", [])]
    assert list(senders.payloads(arrived, 0)) == [b"hello", *[NULLS] * 4, b""]


@pytest.mark.parametrize("wrap", [rtp, lambda _, payload: payload], ids=["rtp", "bare"])
def test_two_senders_on_one_port_are_not_spliced(port, wrap):
    ours, theirs = datagrams(clip())[:40], datagrams(clip(seed=2))[:50]

    def send():
        wait_until(lambda: is_bound(port))
        with socket.socket(type=socket.SOCK_DGRAM) as a, socket.socket(type=socket.SOCK_DGRAM) as b:
            for n, payload in enumerate(theirs):
                if n < len(ours):
                    a.sendto(wrap(n, ours[n]), ("127.0.0.1", port))
                b.sendto(wrap(n, payload), ("127.0.0.1", port))

    threading.Thread(target=send, daemon=True).start()
    assert received(port) == b"".join(ours + theirs[39:])  # the second takes over at the end


def received(port):
    batches = []
    with ExitStack() as cleanup, suppress(TimeoutError):
        batches.extend(receive(f"udp://127.0.0.1:{port}", 1.5, cleanup))
    return b"".join(batches)


def test_udp_that_never_arrives(port):
    with pytest.raises(MediaError, match="is silent"):
        Source(f"udp://127.0.0.1:{port}", timeout_s=0.2)


@contextmanager
def endless(port, first, then):
    done = threading.Event()
    payloads = itertools.chain(datagrams(first), itertools.cycle(datagrams(then)))
    sender = send_udp(itertools.takewhile(lambda _: not done.is_set(), payloads), port)
    try:
        yield f"udp://127.0.0.1:{port}"
    finally:
        done.set()
        sender.join()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: NULLS, "has no video"),
        (lambda: bytes(1316), "not MPEG-TS"),
        (lambda: streams.scramble(clip()), "is scrambled"),
        (lambda: streams.scramble(clip("libx264"), flagged=False), "does not decode"),
    ],
)
def test_bytes_without_video_do_not_keep_a_source_waiting(port, make, cause):
    with endless(port, b"", make()) as url, pytest.raises(MediaError, match=cause):
        Source(url, timeout_s=1)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: NULLS, "has sent no video for 1 s"),
        (lambda: streams.scramble(clip()), "is scrambled"),
    ],
)
def test_video_that_stops_while_bytes_go_on(port, make, cause):
    with endless(port, clip(), make()) as url:
        packets, _, error = drain(url, timeout_s=1)
    assert len(packets) == 100
    assert str(error) == cause


def test_probing_a_live_source(port):
    with endless(port, b"", clip()) as url:
        [service] = probe(url)
    assert (service.name, service.width, service.watchable) == ("Test", 160, True)


_MULTICAST = """
import socket, sys, threading, time
from rerunwatch.core.errors import MediaError
from tests.core.senders import datagrams, drain, is_bound, wait_until
from tests.core.streams import clip

def send(codec, sender, group, interface):
    payloads, family = datagrams(clip(codec)), socket.AF_INET6 if ":" in group else socket.AF_INET
    wait_until(lambda: is_bound(5000, "udp6" if ":" in group else "udp"))
    time.sleep(0.2)
    with socket.socket(family, socket.SOCK_DGRAM) as out:
        out.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
        out.bind((sender, 0))
        for payload in payloads:
            out.sendto(payload, (group, 5000))
            time.sleep(0.0005)

other = socket.socket(type=socket.SOCK_DGRAM)  # another program has the group on both networks
for address in ("192.0.2.1", "198.51.100.1"):
    request = socket.inet_aton("239.1.1.1") + socket.inet_aton(address)
    other.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
clip("mpeg2video"), clip("libx264")
for codec, route in zip(("mpeg2video", "libx264"), sys.argv[2:]):
    threading.Thread(target=send, args=(codec, *route.split()), daemon=True).start()
packets = drain(sys.argv[1], timeout_s=2)[0]
print(len(packets), packets[0].stream.codec_context.name, any(p.is_corrupt for p in packets))
"""
_NETWORKS = """
set -e
ip link set lo up
ip link add main type veth peer name spare
for address in 192.0.2.1/24 192.0.2.2/24 "2001:db8::1/64 nodad" "2001:db8::2/64 nodad"; do
    ip address add $address dev main
done
ip address add 198.51.100.1/24 dev spare
ip link set main up
ip link set spare up
ip route add 224/4 dev main
ip -6 route add multicast ff30::/12 dev main table local
exec "$@"
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("address", "wanted", "unwanted"),
    [
        ("@239.1.1.1:5000", "192.0.2.1 239.1.1.1 main", "192.0.2.1 239.1.1.2 main"),
        ("192.0.2.2@239.1.1.1:5000", "192.0.2.2 239.1.1.1 main", "192.0.2.1 239.1.1.1 main"),
        (
            "239.1.1.1:5000?localaddr=198.51.100.1",
            "198.51.100.1 239.1.1.1 spare",
            "192.0.2.1 239.1.1.1 main",
        ),
        ("[ff35::1]:5000", "2001:db8::1 ff35::1 main", "2001:db8::1 ff35::2 main"),
        (
            "[ff35::1]:5000?sources=2001:db8::2",
            "2001:db8::2 ff35::1 main",
            "2001:db8::1 ff35::1 main",
        ),
    ],
)
def test_multicast_in_a_network_namespace(address, wanted, unwanted):
    script = sys.executable, "-c", _MULTICAST, f"udp://{address}", wanted, unwanted
    command = ["unshare", "-rn", "sh", "-c", _NETWORKS, "-", *script]
    assert subprocess.check_output(command, text=True) == "100 mpeg2video False\n"


def test_an_endless_http_stream_is_live_and_a_download_is_not():
    routes = {"/live": lambda r: r.reply(clip(), Content_Length=None), "/file": clip()}
    with serve(routes) as server:
        packets, _, error = drain(f"{server}/live")
        assert shown(packets) == ALL
        assert isinstance(error, SourceEnded)
        packets, _, error = drain(f"{server}/file")
        assert (shown(packets), error) == (ALL, None)


def test_http_that_breaks_off_or_stalls():
    done = threading.Event()

    def stall(request):
        request.reply(clip(), Content_Length=None)
        done.wait()

    routes = {"/short": lambda r: r.reply(clip(), Content_Length=10**9), "/stall": stall}
    with serve(routes) as server:
        results = [drain(server + path, timeout_s=1) for path in routes]
        done.set()
    assert [(len(packets), str(error)) for packets, _, error in results] == [
        (100, "dropped the connection"),
        (100, "is silent: nothing arrived for 1 s"),
    ]


def basic(request):
    if request.headers["Authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode():
        return clip()
    return request.reply(b"", 401, WWW_Authenticate='Basic realm="tv"')


def digest(request):
    def md5(*parts):
        return hashlib.md5(":".join(parts).encode()).hexdigest()

    given = parse_keqv_list(parse_http_list(request.headers.get("Authorization", "")[7:]))
    if given.get("response") == md5(md5("me", "tv", "p@ss"), "n", md5("GET", request.path)):
        return clip()
    return request.reply(b"", 401, WWW_Authenticate='Digest realm="tv", nonce="n"')


@pytest.mark.parametrize("login", [basic, digest])
def test_http_logins(login):
    with serve({"/tv": login}) as server:
        assert len(drain(server.replace("//", "//me:p%40ss@") + "/tv")[0]) == 100
        with pytest.raises(MediaError, match="HTTP 401"):
            Source(server.replace("//", "//me:wrong@") + "/tv")


def test_a_password_does_not_follow_a_redirect_to_another_server():
    with serve({"/tv": basic}) as other:
        routes = {"/tv": lambda r: r.reply(b"", 302, Location=f"{other}/tv")}
        with serve(routes) as server, pytest.raises(MediaError, match="HTTP 401"):
            Source(server.replace("//", "//me:p%40ss@") + "/tv")


@pytest.fixture
def tls(tmp_path):
    """A server's context, certified by the authority in `ca.pem`."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    return tls


def test_https_needs_a_trusted_certificate(tmp_path, monkeypatch, tls):
    with serve({"/tv": clip()}, tls) as server:
        with pytest.raises(MediaError, match="certificate that is not trusted"):
            Source(f"{server}/tv")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert len(drain(f"{server}/tv")[0]) == 100


@pytest.mark.parametrize("scheme", ["rtsps", "rtmps"])
@pytest.mark.parametrize("trusted", [True, False])
def test_ffmpeg_speaks_only_to_a_trusted_server(tmp_path, monkeypatch, tls, scheme, trusted):
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    heard = []

    def listen():
        with suppress(OSError), tls.wrap_socket(server.accept()[0], server_side=True) as client:
            heard.extend(client.recv(100))

    with socket.create_server(("127.0.0.1", 0)) as server:
        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        with pytest.raises(MediaError, match=None if trusted else "certificate"):
            Source(f"{scheme}://127.0.0.1:{server.getsockname()[1]}/live/tv")
        listener.join()
    assert bool(heard) == trusted


@pytest.mark.parametrize("scheme", ["http", "https", "rtsp", "rtmp"])
@pytest.mark.parametrize("server", ["refused", "silent", "404"])
def test_failures_name_their_cause_and_never_the_address(scheme, server, capfd):
    with socket.create_server(("127.0.0.1", 0)) as mute, serve({}) as web:
        ports = {"refused": free_port(), "silent": mute.getsockname()[1], "404": web.split(":")[2]}
        url = f"{scheme}://hush:hush@127.0.0.1:{ports[server]}/hush/hush 1.ts?key=hush"
        with pytest.raises(MediaError, match=None if server == "404" else server) as failure:
            Source(url, timeout_s=0.5)
    told = traceback.format_exception(failure.value, limit=0)
    assert "hush" not in "".join([*told, *capfd.readouterr()])
    assert "\n" not in str(failure.value)


def test_rtmp_from_ffmpeg_as_the_server():
    port = free_port()
    url = f"rtmp://127.0.0.1:{port}/live/tv"
    arguments = [url, "flv", clip("libx264", format="mp4")]
    script = "import sys; from tests.core.test_protocols import *; " + (
        f"publish(*{arguments[:2]}, sys.stdin.buffer.read(), listen='1')"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as server:
        try:
            server.stdin.write(arguments[2])
            server.stdin.close()
            wait_until(lambda: is_bound(port, "tcp"))
            packets, _, error = drain(url)
        finally:
            server.kill()
    assert shown(packets)[:80] == ALL[:80]
    assert error


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs mediamtx and ffmpeg")
@pytest.mark.parametrize("protocol", ["rtsp", "rtsp-udp", "rtmp", "mpegts", "fmp4", "lowLatency"])
def test_a_real_media_server(tmp_path, protocol):
    rtsp, rtmp, hls = free_port(), free_port(), free_port()
    rtp_port = free_port(socket.SOCK_DGRAM) & ~1
    (tmp_path / "server.yml").write_text(
        f"rtspAddress: 127.0.0.1:{rtsp}\nrtmpAddress: 127.0.0.1:{rtmp}\n"
        f"hlsAddress: 127.0.0.1:{hls}\nhlsAlwaysRemux: true\n"
        f"hlsVariant: {'fmp4' if protocol[0] == 'r' else protocol}\n"
        f"rtspTransports: [{'udp' if protocol == 'rtsp-udp' else 'tcp'}]\n"
        f"rtpAddress: 127.0.0.1:{rtp_port}\nrtcpAddress: 127.0.0.1:{rtp_port + 1}\n"
        "webrtc: false\nsrt: false\npaths:\n  tv:\n"
    )
    rtmp_url = f"rtmp://127.0.0.1:{rtmp}/tv"
    url = {"rtsp": f"rtsp://127.0.0.1:{rtsp}/tv", "rtmp": rtmp_url}.get(
        protocol[:4], f"http://127.0.0.1:{hls}/tv/index.m3u8"
    )
    file = saved(tmp_path, clip("libx264", seconds=16))
    sound = ["-f", "lavfi", "-i", "sine", "-c:a", "aac", "-c:v", "copy"]
    with running(["mediamtx", "server.yml"], tmp_path):
        wait_until(lambda: is_bound(rtmp, "tcp"))
        with running(["ffmpeg", "-re", "-i", file, *sound, "-f", "flv", rtmp_url], tmp_path):
            wait_until(lambda: "is available" in (log := (tmp_path / "mediamtx").read_text())
                       or "is publishing" in log)  # fmt: skip
            time.sleep(1)
            with Source(url) as source:
                assert source.live
                packets = list(itertools.islice(source.packets(), 130))
                date = source.tracks[0].date_of(streams.seconds_of(packets[-1]))
                assert shown(packets)[:100] == ALL
    if url.startswith("http"):
        assert date.timestamp() == pytest.approx(time.time(), abs=10)


@contextmanager
def running(command, folder):
    with (folder / command[0]).open("w") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        with subprocess.Popen(command, cwd=folder, **streams) as process:
            try:
                yield
            finally:
                process.kill()
