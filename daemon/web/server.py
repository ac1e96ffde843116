"""The HTTP port: metrics, health and the status page."""

import asyncio
import contextlib
import os
import re
import ssl
from collections.abc import AsyncIterator, Callable

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.servers.private import LOOPBACK, free_port
from rerunwatch.daemon.web.page import MAX_BODY_BYTES, Page
from rerunwatch.daemon.worker.process import workers_memory

DEFAULT_PORT = 9753


def parse_address(address: str | None) -> tuple[str, int]:
    if address is None:
        return LOOPBACK, free_port(DEFAULT_PORT)
    match = re.fullmatch(r"(?:https?://)?(?:\[?(.*?)\]?:)?(\d{1,5})/?", address)
    if not match or int(match[2]) > 65535:
        raise UserError(f"the HTTP address {address!r} is not like 127.0.0.1:{DEFAULT_PORT}")
    return match[1] or LOOPBACK, int(match[2])


def _tls(settings: Settings) -> ssl.SSLContext | None:
    certificate, key = settings.http_cert_file, settings.http_key_file
    if not certificate:
        if key or (settings.http or "").startswith("https:"):
            raise UserError("to serve HTTPS, set http_cert_file")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")  # or it would ask at the terminal
    except OSError as error:
        unfit = "they must be a PEM certificate and its unencrypted key"
        cause = unfit if isinstance(error, ssl.SSLError) else error.strerror
        raise UserError(f"cannot use http_cert_file and http_key_file: {cause}") from None
    return context


@contextlib.asynccontextmanager
async def serve_http(
    settings: Settings, metrics: Metrics, problems: Callable[[], list[str]], page: Page
) -> AsyncIterator[str]:
    """Gives the server's URL. `problems` names what keeps the daemon from being ready."""

    expose = make_aiohttp_handler(metrics.registry)

    async def scrape(request: web.Request) -> web.StreamResponse:
        # The kernel takes about a millisecond for each worker, which the loop cannot spare.
        metrics.workers_memory.set(await asyncio.to_thread(workers_memory))
        response: web.StreamResponse = await expose(request)
        return response

    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="healthy\n")

    async def ready(_: web.Request) -> web.Response:
        found = problems()
        return web.Response(text="\n".join(found or ["ready"]) + "\n", status=503 if found else 200)

    (host, port), tls = parse_address(settings.http), _tls(settings)
    application = web.Application(client_max_size=MAX_BODY_BYTES)
    application.router.add_get("/metrics", scrape)
    application.router.add_get("/-/healthy", healthy)
    application.router.add_get("/-/ready", ready)
    application.router.add_routes(page.routes())
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls).start()
        except OSError as error:
            number = error.errno or 0  # negative for a name that does not resolve
            cause = os.strerror(number) if number > 0 else error.strerror
            raise UserError(f"cannot serve HTTP on {host}:{port}: {cause}") from None
        page.access.listen(host, [bound[0] for bound in runner.addresses])
        shown = f"[{host}]" if ":" in host else host
        yield f"{'https' if tls else 'http'}://{shown}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
