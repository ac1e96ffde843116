"""Reading orders and traffic logs."""

import io
import zipfile
from datetime import date, datetime, time, timedelta

import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.schedules.amounts import read_lengths, read_money
from rerunwatch.daemon.schedules.bookings import ScheduleOptions, read_schedule
from rerunwatch.daemon.schedules.weekdays import read_weekdays
from rerunwatch.daemon.times.moments import Days, use_zone, utc
from tests.daemon.logs import at

pytestmark = pytest.mark.usefixtures("in_utc")
CLEAN = (
    "feed,spot,start,end\none,cola,2024-03-13 18:00,\none,bank,2024-03-02 23:00,2024-03-03 01:00\n"
)


def schedule(text, day_start="00:00", **options):
    data = text.encode() if isinstance(text, str) else text
    return read_schedule(data, "log", Days.starting(day_start), ScheduleOptions(**options))


def read(text, day_start="00:00", **options):
    found = schedule(text, day_start, **options)
    assert not found.unreadable
    return [(b.feed, b.spot, b.start, b.end) for b in found.bookings]


def windows(headings, row, **options):
    """Each booking's, in March 2024, whose 4th is a Monday."""
    found = schedule(f"station|ad-id|{headings}\none|cola|{row}", **options)
    return [
        ", ".join(f"{start:%d %H:%M}-{end:%d %H:%M}" for start, end in booking.windows)
        for booking in found.bookings
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("\n", "\n,,,\n\n"),
        "\ufeffsep=,\r\nMarch, as booked,,\r\n\r\n" + CLEAN.replace("\n", "\r\n") + "Total,2,,",
        "Channel;Spot Code;Date;Time\none;cola;13.03.2024;18h00\none;bank;02.03.2024;23:00-01:00",
        "Date,Station,ISCI,From,To\n3/13/24,one,cola,6:00 PM\n3/2/24,one,bank,11 pm,1 am",
        "feed,spot,date,time\none,cola,13-Mar-24,1800\none,bank,Sat 2 March 2024,23:00 - 25:00",
        'feed,spot,date,start,end\none,cola,"Mar 13, 2024",18:00:00:00\none,bank,20240302,2300,100',
        "feed,spot,time,end\none,cola,45364.75,\none,bank,2024-03-02T18:00-05:00,2024-03-03T01:00Z",
        "feed,spot,date\none,cola,13/03/2024 18:00\none,bank,02/03/2024 23:00 to 01:00",
    ],
)
def test_a_schedule_reads_the_same_however_it_was_saved(text):
    assert read(text) == [
        ("one", "cola", utc(at("13 18:00")), None),
        ("one", "bank", utc(at("02 23:00")), utc(at("03 01:00"))),
    ]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("one,cola,02/03/2024 18:00", r"line 2: .*2024-03-02 \(--dates dmy\) or 2024-02-03"),
        ("one,cola,13/03/2024 18:00\none,cola,03/13/2024 18:00", "line 3: .*order"),
        ("one,cola,2024-02-30 18:00", "line 2: .*2024-02-30"),
        ("one,cola,2024-03-02", "has no time"),
        ("one,cola,18:00", "has no date"),
        ("one,,2024-03-02 18:00", "has no spot"),
        ("one,cola,2024-03-02 06:00-09:00", "window or have an offset"),
        ("one,cola,2024-03-02 06:00 - 9:00pm", "am or pm"),
        ("one,cola,2024-03-02 18:00 - 2024-03-01 19:00", "ends before"),
        ("one,cola,Mar 2, 2024 18:00", "more cells"),
        ("", "no bookings"),
    ],
)
def test_what_is_unclear_gets_a_message(rows, cause):
    with pytest.raises(UserError, match=cause):
        read("feed,spot,time\n" + rows)


def test_a_range_of_dates_is_never_taken_for_what_it_may_not_be():
    row = "feed,spot,start date,start,end date,end\none,cola,2024-03-02,{},2024-03-05,{}"
    assert read(row.format("00:00", "24:00"))[0][3] == utc(at("06 00:00"))
    for end in ("19:00", ""):
        with pytest.raises(UserError, match="on each day"):
            read(row.format("18:00", end))


def test_what_a_file_leaves_open_can_be_given():
    text = "spot,date,time,count\ncola,02/03/2024,01:00,2"
    assert read(text, dates="dmy", feed="one") == [("one", "cola", utc(at("02 01:00")), None)] * 2
    with pytest.raises(UserError, match="--feed"):
        read(text)
    with pytest.raises(UserError, match="broadcast date"):
        read(text, "06:00", dates="dmy", feed="one")
    for heading, day in (("broadcast date", "03"), ("calendar date", "02")):
        [booking, _] = read(text.replace("date", heading), "06:00", dates="dmy", feed="one")
        assert booking[2] == utc(at(f"{day} 01:00"))


