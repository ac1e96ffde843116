import json
import re
import shutil
import signal
from datetime import datetime

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from rerunwatch.daemon.records import DifferenceRecord
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.coverage import write_scan
from rerunwatch.daemon.times.moments import utc
from tests.browser.conftest import HOSTILE, SIZE, refresh, show
from tests.daemon import logs
from tests.daemon.senders import channel
from tests.daemon.servers import wait_for
from tests.daemon.test_repeats import rerun

TAPE = "live?feed=tape&since=2020-01-02T18:00:00Z&until=2020-01-02T18:01:20Z"


def taped(site, reference):
    return next(Airings(site.store).find(feed="tape", reference=reference))


def test_the_header_counts_the_feeds_that_are_down_and_the_picture_moves(site, page):
    show(page, "live")
    wait_for(site.http.has_listener)
    site.http.play(channel((11, 12), size=SIZE), 2)
    page.locator(".health").get_by_text("8 of 9 feeds down").click()
    names = [*(f"far-{number}" for number in range(8)), "<i>one", "tape"]  # and none is "dropped"
    expect(page.locator(".tile .name")).to_have_text(names)
    expect(page.locator(".tile").first).to_be_in_viewport(ratio=1)
    expect(image := page.locator(".tile img")).not_to_have_js_property("naturalWidth", 0)
    first = image.screenshot()
    wait_for(lambda: refresh(page) or page.wait_for_timeout(300) or image.screenshot() != first)


def test_focus_and_clicks_survive_a_redraw(site, page):
    logs.air(site.store, "04 10:00", feed="far-0", title="First")
    show(page, "live?since=2024-03-04T09:59:00Z&until=2024-03-04T10:02:00Z")
    page.locator("a.mark").focus()
    page.get_by_role("link", name="far-0", exact=True).hover()
    logs.air(site.store, "04 10:01", feed="far-0", title="Second")
    refresh(page)
    expect(page.locator("a.mark")).to_have_count(2)
    expect(page.locator("a.mark").first).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator("a.mark").last).to_be_focused()
    page.mouse.down()
    logs.air(site.store, "04 09:59:30", feed="far-0", title="Third")
    refresh(page)
    expect(page.locator("a.mark")).to_have_count(3)
    page.mouse.up()
    expect(page.locator(".feed .name")).to_have_text(["far-0"])
    expect(page.locator(".airing").first).to_be_in_viewport()


def test_a_partial_airing_says_which_part_aired(site, page):
    lettering = (DifferenceRecord("lettering", 7, 9),)
    logs.air(site.store, "05 10:00", feed="far-0", part=(4, 10))
    logs.air(site.store, "05 11:00", feed="far-0", part=(0, 6), blind_ends=("tail",))
    logs.air(site.store, "05 12:00", feed="far-0", complete=False, differences=lettering)
    for hour, words in (
        (10, "Aired from 4.00 s to 10.00 s of 10.00 s. The first 4.00 s did not air."),
        (11, "Aired from 0.00 s to 6.00 s of 10.00 s. The last 4.00 s were not watched."),
        (12, "Other lettering from 7.0 s to 9.0 s"),
    ):
        show(page, f"airing?id=far-0 05 {hour}:00")
        expect(page.locator(".reference")).to_contain_text(words)
    bar, part = (page.locator(each).bounding_box() for each in (".track", ".difference"))
    assert (part["x"] - bar["x"]) / bar["width"] == pytest.approx(0.7, abs=0.01)


def test_an_airing_has_its_proof_and_a_spot_that_never_aired_has_none(site, page):
    show(page, TAPE)
    page.locator("a.mark.good").click()
    expect(page.locator("h2")).to_have_text(HOSTILE)
    expect(page.locator(".pairs img")).to_have_count(6)
    page.keyboard.press("p")
    wait_for(lambda: page.locator("video").evaluate("video => video.currentTime > 0"))
    with page.expect_download() as download:
        page.get_by_role("link", name="PDF").click()
    assert download.value.path().read_bytes().startswith(b"%PDF")
    show(page, "library")
    page.get_by_role("link", name="Cinéma Nord").click()
    expect(page.get_by_text("No airings of sale.")).to_be_visible()
    expect(page.locator(".pairs, video, .airing")).to_have_count(0)


