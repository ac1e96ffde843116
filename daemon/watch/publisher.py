"""Sends the outbox to the broker at QoS 1, one message at a time, reconnecting for ever."""

import asyncio
import logging
from collections.abc import Callable

import aiomqtt

from rerunwatch.daemon.broker import Broker
from rerunwatch.daemon.names import topic_level
from rerunwatch.daemon.watch.outbox import Outbox

log = logging.getLogger(__name__)

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 3.0


class Publisher:
    def __init__(self, broker: Callable[[], Broker], outbox: Outbox, daemon: str, id: str) -> None:
        self.connected = False
        self.failure: str | None = None
        self.tried = asyncio.Event()  # set once the first attempt to connect has an outcome
        self._broker, self._outbox, self._id = broker, outbox, id
        self._status_topic = f"rerunwatch/daemons/{topic_level(daemon)}"
        self._finishing = False

    def finish(self) -> None:
        """Make `run` return once everything is sent, or at once if the broker is away."""
        self._finishing = True
        self._outbox.changed.set()

    async def run(self) -> None:
        pause_s = _FIRST_PAUSE_S
        while not self._finishing:
            try:
                await self._serve()
            except* aiomqtt.MqttError as errors:
                self.failure = str(errors.exceptions[0])
                if self.connected:
                    log.error("The MQTT broker is away, so messages wait: %s", self.failure)
                    pause_s = _FIRST_PAUSE_S
            self.connected = False
            self.tried.set()
            if not self._finishing:
                await asyncio.sleep(pause_s)
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    async def _serve(self) -> None:
        will = aiomqtt.Will(self._status_topic, "offline", qos=1, retain=True)
        async with self._broker().client(self._id, will) as client, asyncio.TaskGroup() as tasks:
            listening = tasks.create_task(_until_disconnected(client))
            await client.publish(self._status_topic, "online", qos=1, retain=True)
            if self.failure:
                log.info("The MQTT broker is back; %d messages wait", len(self._outbox))
            self.connected, self.failure = True, None
            self.tried.set()
            await self._send(client)
            # A clean disconnect discards the will.
            await client.publish(self._status_topic, "offline", qos=1, retain=True)
            listening.cancel()

    async def _send(self, client: aiomqtt.Client) -> None:
        outbox = self._outbox
        retained: dict[str, bytes] = {}  # anew for each connection: the broker may have forgotten
        while True:
            outbox.changed.clear()
            while message := outbox.next():
                await client.publish(message.topic, bytes(message.payload), qos=1)
                outbox.acknowledge()
            retained = {topic: sent for topic, sent in retained.items() if topic in outbox.retained}
            for topic in list(outbox.retained):
                if (payload := outbox.retained.get(topic)) and retained.get(topic) != payload:
                    await client.publish(topic, payload, qos=1, retain=True)
                    retained[topic] = payload
            if self._finishing and not outbox.changed.is_set():
                return
            await outbox.changed.wait()


async def _until_disconnected(client: aiomqtt.Client) -> None:
    """Waiting for messages is aiomqtt's one way to learn at once that the broker has gone."""
    try:
        async for _ in client.messages:
            pass
    except aiomqtt.MqttError:
        raise aiomqtt.MqttError("the connection closed") from None