@pytest.mark.parametrize(
    ("typed", "window"),
    [
        ("11-12p", "04 11:00-04 12:00"),
        ("6-9p", "04 18:00-04 21:00"),
        ("9-4p", "04 09:00-04 16:00"),
        ("11-1a", "04 23:00-05 01:00"),
        ("7p-12m", "04 19:00-05 00:00"),
        ("10a-12n", "04 10:00-04 12:00"),
        ("noon - 3", "04 12:00-04 15:00"),
        ("7p-Mid", "04 19:00-05 00:00"),
        ("530-6p", "04 17:30-04 18:00"),
        ("1135P-1237A", "04 23:35-05 00:37"),
        ("6a-6a", "04 06:00-05 06:00"),
        ("6:00 AM \N{EN DASH} 12:00 PM", "04 06:00-04 12:00"),
        ("11:35 PM-12:37 XM", "04 23:35-05 00:37"),
        ("12:00 XM", "05 00:00-05 00:00"),
        ("12-2x", "05 00:00-05 02:00"),
        ("2500-2630", "05 01:00-05 02:30"),
        ("11:00:41A", "04 11:00-04 11:00"),
        ("0.4584027", "04 11:00-04 11:00"),
        ("ROS", "04 00:00-05 00:00"),
        ("ROS 6a-12m", "04 06:00-05 00:00"),
        ("Morning Drive (6a-10a)", "04 06:00-04 10:00"),
        ("Midday 10a-3p", "04 10:00-04 15:00"),
        ("M-F 6a-10a", "04 06:00-04 10:00"),
        ("PRIME", "04 20:00-04 23:00"),
    ],
)
def test_the_trades_times(typed, window):
    assert windows("air date|time", f"2024-03-04|{typed}", dayparts={"Prime": "8-11p"}) == [window]


MORNINGS = "04 06:00-04 09:00, 05 06:00-05 09:00"
WEEKENDS = ["09 00:00-11 00:00", "16 00:00-18 00:00"]


@pytest.mark.parametrize(
    ("headings", "row", "expected"),
    [
        ("dates|time|spots", "2024-03-04 - 2024-03-05|6-9a|3", [MORNINGS] * 3),
        ("flight|days|time|spots", "3/4-3/10/24|MT-----|6-9a|1", [MORNINGS]),
        ("start|end|daypart|units", "3/1/24|3/8/24|Mo-Tu 6a-9a|1", [MORNINGS]),
        ("week of|days|start time|end time|spots", "3/4/24|M,Tu|6a|9a|1", [MORNINGS]),
        ("dates|time|spots/day", "3/4/24-3/5/24|6-9a|1", MORNINGS.split(", ")),
        ("start date|end date|days|time|spots/wk", "3/4/24|3/17/24|Sa-Su|ROS|1", WEEKENDS),
        ("start date|weeks|days|time|spots", "3/4/24|2|weekends|ROS|1/wk", WEEKENDS),
        ("w/c|time|M|T|W|T|F|S|S|total spots", "3/4/24|6-9a|1|1||||||2", MORNINGS.split(", ")),
        ("w/c|time|M|T|W|T|F|S|S|spots", "3/4/24|6-9a|X|X||||||2", [MORNINGS] * 2),
        ("dates|time|spots", "3/4/24-3/5/24|6p|2", ["04 18:00-04 18:00", "05 18:00-05 18:00"]),
        ("date|start|end date|end", "3/4/24|23:00|3/5/24|01:00", ["04 23:00-05 01:00"]),
        ("date|start|end|length", "3/4/24|18:00:40|18:01:10|:30", ["04 18:00-04 18:00"]),
        (
            "start date|end date|days|start time|end time|air date|air time",
            "3/4/24|3/10/24|M-F|6a|9a|3/5/24|7:12 AM",
            ["05 07:12-05 07:12"],
        ),
        ("days|time|3/4/24|3/11/24|3/18/24|spots", "Sa-Su|ROS|1|1||2", WEEKENDS),
        ("time|2024-03-04|2024-03-05", "6-9a|1|1", MORNINGS.split(", ")),
        ("week of|time|spots", "3/4/24|6a-9a M-Tu|1", [MORNINGS]),
        ("air date|air time|spots/wk", "04MAR24|6p|5", ["04 18:00-04 18:00"]),
        ("sched date|sched time|date aired|time aired", "3/4/24|6-9a||", ["04 06:00-04 09:00"]),
    ],
)
def test_an_orders_dates_days_and_counts(headings, row, expected):
    assert windows(headings, row, dates="mdy") == expected


