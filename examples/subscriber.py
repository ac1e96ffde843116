import json

from paho.mqtt import subscribe


def show(client, userdata, message):
    airing = json.loads(message.payload)
    if airing["type"] == "end":
        print(airing["start"], airing["feed"], airing["title"], airing["complete"], flush=True)


subscribe.callback(show, "rerunwatch/+/airing", qos=1, hostname="127.0.0.1", port=1883)
