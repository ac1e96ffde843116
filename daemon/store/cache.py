"""The parts of signatures that are fetched from Redis when matching needs them."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping

# A key's part by name. Empty if Redis no longer has it, and None if Redis cannot be asked.
Fetch = Callable[[str, str], bytes | None]


class Cache:
    """Keeps the parts that were used last, within a size. Only one thread may use it."""

    def __init__(self, fetch: Fetch, limit_bytes: float) -> None:
        self.fetch, self.limit_bytes = fetch, limit_bytes
        self.bytes = 0
        self.unreached = 0  # how often a part was needed while Redis could not be asked
        self._kept: OrderedDict[tuple[str, str], StoredParts] = OrderedDict()

    def keep(self, parts: "StoredParts", name: str, part: bytes) -> None:
        parts.loaded[name] = part
        self._kept[parts.key, name] = parts
        self.bytes += len(part)
        while self.bytes > self.limit_bytes and len(self._kept) > 1:
            (_, oldest), owner = self._kept.popitem(last=False)
            self.bytes -= len(owner.loaded.pop(oldest))

    def touch(self, parts: "StoredParts", name: str) -> None:
        if self._kept.get((parts.key, name)) is parts:
            self._kept.move_to_end((parts.key, name))

    def forget(self, parts: "StoredParts") -> None:
        """Their key is gone. What is loaded stays with them, since they may be on air."""
        parts.gone = True
        for name, part in parts.loaded.items():
            if self._kept.pop((parts.key, name), None) is not None:
                self.bytes -= len(part)


class StoredParts(Mapping[str, bytes]):
    """One key's parts. A part that cannot be had is a KeyError."""

    __slots__ = ("_cache", "_names", "gone", "key", "loaded")

    def __init__(self, cache: Cache, key: str, names: tuple[str, ...]) -> None:
        self._cache, self.key, self._names = cache, key, names
        self.loaded: dict[str, bytes] = {}
        self.gone = False

    def __getitem__(self, name: str) -> bytes:
        if (part := self.loaded.get(name)) is not None:
            self._cache.touch(self, name)
        elif part := b"" if self.gone else self._cache.fetch(self.key, name):
            self._cache.keep(self, name, part)
        else:
            self._cache.unreached += part is None
            raise KeyError(name)
        return part

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
