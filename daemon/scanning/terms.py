"""What all sections of one scan have in common, and how another process comes by it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from msgspec import structs

from rerunwatch.daemon.config.settings import Settings, load_settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.library.catalogue import Catalogue, load_catalogue
from rerunwatch.daemon.store.connection import Store, open_store
from rerunwatch.daemon.store.libraries import library_name
from rerunwatch.daemon.store.references import References, Revision

_SENT_SETTINGS = "skim", "proof", "clips", "clips_mb"  # all that a section goes by
_HOW = "Give each worker the RERUNWATCH_REDIS_URL and any password of the Redis that `scan` uses"


_loaded: dict[tuple[Revision, str], Catalogue] = {}  # this process's one library
_stores = ExitStack()  # which it fetches its parts from


@dataclass(frozen=True)
class ScanTerms:
    settings: Settings
    revision: Revision  # of the library. It starts with the store's identity
    library: str  # its name
    service: str | None = None
    is_stored: bool = False
    keeps_history: bool = False
    is_for_cluster: bool = False

    def for_cluster(self, store: Store) -> Self:
        """Without any secret. An address of Redis is left out if it has room for one."""
        url = f"unix://{store.private.socket_path}" if store.private else self.settings.redis_url
        public = None if {"@", "?"} & set(url or "") else url
        sent = {name: getattr(self.settings, name) for name in _SENT_SETTINGS}
        return replace(self, settings=Settings(**sent, redis_url=public), is_for_cluster=True)

    def share(self, catalogue: Catalogue) -> None:
        """Let the sections that this process or its forks read use a library that it has loaded."""
        _loaded.clear()
        _loaded[self.revision, self.library] = catalogue

    def catalogue(self) -> Catalogue:
        if (self.revision, self.library) not in _loaded:
            _loaded.clear()
            _stores.close()
            catalogue = load_catalogue(References(self._open_store()))
            if library_name(catalogue.sought()) != self.library:
                raise UserError("the library changed meanwhile: try again")
            self.share(catalogue)
        return _loaded[self.revision, self.library]

    @contextmanager
    def proof_settings(self) -> Iterator[Settings]:
        """A cluster's worker keeps nothing: it sends its clips back."""
        if not (self.is_for_cluster and self.settings.clips):
            yield self.settings
            return
        with TemporaryDirectory(prefix="rerunwatch-") as folder:
            yield structs.replace(self.settings, data_dir=Path(folder))

    def _open_store(self) -> Store:
        if not self.is_for_cluster:
            return _stores.enter_context(open_store(self.settings))
        try:
            own = load_settings()
            if not (url := own.redis_url or self.settings.redis_url):
                raise UserError("an address that may hold a password is not sent to it")
            store = _stores.enter_context(open_store(structs.replace(own, redis_url=url)))
            if References(store).revision()[0] != self.revision[0]:
                raise UserError(f"{store.place} is another one")
        except UserError as error:
            raise UserError(f"a worker cannot load the library: {error}. {_HOW}") from None
        return store
