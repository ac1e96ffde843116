"""Finding out what a source carries."""

import os
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.mpegts.multiplex import Multiplex
from rerunwatch.core.sources.services import Service
from rerunwatch.core.sources.source import Source
from rerunwatch.core.sources.track import Track

_PACKETS_FOR_EACH_SERVICE = 300  # more than the longest group of pictures


def probe(
    url: str | os.PathLike[str], *, timeout_s: float = 10.0, sound: bool = False
) -> list[Service]:
    """A source's services. One that cannot be watched says why in its `problem`.

    With `sound`, radio can be watched too. Raises `MediaError` if no service can be found at all.
    """
    with _EveryService(url, timeout_s=timeout_s, sound=sound) as source, suppress(MediaError):
        sent = [track for track in source.tracks if track.service.watchable]
        for _ in islice(source.packets(), _PACKETS_FOR_EACH_SERVICE * len(sent)):
            if all(track.stream for track in sent):
                break
    return [replace(track.service, problem=track.problem) for track in source.tracks]


class _EveryService(Source):
    """A source that takes every service it finds, and opens even if none can be watched."""

    _has_services = False

    def _survey(self, multiplex: Multiplex) -> None:
        multiplex.survey(self.tracks if self._has_services else [])
        if not self._has_services and (services := multiplex.services()):
            self.tracks = [Track(str(service.number)) for service in services]
            self._has_services = True

    def _wait_for_video(self) -> None:
        try:
            super()._wait_for_video()
        except MediaError:
            if not self._has_services:
                raise
