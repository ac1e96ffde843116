import json
import re
import subprocess
import sys
from pathlib import Path

import jinja2
import jsonschema
from paho.mqtt import subscribe

from tests.daemon.senders import channel
from tests.daemon.servers import wait_for

ROOT = Path(__file__).parents[2]


def check(kind, message):
    schema = json.loads((ROOT / f"schemas/{kind}.json").read_text())
    for part in (schema, *schema.get("$defs", {}).values()):
        part["additionalProperties"] = False  # so that a new field must be added to its schema
    jsonschema.validate(message, schema)


def render(template, message):
    return jinja2.Template(template).render(value_json=message)


def test_real_messages_suit_the_schemas_the_example_and_home_assistant(
    product, broker, subscriber, http
):
    example = (ROOT / "examples/subscriber.py").read_text().replace("1883", str(broker.port))
    product.settings["home_assistant"] = "true"
    with subprocess.Popen([sys.executable, "-c", example], stdout=subprocess.PIPE) as listener:
        try:
            daemon = product.watch(f"a/b é={http.url}", "--name", "here")
            wait_for(http.has_listener)
            http.play(channel((5, 8), "cola", (2, 3), (5, 8), (3, 10)), 8)
            wait_for(lambda: subscriber.on("+/rerun", type="end"))
            assert listener.stdout.readline().decode().endswith("Z a/b é cola True\n")
        finally:
            listener.kill()
    daemon.stop()
    product.watch(f"a/b é={http.url}", "--name", "here")
    wait_for(http.has_listener)
    http.play(channel((6, 6)), 4)
    wait_for(lambda: subscriber.on("+/blind", type="end"))

    for kind in "airing", "rerun", "blind", "state":
        messages = subscriber.on(f"+/{kind}")
        assert kind == "state" or {m["type"] for m in messages} >= {"start", "end"}
        for message in messages:
            check(kind, message)
    assert set(subscriber.raw("daemons/here")) == {b"online", b"offline"}
    for word in subscriber.raw("daemons/here"):
        check("daemon", word.decode())

    found = subscribe.simple("homeassistant/#", msg_count=4, hostname="127.0.0.1", port=broker.port)
    assert all(re.fullmatch(r"homeassistant(/[a-z0-9_]+){3}/config", m.topic) for m in found)
    configs = {m.topic.split("/")[3]: json.loads(m.payload) for m in found if m.retain}
    sensor, event = configs["on_air"], configs["airing"]

    def rendered(topic, template):
        return [render(template, m) for m in subscriber.on(topic.removeprefix("rerunwatch/"))]

    assert set(rendered(sensor["state_topic"], sensor["value_template"])) == {"ON", "OFF"}
    attributes = rendered(sensor["json_attributes_topic"], sensor["json_attributes_template"])
    assert {json.loads(each)["feed_state"] for each in attributes} == {"up", "down"}
    running, watched = sensor["availability"]
    assert running == {"topic": "rerunwatch/daemons/here"}
    assert set(rendered(watched["topic"], watched["value_template"])) == {"online", "offline"}
    states = rendered(configs["state"]["state_topic"], configs["state"]["value_template"])
    assert {"up", "down"} == set(states) < {*configs["state"]["options"]} >= {"silent"}
    events = map(json.loads, rendered(event["state_topic"], event["value_template"]))
    kinds = dict.fromkeys((e["event_type"], e["title"]) for e in events)
    assert [*kinds] == [("start", "cola"), ("end", "cola")]
