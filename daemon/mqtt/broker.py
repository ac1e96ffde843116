"""Where the MQTT broker is, and how to connect to it."""

import logging
import socket
import ssl
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import aiomqtt

from rerunwatch.daemon.config.settings import Settings, secret
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.text import host_of

_PORTS = {"mqtt": 1883, "tcp": 1883, "mqtts": 8883, "ssl": 8883}
_TIMEOUT_S = 5
_KEEPALIVE_S = 15
_RETAIN_NOT_SUPPORTED = 0x9A

# The client would log each failed attempt; the publisher says so once.
_quiet = logging.getLogger(f"{__name__}.client")
_quiet.disabled = True


class _Client(aiomqtt.Client):
    """It leaves nothing in the event loop, at whatever moment the broker dies."""

    async def __aenter__(self) -> Self:
        # If another call fails first, asyncio would log that nobody had asked for this cause.
        self._disconnected.add_done_callback(lambda cause: cause.cancelled() or cause.exception())
        return await super().__aenter__()

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        """aiomqtt's own waits a turn too, but then uses the number of a socket that has closed."""

        def write() -> None:
            try:
                client.loop_write()
            except Exception as error:
                if not self._disconnected.done():
                    self._disconnected.set_exception(error)

        def register() -> None:
            if sock and client.socket() is sock:
                self._loop.add_writer(sock.fileno(), write)

        self._loop.call_soon_threadsafe(register)


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    username: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None
    unsaved_s: float = 0  # what it acknowledged this recently is lost if it is killed

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        text = settings.mqtt_url or ""
        text = text if "://" in text else f"mqtt://{text}"
        try:
            url = urlsplit(text)
            port = url.port or _PORTS[url.scheme]
            secure = _PORTS[url.scheme] == _PORTS["mqtts"]
            if not url.hostname or not host_of(text):
                raise ValueError("no host")
        except (ValueError, KeyError):
            raise UserError(
                "mqtt_url is not like mqtt://[user:password@]host:port or mqtts://... "
                "(percent-encode the password)"
            ) from None
        if settings.mqtt_ca_file and not secure:
            raise UserError("mqtt_ca_file needs an mqtt_url that starts with mqtts://")
        try:
            tls = ssl.create_default_context(cafile=settings.mqtt_ca_file) if secure else None
        except OSError as error:
            raise UserError(f"{settings.mqtt_ca_file}: {error.strerror}") from None
        if tls and settings.mqtt_ca_file:
            # From Python 3.13 it refuses a CA with no key usage, as mosquitto-tls(7) makes them.
            tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        password = secret(settings.mqtt_password, settings.mqtt_password_file)
        password = unquote(url.password or "") or password
        if password and not url.username:  # MQTT 3.1.1 cannot send one without the other
            raise UserError("an MQTT password needs a user: write mqtt_url as mqtt://USER@host")
        return cls(url.hostname, port, unquote(url.username or "") or None, password, tls)

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    async def refuses_retained(self, identifier: str, will: aiomqtt.Will) -> bool:
        """Under MQTT 3.1.1 such a broker only hangs up. Version 5 gives the reason."""
        try:
            async with self.client(identifier, will, aiomqtt.ProtocolVersion.V5):
                return False
        except aiomqtt.MqttError as error:
            return isinstance(error, aiomqtt.MqttCodeError) and error.rc == _RETAIN_NOT_SUPPORTED

    def client(
        self,
        identifier: str | None = None,
        will: aiomqtt.Will | None = None,
        protocol: aiomqtt.ProtocolVersion | None = None,
    ) -> aiomqtt.Client:
        return _Client(
            self.host,
            self.port,
            username=self.username,
            password=self.password,
            tls_context=self.tls,
            identifier=identifier,
            will=will,
            protocol=protocol,
            timeout=_TIMEOUT_S,
            keepalive=_KEEPALIVE_S,
            logger=_quiet,
            max_queued_incoming_messages=10_000,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        )
