import base64
import json
import re
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from urllib.parse import urlencode

import pytest

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.web.access import Access
from rerunwatch.daemon.web.refusals import Refusal
from tests.daemon import logs
from tests.daemon.logs import write_airing
from tests.daemon.test_store import airing

ROOT = Path(__file__).parents[2]


def ask(daemon, path, **query):
    status, text = daemon.get(f"/api/{path}?{urlencode(query)}")
    assert status == 200, text
    return json.loads(text)


def every(daemon, path, **query):
    page = ask(daemon, path, **query)
    rest = every(daemon, path, **query | {"cursor": page["next"]}) if page["next"] else []
    return [item["id"] for item in page["items"]] + rest


def basic(password):
    return {"Authorization": "Basic " + base64.b64encode(f"me:{password}".encode()).decode()}


def test_the_json_is_paged_filtered_and_refuses_what_it_cannot_read(product, store, udp):
    for minute in range(3):
        for feed in "abc":  # three airings at each moment, so that pages end among equals
            logs.air(store, f"02 18:0{minute}", feed=feed, spot="bank" if minute else "cola")
    logs.watch(store, "a", "02 17:00", "02 19:00", blind=[("02 17:10", "02 17:20")])
    daemon = product.watch(f"one={udp.url}")
    assert re.search(r"Status page: http://127.0.0.1:\d+/\n", daemon.log)

    newest_first = [f"{feed} 02 18:0{minute}" for minute in (2, 1, 0) for feed in "cba"]
    assert every(daemon, "airings", limit=2) == newest_first
    assert every(daemon, "airings", limit=1, feed="b") == newest_first[1::3]
    assert every(daemon, "airings", reference="cola") == newest_first[6:]
    period = {"since": "2024-03-02T18:01:00Z", "until": "2024-03-02T18:02:00Z"}
    assert every(daemon, "airings", limit=2, **period) == newest_first[3:6]
    assert every(daemon, "blind-spells", feed="a", limit=1) == ["end", "02 17:10"]
    assert every(daemon, "references", limit=2) == ["bank", "cola", "sale"]
    assert every(daemon, "references", search="COL") == ["cola"]
    assert ask(daemon, "airing", id=newest_first[0])["proof"] == []
    lane = ask(daemon, "timeline", since="2024-03-02T18:00:30Z")["items"][0]
    assert (lane["feed"], lane["state"], lane["cause"]) == ("a", "down", "daemon_stopped")
    assert [mark["id"] for mark in lane["airings"]] == newest_first[2:6:3]

    for query in "limit=0", "limit=x", "cursor=nan", "cursor=x", "since=soon", "fed=a":
        status, text = daemon.get(f"/api/airings?{query}")
        assert status == 400 and json.loads(text)["error"]
    for path in "airing", "airing/clip", "feed/picture", "reference/picture", "repeat/picture":
        assert daemon.get(f"/api/{path}?id=../../data")[0] == 404
    for host, status in (
        ("localhost:1", 200),
        ("[::1]", 200),
        ("localhost.example", 403),
        ("[", 403),
    ):
        assert {daemon.get(path, {"Host": host})[0] for path in ("/", "/api/feeds")} == {status}
    assert daemon.get("/metrics", {"Host": "prometheus.example"})[0] == 200


def test_a_password_guards_all_but_metrics_and_health(product, udp, tmp_path):
    (file := tmp_path / "password").write_bytes("\ufeffsé:same\r\n".encode())
    product.settings["http_password_file"] = file
    daemon = product.watch(udp.url)
    for path in "/", "/api/airings", "/api/airing/clip":
        for headers in {}, basic("sé"), basic(""), {"Authorization": "Basic ?é"}:
            assert daemon.get(path, headers)[0] == 401
    assert daemon.get("/", basic("sé:same"))[0] == 200
    assert daemon.get("/metrics")[0] == daemon.get("/-/healthy")[0] == 200
    assert "same" not in daemon.log
    file.write_text("\n")
    with pytest.raises(UserError, match="holds no password"):
        Access(Settings(http_password_file=file))


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.1"])
def test_beyond_loopback_the_page_is_closed_without_a_password(address):
    from aiohttp.test_utils import make_mocked_request

    request = make_mocked_request("GET", "/", {"Host": "localhost", **basic("x")})
    closed, guarded = Access(Settings()), Access(Settings(http_password="x"))
    for access in closed, guarded:
        access.listen(address, ["127.0.0.1", address])
    guarded.admit(make_mocked_request("GET", "/", {"Host": "tv.example", **basic("x")}))
    with pytest.raises(Refusal, match="set http_password_file"):
        closed.admit(request)


def test_airings_are_pruned_only_once_a_retention_is_set(product, store, udp):
    logs.air(store, "02 18:00")
    write_airing(store.redis, airing("recent", time.time() - 86400, (0, 10)))
    product.watch(udp.url).stop()
    assert store.redis.hlen("rerunwatch:airings") == 2
    product.settings["airings_days"] = 2
    daemon = product.watch(udp.url, started="Deleted the airings older than 2 days: 1")
    assert every(daemon, "airings") == ["recent"]


@pytest.mark.slow
def test_the_wheel_has_the_page(tmp_path):
    for name in "core", "daemon":
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--no-deps", "."], cwd=tmp_path, check=True
    )
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    wanted = {f"rerunwatch/{f.relative_to(ROOT)}" for f in ROOT.glob("daemon/web/static/**/*.*")}
    assert wanted and wanted <= set(names)
