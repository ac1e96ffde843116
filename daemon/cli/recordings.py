"""The commands that work on a file."""

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rerunwatch.core.errors import MediaError
from rerunwatch.daemon.cli.history import RERUN_COLUMNS
from rerunwatch.daemon.cli.options import PATH, importing, json_option, opened_store, store_options
from rerunwatch.daemon.cli.output import complain, position, print_rows, progress_bar
from rerunwatch.daemon.cli.reports import AIRING_COLUMNS
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.text import clean_name, public_url
from rerunwatch.daemon.times.moments import parse_time

if TYPE_CHECKING:
    from rerunwatch.daemon.records import AiringRecord, RerunRecord


@contextlib.contextmanager
def _reading(file: str, json: bool) -> Iterator[Callable[[float, float | None], None]]:
    try:
        with progress_bar(Path(public_url(file)).name, json=json) as progress:
            yield progress
    except MediaError as error:
        raise UserError(f"{public_url(file)}: {error}") from None


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--reruns", is_flag=True, help="Find what repeats among the files, with no library.")
@click.option("--start", metavar="TIME", help="When the first picture aired.")
@click.option("--feed", metavar="NAME", help="The feed that was recorded, if not the file's name.")
@click.option(
    "--store", "keep", is_flag=True, help="Log its airings, and count its time as watched."
)
@click.option("--service", metavar="NUMBER|NAME", help="Which service of a multiplex to read.")
@click.option(
    "--skim/--no-skim", default=None, help="Decode less while nothing known is on air (default)."
)
@json_option
@store_options
def scan(
    files: Sequence[str],
    reruns: bool,
    start: str | None,
    feed: str | None,
    keep: bool,
    service: str | None,
    json: bool,
    **flags: Any,
) -> None:
    """Find references, or reruns, in a recording.

    Give one FILE to look for the references in the library, or several with --reruns. Nothing is
    logged unless you give --store.
    """
    if reruns:
        if start or feed or keep or service:
            raise UserError("--reruns cannot be given with --start, --feed, --store or --service")
        _scan_reruns(files, json, flags)
        return
    if len(files) > 1:
        raise UserError("scan takes one file, unless --reruns is given")
    (file,) = files
    with importing():
        from rerunwatch.daemon.config.feed_list import default_name
        from rerunwatch.daemon.config.settings import load_settings
        from rerunwatch.daemon.library.catalogue import load_catalogue
        from rerunwatch.daemon.scanning.recordings import Scan
        from rerunwatch.daemon.store.references import References

    if keep and not (feed and start):
        raise UserError(
            "--store needs --feed and --start, to know whose recording this is and when"
        )
    name = clean_name(default_name(file) if feed is None else feed, "the feed's name")
    with opened_store(flags) as store:
        recording = Scan(file, name, parse_time(start) if start else None, service)
        catalogue = load_catalogue(References(store))
        if keep and not len(catalogue.library):
            raise UserError("the library is empty, so this recording cannot count as watched")

        def found() -> Iterator["AiringRecord"]:
            with _reading(file, json) as progress:
                yield from recording.airings(catalogue, progress, load_settings(**flags).skim)

        hint = "" if len(catalogue.library) else " The library is empty: see `rerunwatch add`."
        print_rows(found(), AIRING_COLUMNS, json=json, empty=f"No airings.{hint}")
        if hint and json:
            print(hint.strip(), file=sys.stderr)
        if keep:
            added, corrected = recording.store(store, catalogue)
            summary = f"Of {len(recording.found)} airings, {added} were new to the log."
            note = f" Entries completed or corrected: {corrected}." if corrected else ""
            print(summary + note, file=sys.stderr)


def _scan_reruns(files: Sequence[str], json: bool, flags: dict[str, Any]) -> None:
    with importing():
        from rerunwatch.daemon.config.feed_list import default_name
        from rerunwatch.daemon.config.settings import load_settings
        from rerunwatch.daemon.scanning.recordings import RerunScan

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
