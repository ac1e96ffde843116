"""Checks a schedule's file against the log. The command, the page and `watch` all start here."""

from dataclasses import dataclass
from datetime import datetime

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.reports.findings import Finding, unreadable
from rerunwatch.daemon.reports.reconcile import Reconciliation, Terms
from rerunwatch.daemon.schedules.bookings import Schedule, ScheduleOptions, read_schedule
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.times.moments import Days, parse_length


@dataclass(frozen=True)
class ScheduleReport:
    findings: list[Finding]  # the bookings, the unreadable rows, and the airings that nobody booked
    headings: list[str]  # of the user's columns that the findings carry
    problems: list[str]  # why rows are unreadable
    unknown_feeds: list[str]
    start: datetime
    end: datetime
    shares: dict[str, float]  # how much of that period each feed was watched


def schedule_in(data: bytes, name: str, settings: Settings) -> Schedule:
    options = ScheduleOptions(
        settings.schedule_dates,
        settings.schedule_feed,
        settings.schedule_sheet,
        settings.schedule_columns,
        settings.dayparts,
    )
    return read_schedule(data, name, Days.starting(settings.day_start), options)


def terms_of(settings: Settings) -> Terms:
    margins = parse_length(settings.schedule_tolerance), parse_length(settings.schedule_reach)
    return Terms(Days.starting(settings.day_start), *margins, settings.aliases)


def check_schedule(store: Store, data: bytes, name: str, settings: Settings) -> ScheduleReport:
    """`data` is a workbook or a text file, and `name` stands for it in messages."""
    terms, schedule = terms_of(settings), schedule_in(data, name, settings)
    job = Reconciliation(store, schedule.bookings, terms)
    findings = job.findings()
    findings[len(schedule.bookings) : len(schedule.bookings)] = map(unreadable, schedule.unreadable)
    problems = [f"{name}, {problem}" for problem in schedule.problems()]
    return ScheduleReport(
        findings, schedule.headings, problems, job.unknown_feeds, job.start, job.end, job.shares()
    )
