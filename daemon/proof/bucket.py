"""Proof on an object store. Every call blocks."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache, cached_property
from math import inf
from typing import IO, Any

from rerunwatch.daemon.config.buckets import s3_options
from rerunwatch.daemon.config.extras import require_extra
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError

_TIMEOUTS = {"connect_timeout": "3s", "read_timeout": "20s", "timeout": "1h"}
_RETRIES = {"max_retries": 2, "retry_timeout": timedelta(seconds=5)}
_SHUNNED_S = 45.0  # after a failure, so that only the sender waits for a store that is away
_CODE = re.compile(r"<Code>(\w+)</Code>|status code: (\d+)")


class BucketError(UserError):
    """The object store is away, or refuses."""


class ProofBucket:
    def __init__(self, address: str, options: dict[str, str]) -> None:
        self._address, self._options = address, options
        self._failure = -inf, ""  # when, and why

    def copy(self, key: str, target: IO[bytes]) -> bool:
        """Whether there is such an object."""
        with self._asking():
            try:
                answer = self._store.get(key)
            except FileNotFoundError:
                return False
            target.writelines(answer.stream(1 << 20))
            return True

    def has(self, key: str) -> bool:
        with self._asking():
            try:
                return bool(self._store.head(key))
            except FileNotFoundError:
                return False

    def put(self, key: str, source: IO[bytes]) -> None:
        """The object appears whole or not at all."""
        with self._asking():
            self._store.put(key, source, max_concurrency=2)

    def files(self, folder: str) -> list[tuple[float, str, int]]:
        """When each was written, its name and its size."""
        with self._asking():
            found = self._store.list_with_delimiter(folder)["objects"]
        return [
            (each["last_modified"].timestamp(), each["path"].rpartition("/")[2], each["size"])
            for each in found
        ]

    def delete(self, keys: list[str]) -> None:
        if keys:
            with self._asking():
                self._store.delete(keys)

    def expect_answer(self) -> None:
        """Fail at once if the store has just done so."""
        since_s, cause = self._failure
        if time.monotonic() < since_s + _SHUNNED_S:
            raise BucketError(cause)

    @cached_property
    def _store(self) -> Any:
        from obstore.store import S3Store

        (bucket, _, prefix), options = self._address[5:].partition("/"), dict(self._options)
        client = _TIMEOUTS | ({"allow_http": "true"} if options.pop("allow_http", None) else {})
        return S3Store(
            bucket,
            prefix=prefix or None,
            config=options,
            client_options=client,
            retry_config=_RETRIES,
        )

    @contextmanager
    def _asking(self) -> Iterator[None]:
        from obstore import exceptions

        try:
            yield
        except (exceptions.BaseError, FileNotFoundError) as error:
            # A server's own words may quote the keys, so only its code is passed on.
            codes = [name or number for name, number in _CODE.findall(str(error))]
            cause = f"answers {' '.join(dict.fromkeys(codes))}" if codes else "does not answer"
            self._failure = time.monotonic(), f"the object store of proof_dir {cause}"
            raise BucketError(self._failure[1]) from None
        self._failure = -inf, ""


def proof_bucket(settings: Settings) -> ProofBucket:
    require_extra("s3", "obstore", "a proof_dir on an object store")
    return _shared(str(settings.proof_dir), tuple(s3_options(settings).items()))


@cache
def _shared(address: str, options: tuple[tuple[str, str], ...]) -> ProofBucket:
    """A process keeps its connections, and remembers a failure."""
    return ProofBucket(address, dict(options))
