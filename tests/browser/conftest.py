"""One daemon and one browser for these tests, which run in order: those that write come last."""

import shutil
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from rerunwatch.core.synthetic import encode
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.repeats import update_items
from rerunwatch.daemon.library import editing, indexing
from rerunwatch.daemon.store.connection import open_store
from rerunwatch.daemon.store.coverage import Coverage, write_checkpoint
from rerunwatch.daemon.store.references import References
from tests.daemon import logs
from tests.daemon.product import Product
from tests.daemon.senders import HttpBroadcast, channel, pictures
from tests.daemon.servers import Mosquitto, Redis
from tests.daemon.test_history import dated

SIZE = (160, 90)
HOSTILE = "<script>window.hit=1</script><img src=x onerror=window.hit=1>"
# Two stretches air again together, and each airs alone too, which makes them two repeats.
TAPE = (1, 4), "cola", (5, 8), (6, 8), (2, 4), (5, 8), (6, 8), ("bank", 6), (3, 4)
TAPE += (6, 8), (7, 4), (5, 8), (4, 8)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A tape that was watched, eight feeds of a stopped daemon, a dropped feed and a live one."""
    folder = tmp_path_factory.mktemp("site")
    with (
        Redis(folder / "redis") as redis,
        Mosquitto(folder / "mosquitto") as broker,
        open_store(Settings(redis_url=redis.url)) as store,
        HttpBroadcast() as http,
        Product(folder, redis_url=redis.url, mqtt_url=broker.url) as product,
    ):
        for name in "cola", "bank", "sale":
            encode(pictures(name, SIZE), path := folder / f"{name}.mp4", "h264")
            request = indexing.Request(path, name)
            indexing.commit(References(store), indexing.prepare(request, None, print), None)
        editing.edit(store, ["cola"], HOSTILE, ["<b>x"], [])
        editing.edit(store, ["sale"], "Cinéma Nord", ["region=Lille"], [])
        product.settings |= {"clips": "true", "timezone": "Asia/Tokyo", "name": "main"}
        (folder / "tape.ts").write_bytes(tape := channel(*TAPE, size=SIZE))
        product.run("watch", "tape=" + dated(http, tape, "2020-01-02"))
        update_items(store)
        for feed in "dropped", *(f"far-{number}" for number in range(8)):
            logs.watch(store, feed, "01 00:00", "20 00:00", [("02 17:10", "02 17:20")])
        write_checkpoint(store.redis, replace(Coverage(store).checkpoint("dropped"), daemon="main"))
        daemon = product.watch(f"<i>one={http.url}/live")
        link = daemon.link
        yield SimpleNamespace(**locals())


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "these tests need Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture(scope="session")
def tab(site, browser):
    """Logged in by the file that `watch` named, in a zone that is not the daemon's."""
    page = browser.new_page(viewport={"width": 1280, "height": 800}, timezone_id="America/Lima")
    page.goto(site.daemon.login_file.as_uri())
    page.get_by_role("button", name="Log out").wait_for()
    return page


@pytest.fixture
def page(site, tab):
    """Every test also shows that no script fails or is injected, and nothing outside is asked."""
    errors, asked = [], []
    listeners = {"pageerror": lambda e: errors.append(e), "request": lambda r: asked.append(r.url)}
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not errors and tab.evaluate("window.hit") is None
    assert [
        url for url in asked if not url.startswith((site.daemon.address, "data:", "blob:"))
    ] == []


def show(page, address):
    page.evaluate("async hash => (await import('./shared/address.js')).go(hash)", f"#{address}")
    settle(page)


def settle(page):
    page.locator("main[aria-busy=false] section").first.wait_for()


def refresh(page):
    """Without waiting for the next round."""
    page.evaluate("dispatchEvent(new Event('reload'))")