@pytest.mark.parametrize(
    ("headings", "row", "cause"),
    [
        ("date|time", "2024-03-04|Prime", "--daypart 'prime="),
        ("date|time", "2024-03-04 00:00|", "has no time"),
        ("time|3/4|3/11", "6-9p|5|5", "no year"),
        ("date|time", "2024-03-04|6-10", "add am or pm"),
        ("date|time", "2024-03-04|6:00 PM ET", "--timezone"),
        ("date|time (ET)", "2024-03-04|6:00 PM", "--column start"),
        ("date|start|end", "2024-03-04|6a|6a", "one moment or 24 hours"),
        ("broadcast date|time", "2024-03-04|1:30 AM", "--day-start"),
        ("date|day|time", "2024-03-04|Tue|6p", "is a Monday"),
        ("date|days|time|spots", "2024-03-04|M-F|6-9p|5", "add an end date"),
        ("week|days|time|spots", "2024-03-04|T|6-9p|5", "two ways"),
        ("dates|time|spots/wk", "2024-03-06 - 2024-03-19|6-9p|5", "start on Monday"),
        ("dates|time|spots/wk|spots", "2024-03-04 - 2024-03-17|6-9p|5|5", "make 10 spots"),
        ("dates|time|spots", "2024-03-04 - 2034-03-17|6-9p|5", "more than 400 days"),
        ("date|time|spots", "2024-03-04|6-9p|999999", "more than 500,000"),
        ("date|time|length", "2024-03-04|6p|15/15", "cannot read the length"),
        ("date|time|note", '2024-03-04|6p|"a\none|cola|2024-03-04|7p|b\n', "not closed"),
    ],
)
def test_what_the_trade_leaves_open_is_not_guessed(headings, row, cause):
    with pytest.raises(UserError, match=cause):
        windows(headings, row)


def test_a_weekday_beside_a_date_settles_its_order():
    assert windows("day|date|time", "Mon|3/4/24|6p") == windows("date|time", "2024-03-04|6p")


def test_a_broadcast_day_runs_past_midnight_and_through_a_change_of_clocks():
    assert windows("date|time", "2024-03-04|ROS", day_start="5:00") == ["04 05:00-05 05:00"]
    late = windows("broadcast date|time", "2024-03-04|1-2a", day_start="5:00")
    assert late == ["05 01:00-05 02:00"]
    use_zone("America/New_York")
    assert windows("date|time", "2024-03-09|11p-2a") == ["10 04:00-10 07:00"]


def test_days_lengths_and_rates():
    weekdays = ("M-F", "Mon to Fri", "MTWTF", "MTuWThF", "MTWRF--", "YYYYYNN", "1111100", "12345")
    assert set(map(read_weekdays, (*weekdays, "-MTWTF-"))) == {frozenset(range(5))}
    assert set(map(read_weekdays, ("Sa/Su", "SS", "-----SS", "Sat & Sun"))) == {frozenset((5, 6))}
    assert read_weekdays("Fri-Mon") == {4, 5, 6, 0}
    assert read_weekdays("-T-T---") == read_weekdays("TTh") == {1, 3}
    lengths = (":30", "30", "30.0", "30s", '30"', "0:30", "00:00:30", "00:00:30:00", "0.000347")
    assert set(map(read_lengths, lengths)) == {(30,)}
    assert read_lengths("00:30:00") == (30, 1800)
    rates = ("$1,200", "$ 1,200.00", "1.200 €", "1 200,00 €", "CHF 1'200.-", "1200", "1.2e3")
    assert {read_money(rate, "")[0] for rate in rates} == {1200}
    assert (read_money("1.200", ",")[0], float(read_money("1.200", ".")[0])) == (1200, 1.2)
    for unclear in ("1.200", "1,2,3", "about 5", "-450"):
        with pytest.raises(UserError):
            read_money(unclear, "")


