"""Times the commands, as users run them, on a made-up month.

python -m tests.benchmarks.reports [FEEDS [WORD]]

Each feed has 5,000 bookings, 500 breaks and 2,000 reruns, and adds 100 references and ten small
recordings. With WORD, only the commands that hold it are run.
"""

import csv
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from rerunwatch.core.history.reruns import Rerun
from rerunwatch.core.synthetic import encode
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.reruns import describe_rerun
from rerunwatch.daemon.records import BreakRecord, SpotRecord
from rerunwatch.daemon.sheets.writing import write_workbook
from rerunwatch.daemon.store.airings import write_airings
from rerunwatch.daemon.store.connection import open_store
from rerunwatch.daemon.store.kinds import write_record
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.times.moments import utc
from tests.daemon.logs import at, stock, watch
from tests.daemon.product import Product
from tests.daemon.senders import channel, pictures
from tests.daemon.test_store import TIMELINE, airing

SPOTS, EVERY_S, DAYS = 200, 520, 30
LOG_HEADINGS = ["Station", "Day", "Date", "Time", "Len", "Ad-ID", "Advertiser", "Rate", "Invoice"]


def fill_breaks(store, feed, airings):
    """Each names ten airings."""
    with store.redis.pipeline(transaction=False) as writes:
        for first in range(0, len(airings), 10):
            own = airings[first : first + 10]
            spots = tuple(
                SpotRecord(position=n, airing_id=each.id, reference=each.reference, **_times(each))
                for n, each in enumerate(own, 1)
            )
            fields = {"clock": "arrival", "timeline": "run", "cue_offset_s": None, "spots": spots}
            flags = {"cued": False, "interrupted": False, **_times(own[0])}
            write_record(writes, BreakRecord(id=f"{feed} {first}", feed=feed, **fields, **flags))
        writes.execute()


def _times(airing):
    return {name: getattr(airing, name) for name in ("start", "end", "start_s", "end_s")}


def fill_reruns(store, feed, count=2000):
    """In the month's last week, each of a tenth as many unknown spots airs about ten times."""
    chance, zero_s = random.Random(feed), at("24 00:00")
    with store.redis.pipeline(transaction=False) as writes:
        for number in range(count):
            at_s, first_s = 20_000 + 290 * number, 100 * chance.randrange(count // 10)
            source = feed, "reel", first_s, first_s + 30, zero_s, at_s - first_s
            rerun = Rerun(number, at_s, at_s + 30, *source, 0.9, (True, True), None)
            fields = {"id": f"{feed} {number}", "feed": feed, "clock": "arrival"}
            write_record(writes, (describe_rerun(rerun, epoch_s=zero_s, **fields), None))
        writes.execute()


def fill_recordings(folder, count):
    (folder / "tapes").mkdir()
    encode(pictures("cola"), folder / "cola.mp4", "h264")
    Product(folder).run("add", "cola.mp4", "--data-dir", "small", cwd=folder)
    tape = channel((1, 3), "cola", (2, 4))
    for number in range(count):
        (folder / "tapes" / f"tape-{number}.ts").write_bytes(tape)


def fill(store, feeds, folder):
    """One booking in twenty does not air, and one in twenty airs an hour late."""
    chance, times, windows, log = random.Random(1), [], [], []
    for spot in range(max(SPOTS, 100 * feeds)):
        stock(store, f"spot-{spot}")
    for feed in (f"feed-{number}" for number in range(feeds)):
        watch(store, feed, "01 00:00", "31 12:00")
        filed = []
        for booked in range(int(at("01 01:00")), int(at("01 01:00")) + DAYS * 86400, EVERY_S):
            spot, luck = f"spot-{chance.randrange(SPOTS)}", chance.random()
            times.append(f"{feed},{spot},{utc(booked):%FT%TZ}")
            windows.append(f"{feed},{spot},{utc(booked):%F} 00:00Z - 24:00Z")
            when = f"{utc(booked + len(log) % 199 - 99):%a|%m/%d/%y|%I:%M:%S %p}".split("|")
            log.append([feed, *when, ":10", spot, "Café Nord", "$450.00", len(log)])
            start = booked + chance.uniform(-60, 60) + 3600 * (luck < 0.1)
            if luck > 0.05:
                filed.append(
                    (
                        start,
                        airing(
                            chance.getrandbits(64),
                            start,
                            feed=feed,
                            reference=spot,
                            timeline=TIMELINE,
                        ),
                    )
                )
        write_airings(store.redis, filed)
        fill_breaks(store, feed, [each for _, each in filed])
        fill_reruns(store, feed)
    for name, rows in (("times", times), ("windows", windows)):
        (folder / f"{name}.csv").write_text("\n".join(["feed,spot,time", *rows]))
    with (folder / "log.csv").open("w", encoding="cp1252", newline="") as file:
        csv.writer(file).writerows([LOG_HEADINGS, *log])
    with (folder / "log.xlsx").open("wb") as file:
        write_workbook(file, LOG_HEADINGS, log)
    titles = (f"spot-{spot},Spot {spot},brand-{spot % 20}" for spot in range(SPOTS))
    (folder / "titles.csv").write_text("\n".join(["id,title,tags", *titles]))
    print(f"{len(times)} bookings")
    return filed[0][1].id


def main(feeds=20, word=""):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with open_store(Settings(data_dir=folder / "data")) as store:
            id = fill(store, int(feeds), folder)
            fill_recordings(folder, 10 * int(feeds))
            for command in (
                "airings --feed feed-0 --day 2024-03-10",
                "airings --json",
                "airings --csv",
                "airings --by reference,day",
                "reconcile times.csv --csv",
                "reconcile windows.csv --csv",
                "reconcile log.csv --timezone UTC --csv",
                "reconcile log.xlsx --timezone UTC --csv",
                "reconcile log.csv --timezone UTC --xlsx out.xlsx",
                "blind-spells",
                "breaks --json",
                "breaks --feed feed-0 --since 2024-03-30",
                "reruns --json",
                "repeats --json",
                f"review {id} --confirm",
                f"evidence {id} --out evidence",
                "list",
                "edit spot-1 --title One",
                "edit --from titles.csv",
                "scan tapes --json --data-dir small",
                "remove " + " ".join(References(store).all()),  # which have no signatures
                "export backup",
                "import backup --data-dir other",
                "prune --before 2024-04-01",
            ):
                if word not in command and not command.startswith("remove"):
                    continue
                began, used = time.perf_counter(), sum(os.times()[2:4])
                result = Product(folder).run(*command.split(), cwd=folder)
                wall_s, cpu_s = time.perf_counter() - began, sum(os.times()[2:4]) - used
                note = result.stderr.partition("\n")[0][:110]
                print(f"{wall_s:6.2f} s {cpu_s:6.2f} s of CPU  {command[:40]}  {note}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