def test_a_hung_daemon_shows_within_five_seconds_and_so_does_its_recovery(site, browser):
    page = browser.new_page()
    page.clock.pause_at(datetime(2030, 1, 1))
    page.goto(f"{site.daemon.address}/#wall")
    expect(page.locator(".health")).to_contain_text("feeds down")
    site.daemon.process.send_signal(signal.SIGSTOP)
    try:
        page.clock.run_for(4900)
        expect(page.locator(".health")).to_contain_text("Out of date")
        expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
    finally:
        site.daemon.process.send_signal(signal.SIGCONT)
    for offline, words in (False, "feeds down"), (True, "does not answer"), (False, "feeds down"):
        page.context.set_offline(offline)
        page.clock.run_for(2100)
        expect(page.locator(".health")).to_contain_text(words)
    expect(page.locator("main")).to_have_css("filter", "none")
    page.close()


def test_each_part_of_a_rerun_has_its_own_picture_and_plays(site, page):
    show(page, "repeats")
    expect(images := page.locator(".card img")).to_have_count(2)
    for image in images.all():
        expect(image).not_to_have_js_property("naturalWidth", 0)
    covers = [page.request.get(image.get_attribute("src")).body() for image in images.all()]
    assert covers[0] != covers[1]
    page.get_by_role("button", name="Play").first.click()
    expect(images.first).to_have_attribute("src", re.compile("^data:"))
    expect(images.first).not_to_have_attribute("src", images.first.get_attribute("src"))


def test_a_scan_counts_as_watched_and_a_long_rerun_is_drawn(site, page):
    times = utc(logs.at("06 10:00")), utc(logs.at("06 11:00"))
    write_scan(site.store.redis, "scanned", [times], ["cola"])
    logs.air(site.store, "06 10:30", feed="scanned")
    show(page, "live?feed=scanned&since=2024-03-06T10:00:00Z&until=2024-03-06T11:00:00Z")
    expect(page.locator(".feed").first).to_contain_text("100% watched")
    expect(page.locator(".mark")).to_have_class(["mark good narrow"])
    write_scan(site.store.redis, "one", [(utc(1577923200), utc(1578009600))], ["cola"])
    rerun(site.store, 40_000, 0, 30_000)  # from 11:06 to 19:26
    show(page, "live?feed=one&since=2020-01-02T19:00:00Z&until=2020-01-02T19:01:00Z")
    expect(page.locator(".mark")).to_have_class(["mark rerun"])


@pytest.mark.parametrize("typed", ["cinema", "nord LILLE", "Cinéma "])
def test_search_forgives(page, typed):
    show(page, "library")
    expect(page.locator(".card").nth(2)).to_be_visible()
    page.get_by_label("Title, id or tag").fill(typed)
    expect(page.locator(".card .name")).to_have_text(["Cinéma Nord"])
    page.get_by_label("Title, id or tag").fill(typed + "x")
    expect(page.get_by_text("No reference matches")).to_be_visible()


def test_times_and_numbers_are_the_commands(site, page):
    logs.air(site.store, "07 15:30:59.999", feed="far-1", part=(0, 6.125), coverage=0.625)
    printed = site.product.run("airings", "--feed", "far-1", "--day", "2024-03-08").stdout
    date, time, seconds, *_, coverage, _ = printed.splitlines()[1].split()
    assert (date, time) == ("2024-03-08", "00:30:59.99")
    show(page, "live?feed=far-1")
    page.get_by_label("Day", exact=True).fill("2024-03-08")
    expect(page.locator(".airing")).to_contain_text(
        f"{date} {time} GMT+9{seconds} spartial {coverage}"
    )
    expect(page.locator("footer")).to_contain_text("Asia/Tokyo")