LOG = """Post Log,,,,
Station: one,,,,
Date,Time Aired,ISCI/Ad-ID,Advertiser,Rate (£)
03/13/24,6:00P,cola,Crème \N{EN DASH} Ñu,£450
,,,Total for one,£450
Page 1 of 2
Post Log,,,,
Station:,two
Date,Time Aired,ISCI/Ad-ID,Advertiser,Rate (£)
03/13/24,7:00P,Total Care,Total,n/a
03/13/24,soon,cola,,
03/32/24,7:00P,cola,,
03/13/24,soon,bank,,
Grand Total,,2,,£450
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_printed_log_in_each_of_excels_encodings(encoding):
    found = schedule(LOG.encode(encoding))
    assert [(b.line, b.feed, b.spot, b.value, b.currency) for b in found.bookings] == [
        (4, "one", "cola", 450, "£"),
        (10, "two", "Total Care", None, ""),
    ]
    assert found.bookings[0].columns == {"Advertiser": "Crème \N{EN DASH} Ñu", "Rate (£)": "£450"}
    assert [problem[:32] for problem in found.problems()] == [
        "lines 11, 13: cannot read the ti",
        "line 12: cannot read the date '0",
    ]


def test_other_headings_can_be_mapped():
    text = "Sender;Motiv;Datum;Uhrzeit;Spot\none;cola;13.03.2024;18:00;7"
    with pytest.raises(UserError, match=r"--column start=HEADING.*Uhrzeit"):
        read(text)
    columns = {"Feed": "sender", "spot": "Motiv", "date": "Datum", "time": "Uhrzeit"}
    assert read(text, columns=columns) == read(CLEAN)[:1]


def workbook(sheets, change=lambda book: None, **options):
    formats = {date: "m/d/yy", time: "h:mm", timedelta: "[h]:mm", datetime: "m/d/yy h:mm"}
    with xlsxwriter.Workbook(file := io.BytesIO(), options) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row, cells in enumerate(rows, 1):
                for column, cell in enumerate(cells, 1):
                    style = book.add_format({"num_format": formats.get(type(cell), "General")})
                    sheet.write(row, column, cell, style)
        change(book)
    return file.getvalue()


HEADINGS = ["Station", "Air Date", "Air Time", "ISCI"]


@pytest.mark.parametrize("date_1904", [False, True])
def test_a_workbooks_sheets_dates_times_and_merged_cells(date_1904):
    def change(book):
        book.get_worksheet_by_name("One").merge_range("B3:B4", "one")
        book.get_worksheet_by_name("Old").hide()
        book.get_worksheet_by_name("Two").write("D3", 1.0625, book.add_format({"num_format": 20}))

    day = date(2024, 3, 2)
    first = [HEADINGS, ["", day, time(18), 123], ["", day, timedelta(hours=25), "cola"]]
    second = [HEADINGS, ["two", day, "", "bank"], ["two", day, "?", "bank"]]
    sheets = {"Notes": [["Sent on", day]], "One": first, "Old": first, "Two": second}
    found = schedule(workbook(sheets, change, date_1904=date_1904))
    assert [(b.sheet, b.line, b.feed, b.spot, b.start) for b in found.bookings] == [
        ("One", 3, "one", "123", utc(at("02 18:00"))),
        ("One", 4, "one", "cola", utc(at("03 01:00"))),
        ("Two", 3, "two", "bank", utc(at("03 01:30"))),
    ]
    assert found.problems()[0].startswith("sheet 'Two', line 4: ")


def test_sheets_that_may_repeat_each_other_need_a_choice():
    moments = [["one", "cola", datetime(2024, 3, 2, hour)] for hour in (0, 18)]
    order = [HEADINGS, ["one", date(2024, 3, 2), "ROS", "cola"]]
    data = workbook({"Order": order, "Log": [["Station", "ISCI", "Aired"], *moments]})
    with pytest.raises(UserError, match="--sheet"):
        read(data)
    assert [b[2] for b in read(data, sheet="log")] == [utc(at("02 00:00")), utc(at("02 18:00"))]


def test_a_small_workbook_that_asks_for_much_memory_is_refused():
    data = workbook({"Log": [HEADINGS]}, lambda book: book.worksheets()[0].write("XFD999999", 1))
    with pytest.raises(UserError, match="too large"):
        read(data)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("letter.txt", "no workbook")
    with pytest.raises(UserError, match="not an Excel workbook"):
        read(file.getvalue())


PIECES = [*"-:/.,( )apxmnts0123", "12", "30", "2024-03-04", "3/14/24", "ros", "m-f", " to ", "²"]
CELL = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
COLUMNS = ["end", "end date", "days", "weeks", "spots", "spots/wk", "length", "rate", "cost"]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.sampled_from(["2024-03-04", "3/4/24-3/17/24"]) | CELL,
    st.sampled_from(["6p", "6-9p", "ros"]) | CELL,
    st.dictionaries(st.sampled_from(COLUMNS), st.just("2") | CELL, max_size=3),
)
def test_any_row_is_read_in_order_or_is_named(day, hours, others):
    headings, cells = ["feed", "spot", "date", "time", *others], [day, hours, *others.values()]
    rows = [headings, ["one", "bank", "2024-03-04", "6p"], ["one", "cola", *cells]]
    try:
        found = schedule("\n".join("|".join(row) for row in rows))
    except UserError as error:
        assert "line 3" in str(error) or "500,000" in str(error)
    else:
        for booking in found.bookings:
            edges = [edge for window in booking.windows for edge in window]
            assert edges == sorted(edges)
