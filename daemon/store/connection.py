"""Reaching Redis, and checking that its contents are in a format that this release reads."""

import ssl
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError

from rerunwatch.daemon.config.buckets import is_bucket, s3_options
from rerunwatch.daemon.config.extras import require_extra
from rerunwatch.daemon.config.settings import Settings, secret
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.servers.private import PrivateRedis
from rerunwatch.daemon.store import sentinel
from rerunwatch.daemon.text import public_url, token

if TYPE_CHECKING:
    from rerunwatch.daemon.archive.reading import Archive

FORMAT = 2
PREFIX = "rerunwatch:"
META = PREFIX + "meta"
LEASE, LEASE_S = PREFIX + "lease:", 2.5  # a running daemon holds its name under this
_IN_TURN = """
local replies, at = {}, 1
while at <= #ARGV do
    replies[#replies + 1] = redis.call(unpack(ARGV, at + 1, at + ARGV[at]))
    at = at + ARGV[at] + 1
end
return replies
"""


@dataclass(frozen=True)
class Store:
    redis: Any  # redis-py types each reply as "a value or an awaitable", which checks nothing
    place: str  # for messages
    private: PrivateRedis | None = None
    archive: Callable[[], "Archive"] | None = None  # its first call loads LanceDB

    def identity(self) -> str:
        """A token that changes when the store is flushed or replaced.

        This also prepares an empty store, and upgrades one in an earlier format.
        """
        stored_format, identity = self.redis.hmget(META, "format", "identity")
        if stored_format is None or identity is None:
            with self.redis.pipeline() as transaction:
                transaction.hsetnx(META, "format", FORMAT).hsetnx(META, "identity", token())
                stored_format, identity = transaction.hmget(META, "format", "identity").execute()[2]
        if stored_format == b"1":
            self._upgrade()
        elif stored_format != b"%d" % FORMAT:
            raise UserError(
                f"{self.place} holds data in format {stored_format.decode(errors='replace')}, and "
                f"this release reads format {FORMAT}: upgrade rerunwatch"
            )
        return str(identity.decode())

    def suffixes(self, prefix: str) -> list[str]:
        """What follows the prefix in each key that has it."""
        keys = self.redis.scan_iter(prefix + "*", 10_000)
        return sorted({key.decode().removeprefix(prefix) for key in keys})

    def _upgrade(self) -> None:
        """Format 1's records are read as they are. The new number shuts earlier releases out."""
        deadline = time.monotonic() + LEASE_S + 0.5  # a killed daemon's lease has run out by then
        while (daemons := self.suffixes(LEASE)) and self.redis.hget(META, "format") == b"1":
            if time.monotonic() > deadline:  # it could store nothing more
                raise UserError(
                    f"{self.place} is in use by a daemon of an earlier release "
                    f"({', '.join(daemons)}): stop it, so that this release can upgrade the store"
                )
            time.sleep(0.1)
        atomically(self.redis, ("HDEL", META, "format"), ("HSET", META, "format", FORMAT))


def atomically(redis: Any, *commands: Sequence[object]) -> list[Any]:
    """The raw replies to a transaction that a full Redis must not refuse, as it may free it.

    Before 7.2 a full Redis refuses every MULTI. It runs a script whose first write is a deletion.
    """
    counted = (word for command in commands for word in (len(command), *command))
    return list(redis.eval(_IN_TURN, 0, *counted))


@contextmanager
def open_store(settings: Settings) -> Iterator[Store]:
    """The store that the settings name. Its failures inside the block become one clear line."""
    archive = _archive(settings) if settings.archive else None
    with ExitStack() as stack:
        # A failed write is tried again by whoever knows that it is safe, never by the client.
        options: dict[str, Any] = {"retry": Retry(NoBackoff(), 0), "socket_timeout": 10}
        if settings.redis_url:
            client = _client(settings.redis_url, settings, options)
            store = Store(client, f"Redis at {public_url(settings.redis_url)}", archive=archive)
        else:
            private = stack.enter_context(PrivateRedis(settings.data_folder))
            client = redis.Redis(unix_socket_path=private.socket_path, **options)
            store = Store(client, f"the private Redis in {private.folder}", private, archive)
        stack.callback(client.close)
        try:
            store.identity()
            yield store
        except redis.RedisError as error:
            raise UserError(f"cannot use {store.place}: {one_line(error)}") from None
        except msgspec.DecodeError as error:
            raise UserError(f"{store.place} holds a damaged record: {error}") from None


def _archive(settings: Settings) -> Callable[[], "Archive"]:
    require_extra("archive", "lancedb", "the setting archive")
    options = s3_options(settings) if is_bucket(settings.archive) else None
    opening = threading.Lock()

    @cache
    def load() -> "Archive":
        from rerunwatch.daemon.archive.database import Database
        from rerunwatch.daemon.archive.reading import Archive

        return Archive(Database(str(settings.archive), options))

    def archive() -> "Archive":
        with opening:
            return load()

    return archive


def one_line(error: Exception) -> str:
    """Redis's reason, without the command that redis-py quotes before it."""
    if isinstance(error, MasterNotFoundError):  # it lists each Sentinel's options
        return "no Sentinel that answers knows of a working master by that name"
    return str(error).rpartition("caused error: ")[2].partition("\n")[0]


def _client(url: str, settings: Settings, options: dict[str, Any]) -> Any:
    if password := secret(settings.redis_password, settings.redis_password_file):
        options["password"] = password
    if settings.redis_ca_file:
        if not url.startswith("rediss"):
            raise UserError("redis_ca_file needs a redis_url that starts with rediss://")
        options["ssl_ca_certs"] = str(settings.redis_ca_file)
        # From Python 3.13 on, this flag refuses a home-made CA that states no key usage.
        options["ssl_exclude_verify_flags"] = [ssl.VERIFY_X509_STRICT]
    if url.startswith(sentinel.SCHEMES):
        password = secret(settings.sentinel_password, settings.sentinel_password_file)
        return sentinel.master_client(url, password, options | {"socket_connect_timeout": 5})
    try:
        if public_url(url).endswith("://") and not url.startswith("unix:"):
            raise ValueError("no host")
        client = redis.Redis.from_url(url, socket_connect_timeout=5, **options)
        client.connection_pool.make_connection()  # an unknown option in the query fails here
    except (ValueError, TypeError):
        raise UserError(
            "redis_url is not like redis://[user:password@]host:port/0, rediss://... or "
            "unix:///path (percent-encode the password)"
        ) from None
    return client
