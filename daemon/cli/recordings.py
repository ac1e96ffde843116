"""The commands that work on a file."""

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from rerunwatch.core.errors import MediaError
from rerunwatch.daemon.cli.breaks import BREAK_COLUMNS, edl
from rerunwatch.daemon.cli.history import RERUN_COLUMNS
from rerunwatch.daemon.cli.options import (
    PATH,
    cluster_option,
    importing,
    json_option,
    opened_settings,
    opened_store,
    store_options,
)
from rerunwatch.daemon.cli.output import complain, position, print_rows, progress_bar
from rerunwatch.daemon.cli.reports import AIRING_COLUMNS
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.text import clean_name, public_url
from rerunwatch.daemon.times.moments import parse_time

if TYPE_CHECKING:
    from rerunwatch.daemon.records import RerunRecord

Record = TypeVar("Record")


@contextlib.contextmanager
def _reading(file: str, json: bool) -> Iterator[Callable[[float, float | None], None]]:
    try:
        with progress_bar(Path(public_url(file)).name, json=json) as progress:
            yield progress
    except MediaError as error:
        raise UserError(f"{public_url(file)}: {error}") from None


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--reruns", is_flag=True, help="Find what repeats among the files, with no library.")
@click.option("--breaks", is_flag=True, help="List the advert breaks in place of the airings.")
@click.option(
    "--edl", "edl_file", type=PATH, metavar="FILE", help="Write the breaks as Comskip does."
)
@click.option("--start", metavar="TIME", help="When the first picture aired, if no name says so.")
@click.option("--pattern", metavar="TEXT", help="How names give a start, such as %d-%m-%Y_%H%M%S.")
@click.option("--timezone", metavar="ZONE", help="The time zone of names and of --start.")
@click.option("--feed", metavar="NAME", help="The feed that was recorded, if not the file's name.")
@click.option(
    "--store", "keep", is_flag=True, help="Log its airings, and count its time as watched."
)
@click.option("--again", is_flag=True, help="Also read the files that were stored before.")
@click.option(
    "--history/--no-history", default=None, help="With --store, keep history too (default)."
)
@click.option("--service", metavar="NUMBER|NAME", help="Which service of a multiplex to read.")
@click.option(
    "--skim/--no-skim", default=None, help="Decode less while nothing known is on air (default)."
)
@click.option("--jobs", type=click.IntRange(1, 256), metavar="N", help="How many cores to use.")
@cluster_option
@json_option
@store_options
def scan(
    paths: Sequence[str],
    reruns: bool,
    breaks: bool,
    edl_file: Path | None,
    start: str | None,
    pattern: str | None,
    feed: str | None,
    keep: bool,
    again: bool,
    service: str | None,
    jobs: int | None,
    scheduler: str | None,
    json: bool,
    **flags: Any,
) -> None:
    """Find references, or reruns, in recordings.

    Each PATH is a file or a folder. Files that follow on are read as one feed, and dated by their
    names. Nothing is logged unless you give --store.
    """
    if reruns and (breaks or edl_file or scheduler):
        raise UserError("--reruns cannot be given with --breaks, --edl or --cluster")
    if jobs and scheduler:
        raise UserError("choose either --jobs or --cluster")
    if reruns:
        if start or pattern or feed or keep or service:
            raise UserError(
                "--reruns cannot be given with --start, --pattern, --feed, --store or --service"
            )
        _scan_reruns(paths, json, flags)
        return
    if keep and feed is None:
        raise UserError("--store needs --feed, and a start in each name or from --start")
    if start and pattern:
        raise UserError("choose either --start or --pattern")
    with importing():
        from rerunwatch.daemon.cluster.client import open_cluster
        from rerunwatch.daemon.history.repeats import update_items
        from rerunwatch.daemon.library.catalogue import load_catalogue
        from rerunwatch.daemon.library.indexing import usable_cores
        from rerunwatch.daemon.records import AiringRecord, BreakRecord
        from rerunwatch.daemon.scanning.files import find_recordings
        from rerunwatch.daemon.scanning.recordings import Scan
        from rerunwatch.daemon.store.references import References

    problems: list[str] = []

    def problem(text: str) -> None:
        problems.append(text)
        complain(text)

    with opened_settings(flags) as (store, settings), open_cluster(scheduler) as cluster:
        first = parse_time(start) if start else None
        recordings = find_recordings(
            paths, feed, first, pattern, needs_dates=keep, note=complain, problem=problem
        )
        if not recordings:
            sys.exit(1)
        if edl_file and sum(len(recording.files) for recording in recordings) > 1:
            raise UserError("--edl describes one file: scan each file on its own")
        if edl_file and edl_file.suffix.lower() != ".edl":  # or a slip would replace a recording
            raise UserError(f"{edl_file}: the name after --edl must end in .edl")
        catalogue = load_catalogue(References(store))
        if keep and not (len(catalogue.library) or settings.history):
            raise UserError("the library is empty, so this recording cannot count as watched")
        scanning = Scan(
            store,
            settings,
            catalogue,
            service=service,
            feed=recordings[0].feed if keep else None,
            again=again or bool(start or edl_file),
            cores=jobs or usable_cores(),
            cluster=cluster,
        )
        files = [file for recording in recordings for file in recording.files]
        if len(files) > 1 and not sys.stderr.isatty():
            scanning.on_stored = lambda file: print(f"Stored {file.name}", file=sys.stderr)

        cuts: list[BreakRecord] = []

        def found(kind: type[Record]) -> Iterator[Record]:
            label = Path(files[0].name).name if len(files) == 1 else f"{len(files)} files"
            with progress_bar(label, json=json) as scanning.on_progress:
                for record in scanning.records(recordings, problem):
                    if edl_file and isinstance(record, BreakRecord):
                        cuts.append(record)
                    if isinstance(record, kind):
                        yield record
            if problems and not scanning.found:
                sys.exit(1)

        hint = "" if len(catalogue.library) else " The library is empty: see `rerunwatch add`."
        if breaks:
            print_rows(found(BreakRecord), BREAK_COLUMNS, json=json, empty=f"No breaks.{hint}")
        else:
            print_rows(found(AiringRecord), AIRING_COLUMNS, json=json, empty=f"No airings.{hint}")
        if edl_file and not problems:
            edl_file.write_text(edl(cuts))
        if hint and json:
            print(hint.strip(), file=sys.stderr)
        if storer := scanning.storer:
            update_items(store)
            summary = [f"Of {scanning.found} airings, {storer.added} were new to the log."]
            if storer.corrected:
                summary.append(f"Entries completed or corrected: {storer.corrected}.")
            if scanning.skipped:
                summary.append(f"Files skipped, as they were stored before: {scanning.skipped}.")
            print(*summary, file=sys.stderr)
    if problems:
        sys.exit(1)


