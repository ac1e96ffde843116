"""Real servers on loopback that a test can stop, kill and start again, and a real subscriber."""

import json
import os
import shutil
import socket
import subprocess
import time

import httpx
import paho.mqtt.client as mqtt
import redis

from rerunwatch.daemon.servers.private import free_port
from rerunwatch.daemon.servers.programs import find_program


def wait_for(condition, timeout_s=60):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    def __init__(self, folder, settings=""):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port, self.process = folder, free_port(), None
        self.settings = settings

    def launch(self):
        (self.folder / "server.conf").write_text(self.configuration())
        command = [find_program(*self.programs), *self.arguments]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    def start(self):
        self.launch()
        wait_for(lambda: accepts(self.port) or self.process.poll() is not None)
        assert self.process.poll() is None, (self.folder / "log").read_text()
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.kill()


class Redis(Server):
    programs, arguments = ("redis-server", "valkey-server"), ("./server.conf",)

    def configuration(self):
        durable = "appendonly yes\nappendfsync always\nsave ''"
        return (
            f"bind 127.0.0.1\nport {self.port}\n{durable}\n{self.settings.format(port=self.port)}"
        )

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def client(self):
        return redis.Redis("127.0.0.1", self.port)


class Mosquitto(Server):
    programs, arguments = ("mosquitto",), ("-c", "server.conf")

    def configuration(self):
        user = "user root\n" if os.getuid() == 0 else ""
        durable = "persistence true\nautosave_interval 1\nautosave_on_changes true"
        access = self.settings or "allow_anonymous true"
        return f"{user}listener {self.port} 127.0.0.1\n{durable}\n{access}\n"

    @property
    def url(self):
        return f"mqtt://127.0.0.1:{self.port}"


class SeaweedFS(Server):
    """An S3 server with one bucket, at `url`. `settings` are the product's for it.

    It needs `weed` on the PATH, which conda-forge's `seaweedfs` has.
    """

    programs, url = ("weed",), "s3://bucket"

    def __init__(self, folder):
        super().__init__(folder)
        ports = {"s3.port": self.port}
        for name in ("master", "volume", "filer", "s3"):
            for option in {f"{name}.port", f"{name}.port.grpc"} - ports.keys():
                while (port := free_port()) in ports.values():
                    pass
                ports[option] = port
        self._filer = f"http://127.0.0.1:{ports['filer.port']}/buckets/bucket"
        self.settings = {
            "s3_endpoint": f"http://127.0.0.1:{self.port}",
            "s3_region": "us-east-1",
            "s3_access_key": "made-up-key",
            "s3_secret_key": "made-up-secret",
        }
        self.arguments = [
            *("server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *("-filer", "-filer.localSocket=filer.sock", "-volume.max=64"),
            *("-s3", "-s3.config=server.conf", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0"),
            *(f"-{option}={port}" for option, port in ports.items()),
        ]

    @staticmethod
    def is_installed():
        return bool(shutil.which("weed"))

    def configuration(self):
        keys = {
            "accessKey": self.settings["s3_access_key"],
            "secretKey": self.settings["s3_secret_key"],
        }
        user = {
            "name": "test",
            "credentials": [keys],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        return json.dumps({"identities": [user]})

    def start(self):
        """Its port opens before it can store anything."""
        super().start()
        with httpx.Client(timeout=60, trust_env=False) as client:
            probe = f"{self._filer}/probe"
            wait_for(lambda: client.put(probe, content=bytes(4096)).is_success)
            client.delete(probe).raise_for_status()
        return self

    __enter__ = start


class Subscriber:
    """Keeps its session, so that it misses nothing while it reconnects to a restarted broker."""

    def __init__(self, port, saved=True):
        self.received = []
        subscribed = []
        self._client = client = mqtt.Client(
            mqtt.CallbackAPIVersion.VERSION2, f"test-{os.urandom(4).hex()}", clean_session=False
        )
        client.reconnect_delay_set(1, 1)
        client.on_connect = lambda *_: client.subscribe("rerunwatch/#", qos=1)
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.on_message = lambda _, __, message: self.received.append(message)
        client.connect("127.0.0.1", port)
        client.loop_start()
        wait_for(lambda: subscribed)
        if saved:  # Mosquitto saves sessions when messages change, not when one is made
            client.publish("saved", "yes", qos=1, retain=True).wait_for_publish()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()

    def on(self, topic, **fields):
        """The JSON payloads on a topic below `rerunwatch/` that have these fields."""
        payloads = map(json.loads, self.raw(topic))
        return [payload for payload in payloads if fields.items() <= payload.items()]

    def latest(self, topic, **fields):
        """The last `start` and `end` of each id. A feed that is played fast looks like a backlog,
        so its `end` messages come again with corrected dates when it stops."""
        return list(
            {(each["id"], each["type"]): each for each in self.on(topic, **fields)}.values()
        )

    def raw(self, topic):
        return [
            message.payload
            for message in list(self.received)
            if mqtt.topic_matches_sub(f"rerunwatch/{topic}", message.topic)
        ]

    def state(self, feed):
        return (self.on(f"{feed}/state") or [{}])[-1].get("state")
