"""What each column of a schedule holds, going by its heading."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass
from itertools import pairwise

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.schedules.weekdays import DAY_NAMES
from rerunwatch.daemon.sheets.tables import Sheet, heading_key
from rerunwatch.daemon.times.spellings import ORDERS, date_readings, tidy

# A log that says when a spot aired often repeats the order's dates and hours beside that.
_AIRED_DATES = "airdate dateaired aireddate actualdate txdate transmissiondate playdate rundate"
_AIRED_TIMES = "timeaired airedtime actualtime actualairtime aired airedat playtime timeplayed"
_FIRST_DATES = "startdate flightstart flightstartdate begindate fromdate datefrom firstdate"
_FIRST_TIMES = "start starttime windowstart from fromtime timefrom begintime earliest"
# Each role's headings, the best first, without their spaces and punctuation.
_HEADINGS = {
    "feed": "feed feedname channel channelname station stationname callletters callsign calls "
    "stationcallletters stationcallsign stn sta ch network net service outlet broadcaster "
    "stationid",
    "spot": "reference referenceid spotcode adid isci iscicode isciadid adidisci adidcode "
    "isciadidcode clocknumber clockno clock keynumber keyno copycode copyid copynumber copyno "
    "creativeid creativecode commercialid commercialcode filmcode materialid code housenumber "
    "houseno houseid cart cartnumber cartno spotid spot creative copy material commercial "
    "spottitle spotname copytitle creativetitle creativename commercialtitle title "
    "spotnumber",
    "broadcast date": "broadcastdate broadcastday bcastdate logdate",
    "calendar date": "calendardate",
    "date": f"date {_AIRED_DATES} scheddate scheduledate scheduleddate spotdate bookeddate "
    f"{_FIRST_DATES} dates airdates rundates flight flightdates daterange",
    "week": "weekof week weekstart weekstarting weekcommencing weekbeginning wc broadcastweek",
    "end date": "enddate flightend flightenddate stopdate todate dateto lastdate thrudate",
    "start": f"{_AIRED_TIMES} airtime txtime transmissiontime {_FIRST_TIMES} time datetime "
    "airdatetime bookedtime schedtime scheduledtime scheduletime spottime broadcasttime breaktime "
    "scheduled booked window timewindow slot timeslot times timeperiod timerange timeband "
    "startendtime orderedtime timeordered hours daytime daystimes daystime rotation daypart",
    "end": "end endtime windowend until to totime timeto stoptime latest",
    "days": "days daysofweek daysoftheweek airdays weekdays day dayofweek weekday dow mtwtfss",
    "weeks": "weeks wks noofweeks numberofweeks",
    "count": "count quantity qty spots totalspots totspots spotcount noofspots numberofspots "
    "ofspots nospots numspots spotsordered orderedspots units totalunits insertions",
    "per week": "spotsperweek spotsweek spotswk spotsperwk sptswk spw perweek perwk weeklyspots "
    "unitsperweek unitswk npw",
    "per day": "spotsperday spotsday perday dailyspots unitsperday",
    "length": "length len spotlength spotlen duration dur spotduration seconds secs sec lengthsec "
    "lengthsecs lengthseconds lengths durationsec durationsecs durationseconds durations",
    "rate": "rate spotrate unitrate ratespot rateperspot costperspot spotcost unitcost unitprice "
    "spotprice grossrate netrate price",
    "total": "totalcost linetotal totalamount totalvalue totalprice grosstotal nettotal",
    "cost": "cost amount value gross grosscost grossamount netcost netamount",
    "booking": "booking bookingid bookingnumber bookingno bookingref order orderid ordernumber "
    "orderno id",
    "zone": "timezone zone tz",
}
_KNOWN = {name for names in _HEADINGS.values() for name in names.split()}
ROLES = tuple(role for role in _HEADINGS if role != "zone")
DATE_ROLES = ("broadcast date", "calendar date", "date", "week")  # a schedule has one of them
# A finding has these in its own words. Every other column is carried through as it was typed.
_RESTATED = ("feed", "spot", *DATE_ROLES, "end date", "start", "end", "booking")
_REMARK = re.compile(r"\(.*?\)|\[.*?\]")
# A remark with one of these changes what the cells mean: a time zone, or another unit.
_MEANINGFUL = re.compile(r"\b([a-z]{1,3}t|utc|eastern|central|pacific|min\w*|frames?|ms|000s?)\b")
_CODE = re.compile(r"(copy|spot)?(isci|adid)(isci|adid|code|copy|id|number|no|or){0,4}")
_DAY_AND_MONTH = re.compile(r"\d\d?/\d\d?|\d\d?[- ][A-Z][a-z]{2}|[A-Z][a-z]{2} \d\d?")
_SAMPLED_ROWS = 20


@dataclass(frozen=True)
class Layout:
    places: dict[str, int]  # by role
    weekdays: dict[int, int]  # where each day of the week has a column; Monday is 0
    carried: dict[str, int]  # by heading
    as_ordered: dict[str, int]  # the places for a row with no time aired, as its spot did not run
    grid: dict[int, str]  # where each day or week has a column of counts: its date
    is_weekly: bool  # whether those, or the date column, stand for weeks


def _key(heading: str) -> str:
    key = heading_key(heading)
    if key == "spot" and "#" in heading:  # which mostly counts the rows of an order's line
        return "spotnumber"
    if key not in _KNOWN and _CODE.fullmatch(key):
        return "isciadid"
    if key in _KNOWN or _MEANINGFUL.search(" ".join(_REMARK.findall(heading.lower()))):
        return key
    return heading_key(_REMARK.sub("", heading[:200]))


def is_feed_heading(text: str) -> bool:
    return heading_key(text) in _HEADINGS["feed"].split()


def checked_roles(columns: Mapping[str, str]) -> dict[str, str]:
    """The user's heading for each role, with the roles spelled as here."""
    roles = {heading_key(role): role for role in ROLES} | {"reference": "spot", "time": "start"}
    for typed in columns:
        if heading_key(typed) not in roles:
            raise UserError(f"a column cannot hold {typed!r}: choose from {', '.join(ROLES)}")
    return {roles[heading_key(typed)]: heading for typed, heading in columns.items()}


