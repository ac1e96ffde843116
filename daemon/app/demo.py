"""The demo: made-up spots, aired over loopback UDP to a real daemon with its own servers."""

import asyncio
import contextlib
import socket
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import av
import msgspec
from rich.console import Console

from rerunwatch.core.synthetic import Picture, encode, footage
from rerunwatch.daemon.app.daemon import Daemon, open_daemon
from rerunwatch.daemon.config.feed_list import FeedSettings
from rerunwatch.daemon.config.settings import Settings, load_settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.library import indexing
from rerunwatch.daemon.servers.private import LOOPBACK
from rerunwatch.daemon.store.connection import open_store
from rerunwatch.daemon.store.references import References

_FPS = 25
_DATAGRAM_BYTES = 7 * 188
_SPOT_S = 7
_SPOTS = {"fizz-cola": 101, "northern-bank": 102, "summer-sale": 103}  # and their seeds
# What airs, and for how many seconds. None is programme, which is not in the library.
_SCHEDULE = (
    (None, 3),
    ("fizz-cola", _SPOT_S),
    ("northern-bank", _SPOT_S),
    (None, 1),
    ("summer-sale", 5),
    (None, 6),
)
_LAST_ALERT_S = 12


def run_demo() -> None:
    console = Console(highlight=False, soft_wrap=True)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rerunwatch-demo-")))
        port = _free_udp_port()
        given = load_settings()
        settings = Settings(
            http=given.http,
            http_password=given.http_password,
            http_password_file=given.http_password_file,
            data_dir=folder / "data",
            feeds=(FeedSettings(f"udp://{LOOPBACK}:{port}", "demo"),),
            private_mqtt_port=0,
            log_level="warning",
        )
        console.print(f"Making {len(_SPOTS)} spots, and adding them to a throwaway library...")
        references = References(stack.enter_context(open_store(settings)))
        for name, seed in _SPOTS.items():
            request = indexing.Request(folder / f"{name}.mp4", name)
            encode(footage(seed, _SPOT_S, (480, 270)), request.path, "h264")
            indexing.commit(references, indexing.prepare(request, None, lambda *_: None), None)
        encode(_channel(), folder / "channel.ts")
        daemon = open_daemon(lambda: settings, stack)
        caught = asyncio.run(_show(daemon, folder / "channel.ts", port, console))
    if caught != [name for name, _ in _SCHEDULE if name]:
        raise UserError(f"the demo should have caught every spot once, but caught {caught}")
    console.print(f"\nCaught all {len(caught)} airings. For a feed of your own:")
    console.print("  rerunwatch watch NAME=udp://239.0.0.1:1234 --references FOLDER", style="bold")


def _channel() -> Iterator[Picture]:
    for number, (name, seconds) in enumerate(_SCHEDULE):
        seed = _SPOTS[name] if name else number
        yield from islice(footage(seed, _SPOT_S, (480, 270)), seconds * _FPS)


async def _show(daemon: Daemon, channel: Path, port: int, console: Console) -> list[str]:
    running = asyncio.create_task(daemon.run())
    caught: list[str] = []
    broker = daemon.broker()
    try:
        async with broker.client() as subscriber:
            await subscriber.subscribe("rerunwatch/+/airing", qos=1)
            starting = asyncio.create_task(daemon.started.wait())
            await asyncio.wait([starting, running], return_when=asyncio.FIRST_COMPLETED)
            console.print(
                f"\nStatus page, while the demo runs: {daemon.page.access.link(daemon.url)}"
            )
            _print_schedule(console, port, broker.port)
            airing = asyncio.create_task(_air(channel, port))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(sum(s for _, s in _SCHEDULE) + _LAST_ALERT_S):
                    async for message in subscriber.messages:
                        alert = msgspec.json.decode(message.payload)
                        console.print(f"[dim]{message.topic}[/]  {_alert_line(alert)}")
                        caught += [alert["reference"]] if alert["type"] == "end" else []
                        if len(caught) == len(_SPOTS):
                            break
            airing.cancel()
    finally:
        daemon.stop()
        await running
    return caught


def _print_schedule(console: Console, udp_port: int, mqtt_port: int) -> None:
    console.print(f"\nAiring this as MPEG-TS on udp://{LOOPBACK}:{udp_port}, in real time:")
    start_s = 0
    for name, seconds in _SCHEDULE:
        if name:
            note = "" if seconds == _SPOT_S else ", cut short"
            console.print(f"  {start_s:2} s to {start_s + seconds:2} s  {name}{note}")
        start_s += seconds
    console.print(f"\nWhat an MQTT subscriber on port {mqtt_port} gets:")


def _alert_line(alert: dict[str, Any]) -> str:
    line = f"{alert['type']:5}  [bold]{alert['reference']:13}[/]  from {alert['start_s']:5.2f} s"
    if alert["type"] != "end":
        return f"{line}, known {alert['detected_s'] - alert['start_s']:.1f} s later"
    verdict = "[green]complete[/]" if alert["complete"] else "[yellow]partial[/]"
    return f"{line} to {alert['end_s']:5.2f} s, {verdict} ({alert['coverage']:.0%})"


async def _air(channel: Path, port: int) -> None:
    """Send each picture's bytes when it is due."""
    stream = await asyncio.to_thread(channel.read_bytes)
    with av.open(channel) as container:
        ends = [packet.pos for packet in container.demux(video=0) if packet.pos][1:]
    loop = asyncio.get_running_loop()
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect((LOOPBACK, port))
        # Padding is refused until the daemon's worker listens.
        padding = b"\x47\x1f\xff\x10".ljust(188, b"\xff")
        while True:
            sender.send(padding)
            await asyncio.sleep(0.1)
            if not sender.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                break
        began, sent = loop.time(), 0
        for number, end in enumerate([*ends, len(stream)]):
            await asyncio.sleep(began + number / _FPS - loop.time())
            for start in range(sent, end, _DATAGRAM_BYTES):
                sender.send(stream[start : min(end, start + _DATAGRAM_BYTES)])
            sent = end


def _free_udp_port() -> int:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])
