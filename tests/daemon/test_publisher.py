"""The publisher against brokers as they are set up in the field."""

import asyncio
import contextlib
import gc
import os
import signal
import ssl
import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import aiomqtt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.journal.outbox import Outbox
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.mqtt.broker import Broker
from rerunwatch.daemon.mqtt.publisher import Publisher
from rerunwatch.daemon.servers.private import LOOPBACK, PrivateMosquitto
from tests.daemon.product import processes_in
from tests.daemon.servers import Mosquitto, Subscriber, wait_for


def publish(broker, payloads, state=b"up", then=lambda: None):
    """Returns how many messages were left out."""

    async def run():
        outbox, metrics = Outbox(0, 0), Metrics()
        for payload in payloads:
            outbox.release(outbox.add("rerunwatch/one/airing", payload).number)
        outbox.retain("rerunwatch/one/state", state)
        publisher = Publisher(
            broker if callable(broker) else lambda: broker, outbox, metrics, "d", "d"
        )
        running = asyncio.create_task(publisher.run())
        await asyncio.to_thread(wait_for, lambda: not len(outbox))
        await asyncio.to_thread(then)
        publisher.finish()
        await running
        return metrics.registry.get_sample_value("rerunwatch_mqtt_refused_messages_total")

    return asyncio.run(run())


def test_a_message_over_the_size_limit_holds_up_no_other(tmp_path, caplog):
    limited = Mosquitto(tmp_path, "allow_anonymous true\nmax_packet_size 300")
    with limited, Subscriber(limited.port) as subscriber:

        def both_refused():
            wait_for(lambda: caplog.text.count("refuses a message of 400 bytes") == 2)

        large = b"2" * 400
        assert (
            publish(Broker(LOOPBACK, limited.port), [b"1", large, b"3"], large, both_refused) == 2
        )
        wait_for(lambda: subscriber.raw("one/airing") == [b"1", b"3"])
    assert "away" not in caplog.text


def test_a_broker_that_retains_nothing_still_gets_everything(tmp_path, caplog):
    forgetful = Mosquitto(tmp_path, "allow_anonymous true\nretain_available false")
    with forgetful, Subscriber(forgetful.port, saved=False) as subscriber:
        assert publish(Broker(LOOPBACK, forgetful.port), [b"1"]) == 0
        wait_for(lambda: subscriber.raw("one/+") == [b"1", b"up"])
    assert "retains nothing" in caplog.text


def test_the_private_broker_saves_on_a_timer_and_is_sent_again_what_it_had_not(tmp_path):
    listening = threading.Event()
    with PrivateMosquitto(tmp_path, 0) as private, Subscriber(private.port) as before:

        def crash():
            wait_for(lambda: before.raw("one/state"))
            assert not (private.folder / "mosquitto.db").exists()
            for pid in processes_in(tmp_path):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            wait_for(private.revive)
            wait_for(lambda: not private.revive() and private.answers())  # a start can fail
            with Subscriber(private.port) as after:
                listening.set()
                wait_for(lambda: after.raw("one/airing") == [b"1", b"2"])

        def slowly():  # the first session was not saved yet, so a new subscriber goes first
            if before.raw("one/state"):
                wait_for(listening.is_set)
            return Broker(LOOPBACK, private.port, unsaved_s=60)

        publish(slowly, [b"1", b"2"], then=crash)


def test_a_broker_that_dies_just_before_a_message_leaves_nothing_in_the_loop(tmp_path, caplog):
    async def run(server):
        with pytest.raises(aiomqtt.MqttError):
            async with Broker(LOOPBACK, server.port).client() as client:
                server.kill()
                await asyncio.sleep(0)  # the message is queued in the turn that finds it dead
                await client.publish("one", b"1", qos=1, timeout=0.1)
                await anext(client.messages)

    with Mosquitto(tmp_path) as server:
        asyncio.run(run(server))
    gc.collect()
    assert not caplog.text


def test_a_password_without_a_user_is_refused():
    with pytest.raises(UserError, match="needs a user"):
        Broker.from_settings(Settings(mqtt_url="mqtt://127.0.0.1", mqtt_password="word"))


def plain_certificate(name, key, signer, *extensions):
    """With no key usage and no key identifiers."""
    subject, issuer = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (name, "ca"))
    now, day = datetime.now(UTC), timedelta(days=1)
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), 1, now - day, now + day)
    for extension in extensions:
        builder = builder.add_extension(extension, critical=True)
    return builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def test_a_home_made_ca_is_trusted_where_python_is_strict(tmp_path, monkeypatch):
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    authority = x509.BasicConstraints(ca=True, path_length=None)
    (tmp_path / "ca").write_bytes(plain_certificate("ca", ca_key, ca_key, authority))
    (tmp_path / "cert").write_bytes(plain_certificate("localhost", key, ca_key))
    pem = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (tmp_path / "key").write_bytes(key.private_bytes(*pem, serialization.NoEncryption()))
    create = ssl.create_default_context

    def as_python_3_13(**options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    async def connect(broker):
        async with broker.client():
            pass

    monkeypatch.setattr(ssl, "create_default_context", as_python_3_13)
    with Mosquitto(tmp_path, "allow_anonymous true\ncertfile cert\nkeyfile key") as server:
        url = f"mqtts://localhost:{server.port}"
        broker = Broker.from_settings(Settings(mqtt_url=url, mqtt_ca_file=tmp_path / "ca"))
        asyncio.run(connect(broker))
        with pytest.raises(aiomqtt.MqttError, match="certificate verify failed"):
            asyncio.run(connect(replace(broker, tls=as_python_3_13(cafile=tmp_path / "ca"))))
