import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rerunwatch.daemon.config.feed_list import MAX_LISTED, FeedSettings, parse_feed, resolve_feeds
from rerunwatch.daemon.config.settings import load_settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.text import clean_text, public_url, redact, topic_level
from rerunwatch.daemon.times.moments import now, parse_time

TOML = """\
references = "spots"
timeout_s = 4

[[feeds]]
name = "Télé 1"
url = "udp://239.0.0.1:1234"
service = 3401
"""
M3U = """\
#EXTM3U
#EXTINF:-1 tvg-name="a, b" group-title="News",Télé 1, HD
http://tuner/1
#EXTINF:0,Rai 2
#EXTVLCOPT:program=3402
udp://@239.0.0.1:1234
"""
AS_SAVED = {
    "clean": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "stray spaces": lambda text: (" " + text.replace("\n", " \t\n\n  ")).encode(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "decomposed accents": lambda text: text.replace("é", "e\u0301").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("save", AS_SAVED.values(), ids=AS_SAVED)
def test_files_read_the_same_however_they_were_saved(tmp_path, save):
    (tmp_path / "a.toml").write_bytes(save(TOML))
    (tmp_path / "a.m3u").write_bytes(save(M3U))
    loaded = load_settings(tmp_path / "a.toml")
    assert (loaded.references, loaded.timeout_s) == (tmp_path / "spots", 4)
    assert resolve_feeds(loaded.feeds, None) == [
        FeedSettings("udp://239.0.0.1:1234", "Télé 1", "3401")
    ]
    assert resolve_feeds([], tmp_path / "a.m3u") == [
        FeedSettings("http://tuner/1", "Télé 1, HD"),
        FeedSettings("udp://@239.0.0.1:1234", "Rai 2", "3402"),
    ]


def test_flags_beat_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    (tmp_path / "a.toml").write_text('name = "file"\nhttp = "file"\nblack_s = 7')
    monkeypatch.setenv("RERUNWATCH_NAME", "environment")
    monkeypatch.setenv("RERUNWATCH_HTTP", "environment")
    monkeypatch.setenv("RERUNWATCH_SERVICE_HOST", "set by Kubernetes")
    loaded = load_settings(tmp_path / "a.toml", name="flag", http=None)
    assert (loaded.name, loaded.http, loaded.black_s) == ("flag", "environment", 7)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'refrences = "x"', "unknown setting `refrences`"),
        (b'[[feeds]]\nurl = "x"\nsevrice = 1', "unknown setting `sevrice`"),
        (b'timeout_s = "soon"', "timeout_s"),
        (b"timeout_s = 0", "timeout_s"),
        (b"references = 3", "references"),
        (b"name = ", "not valid TOML"),
        (b"a = " + b"[" * 100_000, "not valid TOML"),
        ('name = "é"'.encode("utf-16"), "save it as UTF-8"),
    ],
    ids=range(8),
)
def test_a_bad_settings_file_names_its_cause(tmp_path, content, cause):
    (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(UserError, match=cause):
        load_settings(tmp_path / "a.toml")


def test_a_misspelt_variable_is_refused(monkeypatch):
    monkeypatch.setenv("RERUNWATCH_REDIS_URI", "redis://elsewhere")
    with pytest.raises(UserError, match="RERUNWATCH_REDIS_URI"):
        load_settings()


@pytest.mark.parametrize(
    ("argument", "name", "url", "service"),
    [
        ("one=udp://239.0.0.1:1234", "one", "udp://239.0.0.1:1234", None),
        ("udp://239.0.0.1:1234?ttl=2", "239.0.0.1-1234", "udp://239.0.0.1:1234?ttl=2", None),
        ("a/b=http://h/x?k=v#service=Rai%201", "a/b", "http://h/x?k=v", "Rai 1"),
        ("/video/monday.ts#service=2", "monday-2", "/video/monday.ts", "2"),
        ("-", "stdin", "-", None),
    ],
)
def test_feeds_on_the_command_line(argument, name, url, service):
    assert resolve_feeds([parse_feed(argument)], None) == [FeedSettings(url, name, service)]


def test_two_feeds_cannot_share_a_name_and_their_number_is_limited():
    with pytest.raises(UserError, match="2 feeds are called 'a'"):
        resolve_feeds([parse_feed("a=udp://h:1"), parse_feed("a=udp://h:2")], None)
    with pytest.raises(UserError, match="at most"):
        resolve_feeds([parse_feed(f"udp://h:{n + 1}") for n in range(MAX_LISTED + 1)], None)


def test_a_title_that_a_list_repeats_gets_names_that_survive_reordering(tmp_path):
    entries = ["#EXTINF:0,News\nhttp://h/1\n", "#EXTINF:0,News\nhttp://h/2\n"]
    names = []
    for order in (entries, entries[::-1]):
        (tmp_path / "a.m3u").write_text("".join(order))
        names.append(
            {f.url: f.name for f in resolve_feeds([parse_feed(f"{tmp_path}/a.m3u")], None)}
        )
    assert names[0] == names[1]
    assert len(set(names[0].values())) == 2


@pytest.mark.parametrize(
    "url",
    [
        "http://user:SECRET@host/live",
        "http://host/live/user/SECRET/1.ts",
        "http://host?token=SECRET",
        "http://host/#SECRET",
        "rtsp://user:SEC@RET@host/",
        "redis://user:SECRET/x@host/",
        "redis://SECRET:12/x@host/",
        "mqtt://user:SECRET",
    ],
)
def test_credentials_are_cut_from_urls_and_default_names(url):
    try:
        said = resolve_feeds([parse_feed(url)], None)[0].name
    except UserError as refusal:
        said = str(refusal)
    for text in (public_url(url), redact(f"cannot open '{url}': refused"), said):
        assert "SEC" not in text
        assert "RET" not in text


@settings(derandomize=True, deadline=None)
@given(st.text(min_size=1) | st.just("daemons"))
def test_any_name_is_one_topic_level(text):
    level = topic_level(name := clean_text(text))
    assert not set(level) & set("/+#\0")
    assert level != "daemons"
    assert unquote(level) == name


def test_a_file_name_that_is_not_utf8_can_be_stored():
    assert clean_text(Path("caf\udce9.mp4").stem).encode() == b"caf\\udce9"


@pytest.fixture
def in_paris(monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-02 09:00",
        " 2027/01/02  9:00:00 ",
        "2027-01-02T08:00:00Z",
        "2027-01-02 08:00 UTC",
        "2027-01-02t03:00:00.000-05:00",
        "20270102T090000",
    ],
)
def test_spellings_of_one_moment(in_paris, text):
    assert parse_time(text) == datetime(2027, 1, 2, 8, tzinfo=UTC)


def test_an_age_counts_back_from_now():
    assert abs(now() - parse_time("2h") - timedelta(hours=2)) < timedelta(minutes=1)


@pytest.mark.parametrize("text", ["01/02/2027", "2027-10-31 02:30", "soon", "9" * 30 + "d"])
def test_an_ambiguous_time_is_refused(in_paris, text):
    with pytest.raises(UserError):
        parse_time(text)
