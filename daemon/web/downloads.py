"""Files that are made on request, and schedules that are checked."""

from collections.abc import Iterable
from operator import attrgetter
from pathlib import Path
from statistics import fmean
from typing import Any

from aiohttp import web
from msgspec import Struct

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.evidence.cases import find_case
from rerunwatch.daemon.proof.writer import ProofWriter
from rerunwatch.daemon.records import BlindSpell, BookingRecord, RerunRecord
from rerunwatch.daemon.reports.findings import Finding, summary
from rerunwatch.daemon.reports.schedules import check_schedule
from rerunwatch.daemon.reports.selection import Selection, find_blind_spells, find_reruns, tag_keys
from rerunwatch.daemon.reports.spreadsheets import Columns, airing_csv, csv_lines, finding_csv
from rerunwatch.daemon.sheets.tables import MAX_FILE_BYTES
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.kinds import BOOKINGS
from rerunwatch.daemon.times.moments import Days
from rerunwatch.daemon.web.airings import is_wanted
from rerunwatch.daemon.web.jobs import Download, Jobs, receive
from rerunwatch.daemon.web.paging import Query

_MAX_FINDINGS = 5000  # in the JSON; the CSV has them all
_MAX_PROBLEMS = 20


class CheckedSchedule(Struct):
    """The first 5,000 of `count` findings, and the mean share of their period that was watched."""

    findings: list[Finding]
    count: int
    summary: list[str]
    problems: list[str]
    unknown_feeds: list[str]
    watched: float


class Downloads:
    def __init__(self, proof: ProofWriter, jobs: Jobs) -> None:
        self._proof, self._jobs = proof, jobs

    def clip(self, query: Query, folder: Path) -> Download | None:
        """An airing's clip, as it was broadcast."""
        path = self._proof.clips.file(query.id, folder)
        return Download(path, f"{query.id}.ts") if path else None

    async def video(self, query: Query, folder: Path) -> Download | None:
        """An airing's clip, converted so that a browser can play it."""
        may_be_kept = self._proof.bucket or self._proof.clips.has(query.id)  # it may be slow
        return await self._jobs.run(_video, query.id, folder) if may_be_kept else None

    async def evidence(self, query: Query, folder: Path) -> Download:
        """The sheet of evidence for an airing, or for a published booking."""
        return await self._jobs.run(_evidence, query.id, folder)

    async def airings(self, query: Query, folder: Path) -> Download:
        """Every airing that passes the filters, as `airings --csv` writes it."""
        return await self._jobs.run(_airings, query, folder / "airings.csv")

    async def reruns(self, query: Query, folder: Path) -> Download:
        """Every rerun that passes the filters."""
        return await self._jobs.run(_reruns, query, folder / "reruns.csv")

    async def blind_spells(self, query: Query, folder: Path) -> Download:
        """Every blind spell that passes the filters."""
        return await self._jobs.run(_spells, query, folder / "blind-spells.csv")

    async def bookings(self, query: Query, folder: Path) -> Download:
        """Every published verdict that passes the filters."""
        return await self._jobs.run(_bookings, query, folder / "bookings.csv")

    async def check(self, query: Query, upload: web.Request, folder: Path) -> CheckedSchedule:
        """Check the schedule in the body, as `reconcile` does. Nothing is stored."""
        path = await receive(upload, folder, query.name, MAX_FILE_BYTES)
        return await self._jobs.run(_check, path, query.problems)

    async def check_to_csv(self, query: Query, upload: web.Request, folder: Path) -> Download:
        """Check the schedule in the body, as `reconcile --csv` does. Nothing is stored."""
        path = await receive(upload, folder, query.name, MAX_FILE_BYTES)
        return await self._jobs.run(_check_to_csv, path, query.problems)


def _video(store: Store, settings: Settings, id: str, folder: Path) -> Download | None:
    from rerunwatch.daemon.evidence.files import save_mp4  # the daemon itself need not load it

    case, path = find_case(store, id), folder / "clip.mp4"
    return Download(path, f"{case.name}.mp4") if save_mp4(settings, case, path) else None


def _evidence(store: Store, settings: Settings, id: str, folder: Path) -> Download:
    from rerunwatch.daemon.evidence.files import pdf

    case, path = find_case(store, id), folder / "sheet.pdf"
    path.write_bytes(pdf(store, settings, case))
    return Download(path, f"{case.name}.pdf")


def _airings(store: Store, settings: Settings, query: Query, path: Path) -> Download:
    days = Days.starting(settings.day_start)
    selection = Selection(
        store,
        *query.period(days),
        feeds=[query.feed] if query.feed else [],
        references=[query.reference] if query.reference else [],
        tags=[query.tag] if query.tag else [],
        rejected=query.verdict == "rejected",
    )
    rows = (airing for airing in selection.airings() if is_wanted(query, airing))
    return _write(path, rows, airing_csv(selection, days, tag_keys(store)))


def _reruns(store: Store, settings: Settings, query: Query, path: Path) -> Download:
    rows = find_reruns(store, query.feed, *query.period(Days.starting(settings.day_start)))
    return _write(path, rows, _fields(RerunRecord))


def _spells(store: Store, settings: Settings, query: Query, path: Path) -> Download:
    period = query.period(Days.starting(settings.day_start))
    return _write(path, find_blind_spells(store, query.feed, *period), _fields(BlindSpell))


def _bookings(store: Store, settings: Settings, query: Query, path: Path) -> Download:
    found = BOOKINGS.filed(store, *query.period(Days.starting(settings.day_start)), feed=query.feed)
    rows = (row for _, row in found if not query.problems or row.verdict != "aired")
    return _write(path, rows, _fields(BookingRecord, but="columns"))


def _check(store: Store, settings: Settings, path: Path, problems: bool) -> CheckedSchedule:
    report = check_schedule(store, path.read_bytes(), path.name, settings)
    shown = [each for each in report.findings if each.is_problem or not problems]
    return CheckedSchedule(
        shown[:_MAX_FINDINGS],
        len(shown),
        summary(report.findings),
        report.problems[:_MAX_PROBLEMS],
        report.unknown_feeds[:_MAX_PROBLEMS],
        fmean(report.shares.values() or [0]),
    )


def _check_to_csv(store: Store, settings: Settings, path: Path, problems: bool) -> Download:
    report = check_schedule(store, path.read_bytes(), path.name, settings)
    shown = (each for each in report.findings if each.is_problem or not problems)
    return _write(path.with_name("verdicts.csv"), shown, finding_csv(report.headings))


def _fields(kind: type[Struct], but: str = "") -> Columns[Any]:
    return {name: attrgetter(name) for name in kind.__struct_fields__ if name != but}


def _write(path: Path, rows: Iterable[Any], columns: Columns[Any]) -> Download:
    with path.open("wb") as file:
        file.writelines(csv_lines(rows, columns, decimal_comma=False))
    return Download(path, path.name)
