"""The command that corrects the log."""

import getpass
from typing import Any

import click

from rerunwatch.daemon.cli.options import calendar_options, json_option, opened_log, store_options
from rerunwatch.daemon.cli.output import print_rows
from rerunwatch.daemon.cli.reports import WITH_IDS
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.times.moments import parse_time


@click.command()
@click.argument("id", required=False)
@click.option("--confirm", is_flag=True, help="It aired as it is logged.")
@click.option("--reject", is_flag=True, help="It did not air. Reports will leave it out.")
@click.option("--reference", metavar="ID", help="This is the reference that aired.")
@click.option("--note", metavar="TEXT", help="Keep this note with the airing.")
@click.option("--by", metavar="NAME", help="Who decides, if not the user who is logged in.")
@click.option("--add", is_flag=True, help="Log an airing by hand, with the options below.")
@click.option("--feed", metavar="NAME", help="The feed that it aired on.")
@click.option("--start", metavar="TIME", help="When it started.")
@click.option("--end", metavar="TIME", help="When it ended, if it was cut short.")
@json_option
@calendar_options
@store_options
def review(
    id: str | None,
    confirm: bool,
    reject: bool,
    reference: str | None,
    note: str | None,
    by: str | None,
    add: bool,
    feed: str | None,
    start: str | None,
    end: str | None,
    json: bool,
    **flags: Any,
) -> None:
    """Correct an airing, or add one by hand.

    `rerunwatch airings --ids` shows each airing's ID. What the machine found is kept.
    """
    from rerunwatch.daemon.journal import corrections

    if confirm and reject:
        raise UserError("choose either --confirm or --reject")
    with opened_log(flags) as (store, days):
        by = user_name() if by is None else by
        if id and not (add or feed or start or end):
            decision: Any = "confirmed" if confirm else "rejected" if reject else None
            airing = corrections.review(store, id, by, decision, reference, note)
        elif add and feed and start and reference and not (id or confirm or reject):
            times = parse_time(start, days), parse_time(end, days) if end else None
            airing = corrections.add_airing(store, feed, reference, *times, by, note or "")
        else:
            raise UserError("give an airing's id, or --add with --feed, --start and --reference")
    print_rows([airing], WITH_IDS, json=json, empty="")


def user_name() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # a container's user may have no name
        raise UserError("say who decides, with --by NAME") from None