def count_known(cells: list[str], mapped: Mapping[str, str]) -> int:
    own = set(map(heading_key, mapped.values()))
    return len(
        {cell for cell in cells if cell and (_key(cell) in _KNOWN or heading_key(cell) in own)}
    )


def _places(table: Sheet, mapped: Mapping[str, str], without: Container[str]) -> dict[str, int]:
    """`mapped` has the user's heading for a role. An empty one leaves the role without a column."""
    typed = [heading_key(heading) for heading in table.headings]
    places = {}
    for role, heading in mapped.items():
        if heading and heading_key(heading) not in typed:
            raise UserError(f"has no column headed {heading!r}")
        if heading:
            places[role] = typed.index(heading_key(heading))
    keys = ["" if n in places.values() else _key_by_cells(table, n) for n in range(len(typed))]
    keys = ["" if key in without else key for key in keys]
    for role, names in _HEADINGS.items():
        is_dated = role in DATE_ROLES and not places.keys().isdisjoint(DATE_ROLES)
        found = next((name for name in names.split() if name in keys), None)
        if found and role not in mapped and not is_dated:
            if keys.count(found) > 1:
                raise UserError(f"has two columns called {found!r}")
            places[role] = keys.index(found)
    unused = {key for n, key in enumerate(keys) if n not in places.values()}
    for first, last, starts in (("date", "end date", _FIRST_DATES), ("start", "end", _FIRST_TIMES)):
        # An end belongs to the start beside it, and not to a better column that was chosen instead.
        is_start = first in places and keys[places[first]] in starts.split()
        if last not in mapped and not is_start and not unused.isdisjoint(starts.split()):
            places.pop(last, None)
    return places


