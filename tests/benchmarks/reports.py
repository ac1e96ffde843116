"""Times the report commands, as users run them, on a made-up month.

python -m tests.benchmarks.reports [FEEDS]
"""

import csv
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.sheets.writing import write_workbook
from rerunwatch.daemon.store.airings import write_airings
from rerunwatch.daemon.store.connection import open_store
from rerunwatch.daemon.times.moments import utc
from tests.daemon.logs import at, stock, watch
from tests.daemon.product import Product
from tests.daemon.test_store import airing

SPOTS, EVERY_S, DAYS = 200, 520, 30
LOG_HEADINGS = ["Station", "Day", "Date", "Time", "Len", "Ad-ID", "Advertiser", "Rate", "Invoice"]


def fill(store, feeds, folder):
    """One booking in twenty does not air, and one in twenty airs an hour late."""
    chance, times, windows, log = random.Random(1), [], [], []
    for spot in range(SPOTS):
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
                    (start, airing(chance.getrandbits(64), start, feed=feed, reference=spot))
                )
        write_airings(store.redis, filed)
    for name, rows in (("times", times), ("windows", windows)):
        (folder / f"{name}.csv").write_text("\n".join(["feed,spot,time", *rows]))
    with (folder / "log.csv").open("w", encoding="cp1252", newline="") as file:
        csv.writer(file).writerows([LOG_HEADINGS, *log])
    with (folder / "log.xlsx").open("wb") as file:
        write_workbook(file, LOG_HEADINGS, log)
    print(f"{len(times)} bookings")


def main(feeds=20):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with open_store(Settings(data_dir=folder / "data")) as store:
            fill(store, int(feeds), folder)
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
                "remove " + " ".join(f"spot-{spot}" for spot in range(SPOTS)),  # no signatures
                "export backup",
                "import backup --data-dir other",
                "prune --before 2024-04-01",
            ):
                began, used = time.perf_counter(), sum(os.times()[2:4])
                result = Product(folder).run(*command.split(), cwd=folder)
                wall_s, cpu_s = time.perf_counter() - began, sum(os.times()[2:4]) - used
                note = result.stderr.partition("\n")[0][:110]
                print(f"{wall_s:6.2f} s {cpu_s:6.2f} s of CPU  {command[:40]}  {note}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
