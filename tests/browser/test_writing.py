import getpass
import re

from playwright.sync_api import expect

from rerunwatch.core.synthetic import encode
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.kinds import CHANGES
from rerunwatch.daemon.store.references import References
from tests.browser.conftest import SIZE, show
from tests.daemon import logs
from tests.daemon.product import Product
from tests.daemon.senders import UdpBroadcast, pictures

DROP = """([name, bytes]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def changes(site, subject):
    found = [change for _, change in CHANGES.filed(site.store) if change.subject == subject]
    assert {change.by for change in found} <= {getpass.getuser()}
    return [change.action for change in found]


def test_logging_in_and_out(site, browser, page):
    assert "token" not in page.url
    logs.air(site.store, "11 10:00", feed="far-4", part=(0, 5))
    other = browser.new_page()
    other.goto(f"{site.daemon.address}/#airing?id=far-4 11 10:00")
    press(other, "Reject")
    dialog = other.get_by_role("dialog")
    dialog.get_by_label("Your name").fill("Zoë")
    dialog.get_by_label("Token").fill("wrong")
    press(dialog, "Log in")
    expect(dialog).to_contain_text("that is not the token")
    assert Airings(site.store).get(["far-4 11 10:00"])[0].review is None
    dialog.get_by_label("Token").fill(site.link)
    press(dialog, "Log in")
    expect(other.locator(".account")).to_contain_text("Zoë")
    press(other, "Confirm")
    expect(other.locator("dl")).to_contain_text("confirmed by Zoë")

    # Another port is another origin, but the browser sends it the same cookies.
    site.http.files["/other"] = b"<!doctype html><p>Another site"
    other.goto(f"{site.http.url}/other")
    forge = """url => fetch(url, {method: "POST", mode: "no-cors", credentials: "include",
        body: '{"id": "cola"}'}).catch(() => {})"""
    other.evaluate(forge, f"{site.daemon.address}/api/reference/remove")
    assert References(site.store).get("cola")

    other.goto(f"{site.daemon.address}/#changes")
    expect(other.locator("tbody tr").first).to_contain_text("Zoëconfirmed the airing")
    press(other, "Log out")
    expect(other.locator(".account")).to_have_text("Log in")
    other.close()


def test_the_queue_is_worked_from_the_keyboard(site, page):
    ids = [f"far-5 12 1{hour}:00" for hour in (3, 2, 1, 0)]
    for id in ids:
        doubt = {"alternatives": ("sale",)} if id == ids[3] else {"part": (0, 5)}
        logs.air(site.store, id[6:], feed="far-5", **doubt)
    logs.air(site.store, "12 15:00", feed="far-5")  # which needs nobody
    show(page, "review?feed=far-5")
    expect(page.locator(".queued")).to_have_count(4)
    for keys, then in ("j", 1), ("k", 0), ("nOdd\n", 0), ("c", 1), ("r", 2), ("abank\n", 3):
        page.keyboard.type(keys)
        expect(page.locator(".details form")).to_have_count(0)
        expect(page.locator("main[aria-busy=false] dl")).to_contain_text(ids[then])
    page.keyboard.press("1")
    expect(page.get_by_text("Nothing needs a person")).to_be_visible()
    assert [
        (a.review.decision, a.reference, a.review.note) for a in Airings(site.store).get(ids)
    ] == [
        ("confirmed", "cola", "Odd"),
        ("rejected", "cola", ""),
        ("reassigned", "bank", ""),
        ("reassigned", "sale", ""),
    ]
    assert changes(site, ids[0]) == ["noted", "confirmed"]


def test_a_reference_is_dropped_edited_and_removed(site, page, tmp_path):
    encode(pictures((21, 4), SIZE), path := tmp_path / "new.mp4", "h264")
    show(page, "library?search=été")
    for _ in range(2):
        page.evaluate(DROP, ["Été.mp4", list(path.read_bytes())])
    expect(page.locator(".uploads")).to_contain_text("Été: added, version 1")
    expect(page.get_by_role("button", name="Add as a new version")).to_be_visible()
    press(page, "Edit Été")
    page.get_by_label("Title", exact=True).fill("Summer")
    page.get_by_label("Tags").fill("advertiser=Smith, Jones\n\n radio ")
    press(page, "Save")
    expect(page.locator(".card .pill")).to_have_text(["advertiser=Smith, Jones", "radio"])
    assert References(site.store).get("Été").title == "Summer"
    press(page, "Edit Summer")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Remove")
    expect(page.locator(".card")).to_have_count(0)
    assert changes(site, "Été") == ["added", "edited", "removed"]


def test_a_dropped_schedule_gets_its_verdicts(site, page):
    logs.air(site.store, "13 10:00", feed="far-6")
    rows = "feed,spot,time", "far-6,cola,2024-03-13 19:00", "far-6,cola,2024-03-25 19:00"
    show(page, "bookings")
    page.evaluate(DROP, ["order.csv", list("\n".join(rows).encode())])
    expect(page.locator("td .pill")).to_have_text(["aired", "not watched"])
    page.locator("td a").click()
    expect(page.locator("dl")).to_contain_text("far-6 13 10:00")


def test_repeats_are_ignored_and_named(site, page):
    show(page, "repeats?feed=tape")
    expect(page.locator(".card")).to_have_count(2)
    ignored, named = (
        re.search(r"· (\w{8})", t)[1] for t in page.locator(".card").all_inner_texts()
    )
    press(page.locator(".card").first, "Ignore")
    expect(page.locator(".card")).to_have_count(1)
    press(page, "Name")
    page.get_by_label("Id in the library").fill("found")
    press(page, "Save")
    expect(page.locator(".card")).to_have_count(0)
    assert References(site.store).get("found").duration_s > 6
    page.get_by_role("link", name="Ignored").click()
    expect(page.locator(".card")).to_contain_text([ignored])
    assert [changes(site, id) for id in (ignored, named, "found")] == [["ignored"], [], ["named"]]


def test_a_feed_that_nobody_watches_can_be_removed(site, page):
    show(page, "wall")
    expect(page.get_by_label("Remove <i>one")).to_have_count(0)
    press(page, "Remove far-7")
    expect(page.locator(".tile", has_text="far-7")).to_have_count(0)
    assert changes(site, "far-7") == ["removed"]


def test_with_a_password_the_page_asks_for_it_first(site, browser, tmp_path):
    settings = site.product.settings | {"http_password": "sé same", "name": "guarded"}
    with Product(tmp_path, **settings) as product, UdpBroadcast() as udp:
        page = browser.new_page()
        page.goto(product.watch(f"guarded={udp.url}").address + "/#library")
        page.get_by_label("Your name").fill("Al")
        for password, words in ("sesame", "that is not the password"), ("sé same", "Cinéma Nord"):
            expect(page.locator(".card")).to_have_count(0)
            page.get_by_label("Password").fill(password)
            press(page, "Log in")
            expect(page.locator("main")).to_contain_text(words)
        expect(page.locator(".card img").first).not_to_have_js_property("naturalWidth", 0)
        press(page, "Log out")
        expect(page.get_by_label("Password")).to_be_visible()
        page.close()
