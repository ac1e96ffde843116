import shutil
import subprocess
from urllib.parse import unquote

import pytest

from rerunwatch.daemon.servers.private import free_port
from tests.daemon.senders import channel
from tests.daemon.servers import Mosquitto, Redis, wait_for


def test_credentials_and_odd_names_go_nowhere_they_should_not(product, store, subscriber, http):
    secret = "SECRET:SECRET@127.0.0.1:{}/live/SECRET/1.ts?token=SECRET"
    name = "Télé/+#1"
    daemon = product.watch(
        f"{name}=http://" + secret.format(http.url.rpartition(":")[2]),
        *(f"{scheme}://" + secret.format(free_port()) for scheme in ("http", "rtsp", "rtmp")),
    )
    wait_for(http.has_listener)
    http.play(channel((1, 2), "cola", (2, 8)), speed=8)
    [end] = wait_for(lambda: subscriber.on("+/airing", type="end"))
    wait_for(lambda: len(subscriber.on("+/blind", cause="source_down")) >= 3)
    [topic] = {m.topic for m in subscriber.received if m.topic.endswith("/airing")}
    assert end["feed"] == unquote(topic.split("/")[1]) == name
    assert product.json("airings", "--feed", name)[0]["id"] == end["id"]
    metrics = daemon.get("/metrics")[1]
    daemon.stop()
    said = [daemon.log, metrics, *(f"{m.topic} {m.payload}" for m in subscriber.received)]
    said += [str(store.redis.keys()), str(product.json("blind-spells"))]
    assert "SECRET" not in "".join(said)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl and mosquitto_passwd")
def test_tls_and_passwords(fresh, spots, tmp_path):
    key, certificate, passwords = (tmp_path / name for name in ("key", "cert", "passwords"))
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    files = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    subprocess.run(["mosquitto_passwd", "-c", "-b", passwords, "me", "p@ss/2"], check=True)
    (tmp_path / "secret").write_bytes(b"p@ss/1\r\n")
    (tmp_path / "feed.ts").write_bytes(channel((1, 2), "cola"))
    redis_tls = f"port 0\ntls-port {{port}}\ntls-cert-file {certificate}\ntls-key-file {key}\n"
    mqtt_tls = f"certfile {certificate}\nkeyfile {key}\npassword_file {passwords}"
    with (
        Redis(tmp_path / "r", redis_tls + "tls-auth-clients no\nrequirepass p@ss/1") as redis,
        Mosquitto(tmp_path / "m", mqtt_tls) as broker,
    ):
        watch = ("watch", tmp_path / "feed.ts", "--references", spots)
        fresh.settings["redis_url"] = f"rediss://127.0.0.1:{redis.port}"
        fresh.settings["mqtt_url"] = f"mqtts://me@127.0.0.1:{broker.port}"
        for refusal, setting, value in (
            ("certificate verify failed", "redis_ca_file", certificate),
            ("uthenticat", "redis_password_file", tmp_path / "secret"),
            ("certificate verify failed", "mqtt_ca_file", certificate),
            ("Not authorized", "mqtt_password", "p@ss/2"),
        ):
            assert refusal in fresh.refusal(*watch)
            fresh.settings[setting] = value
        assert "p@ss" not in fresh.run(*watch).stderr
        assert [airing["reference"] for airing in fresh.json("airings")] == ["cola"]
