"""Sends the outbox to the broker at QoS 1, one message at a time, reconnecting for ever."""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import Callable

import aiomqtt

from rerunwatch.daemon.journal.outbox import WINDOW, Outbox
from rerunwatch.daemon.journal.transactions import Message
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.mqtt.broker import Broker
from rerunwatch.daemon.text import topic_level

log = logging.getLogger(__name__)

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 3.0
# MQTT 3.1.1 refuses a message by hanging up. So many times in a row is no chance.
_HANG_UPS = 3


class Publisher:
    def __init__(
        self, broker: Callable[[], Broker], outbox: Outbox, metrics: Metrics, daemon: str, id: str
    ) -> None:
        self.connected = False
        self.failure: str | None = None
        self.tried = asyncio.Event()  # set once the first attempt to connect has an outcome
        self._broker, self._outbox, self._id = broker, outbox, id
        self._status_topic = f"rerunwatch/daemons/{topic_level(daemon)}"
        self._finishing = False
        self._metrics = metrics
        self._retain = True
        self._away = False
        self._hang_ups: Counter[str] = Counter()  # by the topic of the message that was on its way
        self._refused: dict[str, bytes] = {}  # by retained topic
        # To send again should the broker be killed, each with the time by which it is saved.
        self._unsaved: deque[tuple[float, Message]] = deque(maxlen=WINDOW)
        metrics.mqtt_up.set_function(lambda: self.connected)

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
                pause_s = _FIRST_PAUSE_S
                self._forget_saved()
            elif await self._gives_up_retaining():
                continue
            elif self.tried.is_set() and not self._away:
                log.error("The MQTT broker is away, so messages wait: %s", self.failure)
            self._away, self.connected = not self.connected, False
            self.tried.set()
            if not self._finishing:
                await asyncio.sleep(pause_s)
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    @property
    def _will(self) -> aiomqtt.Will:
        return aiomqtt.Will(self._status_topic, "offline", qos=1, retain=self._retain)

    async def _gives_up_retaining(self) -> bool:
        self._hang_ups.clear()  # it takes no message at all
        if self._retain and await self._broker().refuses_retained(self._id, self._will):
            log.warning("The MQTT broker retains nothing, so a state is seen only as it changes")
            self._retain = False
            return True
        return False

    async def _serve(self) -> None:
        broker = self._broker()
        async with broker.client(self._id, self._will) as client, asyncio.TaskGroup() as tasks:
            listening = tasks.create_task(_until_disconnected(client))
            await client.publish(self._status_topic, "online", qos=1, retain=self._retain)
            if self._away:
                log.info("The MQTT broker is back; %d messages wait", len(self._outbox))
            elif self.failure and not self._hang_ups:
                log.warning("The connection to the MQTT broker broke, and is made again")
            self.connected, self.failure = True, None
            self.tried.set()
            due = time.monotonic() + broker.unsaved_s
            self._unsaved = deque(((due, message) for _, message in self._unsaved), WINDOW)
            for _, message in self._unsaved:
                await client.publish(message.topic, bytes(message.payload), qos=1)
            await self._send(client, broker.unsaved_s)
            # A clean disconnect discards the will.
            await client.publish(self._status_topic, "offline", qos=1, retain=self._retain)
            listening.cancel()

    async def _send(self, client: aiomqtt.Client, unsaved_s: float) -> None:
        outbox = self._outbox
        outbox.unsent = dict.fromkeys(outbox.retained)  # the broker may have forgotten them
        while True:
            outbox.changed.clear()
            while message := outbox.next():
                taken = await self._publish(client, message.topic, bytes(message.payload))
                outbox.acknowledge()
                if taken and unsaved_s:
                    self._unsaved.append((time.monotonic() + unsaved_s, message))
            self._forget_saved()
            if topic := next(iter(outbox.unsent), None):  # one at a time, as events come first
                del outbox.unsent[topic]
                if (payload := outbox.retained.get(topic)) and self._refused.get(topic) != payload:
                    self._refused.pop(topic, None)
                    if not await self._publish(client, topic, payload, retain=self._retain):
                        self._refused[topic] = payload
                continue
            if self._finishing and not outbox.changed.is_set():
                return
            await outbox.changed.wait()

    def _forget_saved(self) -> None:
        while self._unsaved and self._unsaved[0][0] < time.monotonic():
            self._unsaved.popleft()

    async def _publish(
        self, client: aiomqtt.Client, topic: str, payload: bytes, *, retain: bool = False
    ) -> bool:
        """False if the broker has refused it, and it is left out so that the rest can pass."""
        if self._hang_ups.get(topic, 0) >= _HANG_UPS:
            log.error(
                "The MQTT broker refuses a message of %d bytes on %s, so it is left out: see the "
                "broker's size limit and access list",
                len(payload),
                topic,
            )
            self._metrics.mqtt_refused.inc()
            del self._hang_ups[topic]
            return False
        self._hang_ups[topic] += 1
        await client.publish(topic, payload, qos=1, retain=retain)
        del self._hang_ups[topic]
        return True


async def _until_disconnected(client: aiomqtt.Client) -> None:
    """Waiting for messages is aiomqtt's one way to learn at once that the broker has gone."""
    try:
        async for _ in client.messages:
            pass
    except aiomqtt.MqttError:
        raise aiomqtt.MqttError("the connection closed") from None
