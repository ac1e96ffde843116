"""Channel lists from files and servers, request headers, and addresses that can never work."""

import base64
import itertools

import pytest

from rerunwatch.core.sources.addresses import headers_of, without_headers
from rerunwatch.daemon.config.feed_list import FeedSettings, resolve_feeds
from rerunwatch.daemon.config.settings import load_settings
from rerunwatch.daemon.errors import UserError
from tests.core.senders import free_port, serve
from tests.daemon.test_settings import AS_SAVED

AGENT, PAGE = "Box/1.0 (a, b)", "http://site/?a=1"
WAYS = f"""\
#EXTM3U
#EXT-X-SESSION-DATA:DATA-ID="com.xui.1_5_12"
#EXTINF:-1,vlc
#EXTVLCOPT:http-user-agent={AGENT}
#EXTVLCOPT:http-referrer={PAGE}
http://h/tv
#EXTINF:-1,kodi
http://h/tv|user-agent={AGENT}&Referer={PAGE}
#EXTINF:-1 http-referrer="{PAGE}" http-user-agent="{AGENT}",attributes
http://h/tv
#KODIPROP:inputstream.adaptive.stream_headers=User-Agent=Box%2F1.0%20(a,%20b)
#EXTINF:-1,apps
#EXTHTTP:{{"referer":"{PAGE}"}}
http://h/tv
#EXTINF:-1,plain
http://h/tv
"""


def feeds_of(config=None, **flags):
    settings = load_settings(config, **flags)
    return resolve_feeds(settings.feeds, settings.channels)


@pytest.mark.parametrize("save", AS_SAVED.values(), ids=AS_SAVED)
def test_headers_as_lists_write_them(tmp_path, save):
    (tmp_path / "a.m3u").write_bytes(save(WAYS))
    with serve({"/a.m3u": save(WAYS)}) as server:
        for place in (f"{tmp_path}/a.m3u", f"{server}/a.m3u"):
            feeds = feeds_of(channels=place)
            assert feeds == feeds_of(feeds=[place])
            assert {without_headers(feed.url) for feed in feeds} == {"http://h/tv"}
            wanted = {"User-Agent": AGENT, "Referer": PAGE}
            assert [headers_of(feed.url) for feed in feeds] == [wanted] * 4 + [{}]


def test_headers_in_the_settings_and_on_the_command_line(tmp_path):
    config = tmp_path / "a.toml"
    config.write_text('[[feeds]]\nurl = "http://h/tv"\nheaders = { x-token = "a b" }')
    [feed] = feeds_of(config)
    assert headers_of(feed.url) == {"X-Token": "a b"}
    assert [feed] == feeds_of(feeds=["http://h/tv|X-Token=a b"])
    assert feed.name == feeds_of(feeds=["http://h/tv"])[0].name


@pytest.mark.parametrize(
    ("feed", "cause"),
    [
        ('url = "http://h/"\nheaders = "X-Token: hush"', "must be a table"),
        ('url = "http://h/"\nheaders = { A = "hush\\r\\nB: c" }', "one line of text"),
        ('url = "udp://h:1"\nheaders = { A = "hush" }', "over HTTP"),
    ],
)
def test_bad_headers_are_refused(tmp_path, feed, cause):
    (tmp_path / "a.toml").write_text(f"[[feeds]]\n{feed}")
    with pytest.raises(UserError, match=cause) as refusal:
        feeds_of(tmp_path / "a.toml")
    assert "hush" not in str(refusal.value)


def test_the_secrets_of_a_list_go_only_to_channels_on_its_server(caplog):
    def channels(request):
        if request.headers["Authorization"] != "Basic " + base64.b64encode(b"me:pw").decode():
            return request.reply(b"", 401, WWW_Authenticate='Basic realm="tv"')
        urls = ["stream/1", "http://other/2", "file:///video/a.ts", "srt://other:1"]
        return "".join(f"#EXTINF:-1,{n}\n{url}\n" for n, url in enumerate(urls))

    with serve({"/list": channels}) as server:
        login = server.replace("//", "//me:pw@")
        assert load_settings(channels=f"{login}/list").has_remote_list
        assert feeds_of(channels=f"{login}/list|X-Token=t") == [
            FeedSettings(f"{login}/stream/1|X-Token=t", "0"),
            FeedSettings("http://other/2", "1"),
        ]
    assert ["local file" in caplog.messages[0], "uses srt" in caplog.messages[1]] == [True, True]


def test_new_tickets_change_no_name_and_no_source():
    tickets = itertools.count()

    def channels(_):
        return "".join(
            f"#EXTINF:-1,{title}\nhttp://h/{n}?ticket={next(tickets)}&profile=pass\n"
            for n, title in enumerate(["News", "News", ""])
        )

    with serve({"/list": channels}) as server:
        readings = [feeds_of(channels=f"{server}/list") for _ in range(2)]
    for old, new in zip(*readings, strict=True):
        assert old.url != new.url
        assert (old.without_tickets, old.source) == (new.without_tickets, new.source)
    assert len({feed.name for feed in readings[0]}) == 3


def test_a_new_password_for_a_list_renames_no_channel():
    with serve({"/list": "#EXTINF:0,A\n1\n#EXTINF:0,A\n2\n"}) as server:
        old, new = (feeds_of(channels=server.replace("//", f"//me:{p}@") + "/list") for p in "ab")
    assert [feed.name for feed in old] == [feed.name for feed in new]


def test_channels_that_differ_only_in_a_token_stay_apart(tmp_path):
    (tmp_path / "a.m3u").write_text("".join(f"#EXTINF:0,A\nhttp://h/?token={n}\n" for n in "12"))
    assert len({feed.source for feed in feeds_of(channels=f"{tmp_path}/a.m3u")}) == 2


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (None, "HTTP 404"),
        ("<html>hush</html>", "not an M3U list"),
        ("#EXTM3U\n", "lists no channel"),
        ("#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\na.ts\n", "is an HLS playlist"),
        ("".join(f"http://h/{n}\n" for n in range(50_000)), "at most 10000"),
    ],
    ids=range(5),
)
def test_a_list_that_cannot_be_used_says_why_and_keeps_its_password(body, cause):
    with serve({"/hush": body}) as server, pytest.raises(UserError, match=cause) as refusal:
        feeds_of(channels=server.replace("//", "//me:hush@") + "/hush?password=hush")
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize("setting", ["feeds", "channels"])
@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("srt://h:9000?passphrase=hush", "uses srt|nor an http"),
        ("htp://me:hush@h/", "uses htp|nor an http"),
        ("http://me:hush@127.0.0.1:99999/", "from 1 to 65535"),
        ("http:///hush", "names no host"),
        ("udp://239.0.0.1", "needs a port|nor an http"),
        ("me:hush@h/tv", "lack a scheme"),
        ("http:/me:hush@h/tv", "lack a scheme"),
        ("tv.example/live/me/hush/1.ts", "lack a scheme"),
        ("h/get.php?username=me&password=hush", "lack a scheme"),
        (f"http://me:hush@127.0.0.1:{free_port()}/a.m3u|A=b hush", "refused the connection"),
    ],
    ids=range(10),
)
def test_an_address_that_cannot_work_is_refused_without_its_password(setting, address, cause):
    with pytest.raises(UserError, match=cause) as refusal:
        feeds_of(**{setting: [address] if setting == "feeds" else address})
    assert "hush" not in str(refusal.value)