def layout_of(table: Sheet, mapped: Mapping[str, str]) -> Layout:
    places = _places(table, mapped, without=())
    _check(places, table.headings)
    ordered = _places(table, mapped, without=f"{_AIRED_DATES} {_AIRED_TIMES} airtime".split())
    restated = {place for role, place in places.items() if role in _RESTATED}
    carried: dict[str, int] = {}
    for place, heading in enumerate(table.headings):
        if heading and place not in restated:
            carried[f"{heading} ({place + 1})" if heading in carried else heading] = place
    weekdays = _weekday_columns([*map(heading_key, table.headings)])
    grid, step_days = _grid(table.headings)
    is_yearless = sum(bool(_DAY_AND_MONTH.fullmatch(each)) for each in table.headings) > 1
    if is_yearless and places.keys().isdisjoint(DATE_ROLES):
        raise UserError("has a column for each week or day, but no year: head them as 2027-01-02")
    is_weekly = step_days == 7 if grid else "week" in places
    return Layout(places, weekdays, carried, places | ordered, grid, is_weekly)


def _grid(headings: list[str]) -> tuple[dict[int, str], int]:
    """The headings that are dates, if they go up by days or by weeks; and by which."""
    texts = {n: text for n, heading in enumerate(headings) if date_readings(text := tidy(heading))}
    steps = set()
    for order in ORDERS:
        dates = [day for text in texts.values() if (day := date_readings(text).get(order))]
        gaps = {(later - day).days for day, later in pairwise(dates)}
        if len(dates) == len(texts) and min(gaps, default=0) > 0:
            steps.add(1 if 1 in gaps else 0 if any(gap % 7 for gap in gaps) else 7)
    if len(steps := steps - {0}) > 1:
        raise UserError("its columns may be days or weeks: write their dates as 2027-01-02")
    return (texts, steps.pop()) if steps else ({}, 0)


def _key_by_cells(table: Sheet, place: int) -> str:
    """Some headings stand over dates in one export, and over times or other things in another."""
    key = _key(table.headings[place])
    if key not in ("start", "from", "end", "to", "until", "day", "week", "net"):
        return key
    cells = [tidy(row[place]) for _, row in table.rows[:_SAMPLED_ROWS] if place < len(row)]
    filled = [cell for cell in cells if cell]
    has_dates = 2 * sum(bool(date_readings(cell)) for cell in filled) > len(filled)
    if key == "net":
        return key if any(re.search("[a-z]{2}", cell) for cell in filled) else "netcost"
    if not has_dates:
        return "" if key == "week" else key
    return {"day": "dates", "week": key, "start": "startdate", "from": "startdate"}.get(
        key, "enddate"
    )


def _check(places: Mapping[str, int], headings: list[str]) -> None:
    lacking = []
    if "spot" not in places:
        lacking.append("the spot, such as Ad-ID or Spot code (or give --column spot=HEADING)")
    if places.keys().isdisjoint(("start", *DATE_ROLES)):
        lacking.append("the time, such as Air Time or Start (or give --column start=HEADING)")
    if lacking:
        seen = ", ".join(filter(None, headings))[:300]
        raise UserError(f"has no column for {'; nor for '.join(lacking)}. Its headings: {seen}")
    if "zone" in places:
        raise UserError("has a column of time zones: remove it, and use --timezone")


def _weekday_columns(keys: list[str]) -> dict[int, int]:
    """Five or seven columns in a row, headed as M T W T F S S or Sun Mon Tue."""
    for order in (range(7), (6, *range(6)), range(5)):
        for first in range(len(keys) - len(order) + 1):
            pairs = list(zip(order, keys[first:], strict=False))
            if all(
                (key and DAY_NAMES[day].startswith(key)) or (day, key) == (3, "r")
                for day, key in pairs
            ):
                return {day: first + n for n, day in enumerate(order)}
    return {}