def test_the_address_holds_the_period_and_filters_and_the_csv_follows(site, page):
    logs.air(site.store, "09 03:00", feed="far-2", title="Whole")
    logs.air(site.store, "09 04:00", "sale", "far-2", (0, 5), title="Cut", tags=("region=Lille",))
    show(page, "live?day=2024-03-09")
    period, listed = page.locator(".period"), page.locator(".airing strong")
    for control, shown in (
        ("Zoom in", "06:00:00 to 2024-03-09 18"),
        ("Earlier", "00:00:00 to 2024-03-09 12"),
    ):
        page.get_by_label(control).click()
        expect(period).to_contain_text(shown)
    expect(listed).to_have_count(0)
    lane = page.locator(".lane").first.bounding_box()
    page.mouse.move(lane["x"] + 0.75 * lane["width"], lane["y"] + 3)
    page.mouse.down()
    page.mouse.move(lane["x"] + 0.2 * lane["width"], lane["y"] + 3, steps=2)
    page.mouse.up()
    expect(listed).to_have_text(["Cut", "Whole"])
    page.get_by_label("Verdict").select_option("complete")
    expect(listed).to_have_text(["Whole"])
    page.go_back()
    page.get_by_label("Tag").fill("lille")
    page.keyboard.press("Enter")
    page.reload()
    expect(listed).to_have_text(["Cut"])
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    [_, row] = download.value.path().read_text("utf-8-sig").splitlines()
    assert "2024-03-09 13:00:00" in row and '"Cut"' in row


def views(site):
    airing = f"airing?id={taped(site, 'bank').id}"
    spells = "live?list=blind-spells&day=2024-03-03"
    return TAPE, spells, airing, "wall", "review", "library", "repeats", "bookings", "changes"


def test_nothing_is_cut_off_on_a_phone(site, page):
    cut = """() => [...document.querySelectorAll("header *, main *")]
        .filter((e) => !e.closest(".lane, .queue, details") && e.clientWidth && e.textContent)
        .filter((e) => e.scrollWidth > e.clientWidth + 12 || e.getBoundingClientRect().right > 360)
        .map((e) => e.outerHTML.slice(0, 80))"""
    logs.air(site.store, "10 10:00", feed="far-3", title="Spring_offer_" * 8 + "B")
    page.set_viewport_size({"width": 360, "height": 740})
    try:
        for address in "live?feed=far-3&day=2024-03-10", *views(site):
            show(page, address)
            assert page.evaluate(cut) == [], address
    finally:
        page.set_viewport_size({"width": 1280, "height": 800})


def test_axe_finds_nothing_serious(site, page):
    page.evaluate(Axe().axe_script)
    run = "async () => (await axe.run({resultTypes: ['violations']})).violations"
    for scheme, addresses in ("dark", [TAPE, "review"]), ("light", views(site)):
        page.emulate_media(color_scheme=scheme)
        for address in addresses:
            show(page, address)
            serious = [v for v in page.evaluate(run) if v["impact"] in ("serious", "critical")]
            assert not serious, (address, json.dumps(serious)[:1500])


@pytest.mark.slow
def test_the_main_views_in_firefox(site, tmp_path):
    from marionette_driver.marionette import Marionette

    program = shutil.which("firefox-esr") or shutil.which("firefox")
    firefox = Marionette(bin=program, headless=True, port=0, gecko_log=str(tmp_path / "log"))
    firefox.start_session()
    try:
        firefox.navigate(site.link)
        wanted = "a.mark", "td", ".pairs img", ".tile", ".queued", ".card", ".card", ".drop", "h2"
        for address, part in zip(views(site), wanted, strict=True):
            firefox.navigate(f"{site.daemon.address}/#{address}")
            selector = f"main[aria-busy=false] {part}"
            wait_for(lambda selector=selector: firefox.find_elements("css selector", selector))
        assert "Log out" in firefox.find_element("css selector", ".account").text
    finally:
        firefox.quit()
