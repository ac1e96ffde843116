"""The retained messages by which Home Assistant discovers a feed's entities."""

from typing import get_args

import msgspec

from rerunwatch.daemon.records import State
from rerunwatch.daemon.text import short_hash, topic_level

_EVENT = "{{ dict(value_json, event_type=value_json.type) | tojson }}"
_ON_AIR = "{{ 'ON' if value_json.on_air else 'OFF' }}"
# Home Assistant drops an attribute called `state`.
_ATTRIBUTES = "{{ dict(value_json, feed_state=value_json.state) | tojson }}"
_WATCHED = "{{ 'offline' if value_json.state == 'down' else 'online' }}"


def discovery(prefix: str, feed: str, daemon: str) -> dict[str, bytes]:
    """Each topic's payload. The topics depend on the feed alone, whichever daemon has it."""
    device = f"rerunwatch_{short_hash(feed, length=12)}"  # an id allows few characters
    state, airing = (f"rerunwatch/{topic_level(feed)}/{kind}" for kind in ("state", "airing"))
    running = {"topic": f"rerunwatch/daemons/{topic_level(daemon)}"}
    while_watched = {
        "availability": [running, {"topic": state, "value_template": _WATCHED}],
        "availability_mode": "all",
    }
    entities: dict[tuple[str, str], dict[str, object]] = {
        ("binary_sensor", "on_air"): {
            "name": "On air",
            "state_topic": state,
            "value_template": _ON_AIR,
            "json_attributes_topic": state,
            "json_attributes_template": _ATTRIBUTES,
            **while_watched,
        },
        ("binary_sensor", "in_break"): {
            "name": "In a break",
            "state_topic": state,
            "value_template": "{{ 'ON' if value_json.in_break else 'OFF' }}",
            **while_watched,
        },
        ("sensor", "state"): {
            "name": "State",
            "state_topic": state,
            "value_template": "{{ value_json.state }}",
            "device_class": "enum",
            "options": get_args(State),
            "availability": [running],
        },
        # It stays available while the feed is down, for the `end` of an airing that was cut off.
        ("event", "airing"): {
            "name": "Airing",
            "state_topic": airing,
            "value_template": _EVENT,
            "event_types": ["start", "end", "withdrawn"],
            "availability": [running],
        },
    }
    shared = {"qos": 1, "device": {"identifiers": [device], "name": feed, "model": "rerunwatch"}}
    return {
        f"{prefix}/{component}/{device}/{name}/config": msgspec.json.encode(
            entity | shared | {"unique_id": f"{device}_{name}"}
        )
        for (component, name), entity in entities.items()
    }