def _scan_reruns(files: Sequence[str], json: bool, flags: dict[str, Any]) -> None:
    with importing():
        from rerunwatch.daemon.config.feed_list import default_name
        from rerunwatch.daemon.config.settings import load_settings
        from rerunwatch.daemon.scanning.reruns import RerunScan

    feeds = [clean_name(default_name(file), "the feed's name") for file in files]
    for feed, count in Counter(feeds).items():
        if count > 1:
            raise UserError(f"{count} files have the stem {feed!r}, which names a feed: rename one")
    recordings, failed = RerunScan(load_settings(**flags).min_rerun_s), []

    def found() -> Iterator["RerunRecord"]:
        for file, feed in zip(files, feeds, strict=True):
            try:
                with _reading(file, json) as progress:
                    yield from recordings.reruns(file, feed, progress)
            except UserError as error:
                complain(error)
                failed.append(file)

    print_rows(found(), RERUN_COLUMNS, json=json, empty="No reruns.")
    if failed:
        sys.exit(1)


@click.command()
@click.argument("clip")
@click.option(
    "--method",
    type=click.Choice(["combined", "motion", "lsi"]),
    default="combined",
    help="How to compare the clip with the references.",
)
@click.option(
    "--limit", type=click.IntRange(1), default=10, metavar="N", help="How many results to list."
)
@click.option(
    "--sheet", type=PATH, metavar="FILE", help="Save pictures of the clip and the results."
)
@json_option
@store_options
def search(
    clip: str, method: str, limit: int, sheet: Path | None, json: bool, **flags: Any
) -> None:
    """Rank the references by their likeness to a clip."""
    with importing():
        from rerunwatch.core.search.ranking import search as rank
        from rerunwatch.daemon.library.catalogue import load_catalogue
        from rerunwatch.daemon.store.references import References

    with opened_store(flags) as store:  # a large library is fetched as it is needed
        library = load_catalogue(References(store), exact=True).library
        if not len(library):
            raise UserError("the library is empty: add videos with `rerunwatch add PATH`")
        with _reading(clip, json):
            ranking = rank(clip, library, method=method, limit=limit)
        print_rows(
            [
                {
                    "rank": place,
                    "reference": result.reference,
                    "start_s": round(result.start_s, 3),
                    "end_s": round(result.end_s, 3),
                    "distance": round(result.distance, 4),
                }
                for place, result in enumerate(ranking.results, 1)
            ],
            {
                ">Rank": lambda r: r["rank"],
                "Reference": lambda r: r["reference"],
                ">From (s)": lambda r: f"{r['start_s']:.2f}",
                ">To (s)": lambda r: f"{r['end_s']:.2f}",
                ">Distance": lambda r: f"{r['distance']:.4f}",
            },
            json=json,
            empty="Nothing to rank.",
        )
        if ranking.note:
            print(ranking.note, file=sys.stderr)
        if sheet:
            from rerunwatch.core.search.contact_sheet import save_contact_sheet

            try:
                save_contact_sheet(ranking, sheet)
            except ValueError as error:  # a suffix that names no image format
                raise UserError(f"{sheet}: {error}") from None


@click.command()
@click.argument("file")
@json_option
def shots(file: str, json: bool) -> None:
    """List a video's shots."""
    with importing():
        from rerunwatch.core.recordings import find_shots

    def found() -> Iterator[dict[str, Any]]:
        with _reading(file, json) as progress:
            for shot in find_shots(file, progress):
                yield {
                    "start_s": round(float(shot.start_s), 3),
                    "end_s": round(float(shot.end_s), 3),
                    "entropy": round(float(shot.entropy), 3),
                    "transition": shot.transition,
                }

    print_rows(
        found(),
        {
            ">Start": lambda s: position(s["start_s"]),
            ">End": lambda s: position(s["end_s"]),
            ">Entropy": lambda s: f"{s['entropy']:.2f}",
            "Transition": lambda s: s["transition"] or "",
        },
        json=json,
        empty="No shots.",
    )
