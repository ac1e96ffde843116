"""Tags' keys in reports, and titles and tags from a sheet."""

from rerunwatch.daemon.library.describing import describe_from_sheet
from rerunwatch.daemon.store.references import References
from tests.daemon.logs import air, stock, watch


def test_totals_by_a_tags_key_and_by_hour(commands, store):
    tags = {"cola": ("Advertiser=Fizz", "feed=x"), "lemon": ("advertiser: FIZZ",), "bank": ()}
    for id in ("cola", "bank"):  # lemon has been removed
        stock(store, id, tags=tags[id])
    watch(store, "one", "01 00:00", "03 00:00", blind=[("02 18:00", "02 18:30")])
    for when, id in (("01 18:10", "cola"), ("02 18:40", "lemon"), ("02 07:00", "bank")):
        air(store, when, id, tags=tags[id])
    period = "airings", "--since", "2024-03-01", "--until", "2024-03-03"
    rows = commands.json(*period, "--by", "Advertiser")
    assert [(row["advertiser"], row["airings"]) for row in rows] == [("", 1), ("Fizz", 2)]
    hours = {
        r["hour"]: (r["airings"], r["watched"]) for r in commands.json(*period, "--by", "hour")
    }
    assert len(hours) == 24
    assert (hours["07:00"], hours["17:00"], hours["18:00"]) == ((1, 1), (0, 1), (2, 0.75))
    rows = commands.json(*period, "--by", "day,hour", "--timezone", "Asia/Kolkata")
    assert [(r["day"], r["hour"], r["watched"]) for r in rows if r["watched"] < 1] == [
        ("2024-03-01", f"0{hour}:00", share) for hour, share in enumerate([0, 0, 0, 0, 0, 0.5])
    ] + [("2024-03-02", "23:00", 0.5)]
    first = commands.csv(*period)[0]
    assert (first["advertiser"], first["feed"], first["tag:feed"]) == ("Fizz", "one", "x")


SHEET = """Copy list for March
Ad-ID;Title;Media Agency;Advertiser;Tags
COLA;=Fizz Cola;Crème & Co;Fizz;summer, new
123;;;Northern;
lemon;Lemon;;;
lemon;Lime;;;
sofa;Sofa;;;
"""


def test_titles_and_tags_come_from_a_sheet(commands, store, tmp_path):
    stock(store, "cola", tags=("advertiser=Old", "keep"))
    stock(store, "bank", title="Bank", tags=("isci=00123",))
    stock(store, "lemon", title="Unchanged")
    air(store, "01 12:00")
    edited, problems = describe_from_sheet(store, SHEET.encode("cp1252"), "copy.csv")
    assert problems == [
        "copy.csv, line 6: an earlier row describes 'lemon' differently",
        "copy.csv, line 7: no reference is called 'sofa'",
    ]
    assert [(each.title, each.tags) for each in edited] == [
        ("=Fizz Cola", ("keep", "media agency=Crème & Co", "advertiser=Fizz", "summer", "new")),
        ("Bank", ("isci=00123", "advertiser=Northern")),
    ]
    assert References(store).get("lemon").title == "Unchanged"
    [row] = commands.json("airings", "--by", "media agency")
    assert row["media agency"] == "Crème & Co"
    (sheet := tmp_path / "copy.csv").write_text(SHEET.partition("lemon")[0])
    assert "already says" in commands.run("edit", "--from", sheet).stderr
