"""The login's guards, TLS, and the OpenAPI file.

After changing the JSON, renew the file from a running daemon:

    curl 127.0.0.1:9753/api/openapi.json | python -m json.tool --indent 1 > schemas/openapi.json
"""

import json
import random
import ssl
from pathlib import Path

import httpx
import jsonschema
import pytest
import trustme

from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.times.moments import utc
from rerunwatch.daemon.web import guesses, paging
from tests.daemon import logs
from tests.daemon.test_repeats import rerun
from tests.daemon.test_store import airing

DESCRIPTION = json.loads((Path(__file__).parents[2] / "schemas/openapi.json").read_text())
OPERATIONS = {
    path.removeprefix("/api/"): (method, operation)
    for path, methods in DESCRIPTION["paths"].items()
    for method, operation in methods.items()
}
GUARDED = [
    path for path, (method, _) in OPERATIONS.items() if method == "post" and "log" not in path
]


def client_of(daemon, **options):
    return httpx.Client(base_url=f"{daemon.address}/api/", trust_env=False, timeout=60, **options)


def outline(description):
    """What does not depend on the release of msgspec."""
    schemas = description["components"]["schemas"]
    return {name: sorted(schema.get("properties", ())) for name, schema in schemas.items()}, {
        (path, method): [each["name"] for each in operation["parameters"]]
        for path, methods in description["paths"].items()
        for method, operation in methods.items()
    }


def test_the_server_is_as_described_and_strangers_change_nothing(product, store, udp):
    logs.air(store, "02 18:00", feed="a", part=(0, 5))
    logs.watch(store, "a", "02 17:00", "02 19:00", blind=[("02 17:10", "02 17:20")])
    rerun(store, 1000, 0, 30)
    product.settings["upload_mb"] = 0.01
    daemon = product.watch(f"one={udp.url}")
    client, auth = client_of(daemon), ("Zoë", daemon.link.partition("token=")[2])
    assert auth[1] not in daemon.log
    assert daemon.login_file.stat().st_mode & 0o777 == 0o600
    assert outline(client.get("openapi.json").json()) == outline(DESCRIPTION)

    before, cola = References(store).all(), {"id": "cola"}
    assert "reference/remove" in GUARDED
    for path in GUARDED:
        assert client.post(path, json=cola).status_code == 401
        assert client.post(path, json=cola, auth=("me", "guess")).status_code == 401
        assert client.get(path, params=cola, auth=auth).status_code == 405
        for foreign in (
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "same-site"},
        ):
            assert client.post(path, json=cola, auth=auth, headers=foreign).status_code == 403
    for status, path, content in (
        (413, "reference/add?name=big.mp4", bytes(20_000)),
        (413, "reference/add?name=big.mp4", iter([bytes(20_000)])),
        (409, "reference/add?name=../../cola.mp4", b"x"),
        (400, "reference/add?name=..", b"x"),
        (400, "reference/add?name=text.mp4", b"no video"),
        (413, "reference/edit", bytes(100_000)),
        (400, "reference/edit", b"\xff"),
        (400, "reference/edit", b'{"id": "cola", "titel": "x"}'),
        (400, "feed/remove", b'{"id": "one"}'),
    ):
        answer = client.post(path, content=content, auth=auth)
        assert answer.status_code == status and "/tmp" not in answer.json()["error"], path
    assert References(store).all() == before and client.get("changes").json()["items"] == []

    bodies = {
        "airing/review": {"json": {"id": "a 02 18:00", "decision": "confirmed"}},
        "reference/edit": {"json": cola | {"tag": ["x"]}},
        "reference/remove": {"json": {"id": "bank"}},
        "schedule": {"content": b"feed,spot,time\na,cola,2024-03-02 18:00Z"},
    }
    given = {"id": "a 02 18:00", "since": "2020-01-01", "name": "order.csv"}
    for path in [*bodies, *(path for path in OPERATIONS if OPERATIONS[path][0] == "get")]:
        method, operation = OPERATIONS[path]
        if content := operation["responses"]["200"]["content"].get("application/json"):
            query = {p["name"]: given.get(p["name"], "") for p in operation["parameters"]}
            answer = client.request(method, path, params=query, auth=auth, **bodies.get(path, {}))
            assert answer.status_code == 200, answer.text
            schema = content["schema"] | {"components": DESCRIPTION["components"]}
            jsonschema.Draft202012Validator(schema).validate(answer.json())
    assert [change["by"] for change in client.get("changes").json()["items"]] == ["Zoë"] * 3


def test_tls_the_cookie_and_wrong_guesses(product, udp, tmp_path):
    authority, trusted = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trusted)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    product.settings |= {"http_cert_file": tmp_path / "pem", "http_password": "sesame"}
    daemon = product.watch(udp.url)
    client, stranger = (client_of(daemon, verify=trusted) for _ in range(2))
    assert daemon.address.startswith("https:") and "token" not in daemon.log
    cookie = client.post("login", json={"name": "Al", "password": "sesame"}).headers["Set-Cookie"]
    assert all(flag in cookie for flag in ("HttpOnly", "SameSite=Strict", "Secure"))
    statuses = [stranger.get("status", auth=("", str(n))).status_code for n in range(12)]
    assert statuses[:5] == [401] * 5 and 429 in statuses
    assert client.get("status").json()["user"] == "Al"
    client.post("logout")
    assert stranger.get("status", headers={"Cookie": cookie.partition(";")[0]}).status_code == 401


def test_the_wait_doubles_for_one_network_and_only_with_new_guesses(monkeypatch):
    monkeypatch.setattr(guesses.time, "monotonic", lambda: 1000.0)
    guard, waits = guesses.Guesses(), []
    for number, guess in enumerate("aaaaaabcdefghijk"):
        guard.wrong(f"2001:db8::{number}", guess)
        waits.append(guard.wait_s("2001:db8::ffff"))
    assert waits == [0] * 9 + [2, 4, 8, 16, 32, 60, 60]
    assert guard.wait_s("2001:db8:1::") == 0


@pytest.mark.parametrize("seed", range(5))
def test_pages_lose_nothing_however_few_rows_they_may_read(seed, monkeypatch):
    monkeypatch.setattr(paging, "_MAX_READ", 7)
    chance = random.Random(seed)
    rows = [(float(at), airing(f"{at}{n}", at)) for at in range(30, 0, -1) for n in (1, 0)]
    wanted = [row for _, row in rows if chance.random() < seed / 4]
    found, cursor = [], ""
    while cursor is not None:
        page = paging.Query(limit=3, cursor=cursor).newest_first(rows, wanted.__contains__)
        found, cursor = found + page.items, page.next
    assert found == wanted


def test_the_newest_spells_are_those_of_the_whole_list(store):
    blind = [(f"02 {h:02}:{m}0", f"02 {h:02}:{m}5") for h in range(24) for m in range(6)]
    logs.watch(store, "a", "01 00:00", "03 00:00", blind)
    coverage, chance = Coverage(store), random.Random(1)
    for _ in range(20):
        times = sorted(logs.at("01 20:00") + chance.randrange(400) * 300 for _ in range(2))
        period = [utc(time) if chance.random() < 0.8 else None for time in times]
        newest = coverage.newest_spells(coverage.checkpoint("a"), *period)
        assert list(newest) == coverage.blind_spells("a", *period)[::-1]
