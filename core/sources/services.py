"""The services of a source, and choosing among them."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from rerunwatch.core.errors import MediaError

NO_VIDEO = "has no video (audio or data only)"
NOT_SENT = "lists video but sends none"
NOTHING = "has no video and no sound"
SOUND_NOT_SENT = "lists sound but sends none"
UNDECODABLE_SOUND = "has sound that does not decode"
SCRAMBLED = "is scrambled"
UNDECODABLE = "has video that does not decode"
# Turkish has two small letters for I, and ISO 6937 has one capital for eth and for d with a stroke.
_SAME_CAPITALS = str.maketrans("\u0131ð", "iđ", "\N{COMBINING DOT ABOVE}")


class AmbiguousService(MediaError):
    """More than one service fits the choice. The message lists them."""


@dataclass(frozen=True)
class Service:
    """One channel of a source. Whatever is not MPEG-TS has one, with no number, name or PID."""

    number: int | None = None  # the PID, in a transport stream that has no tables
    name: str = ""
    pid: int | None = None
    codec: str | None = None
    width: int | None = None
    height: int | None = None
    problem: str | None = None  # why it cannot be watched
    radio: bool = False  # it has sound alone, which `pid` and `codec` then describe

    @property
    def watchable(self) -> bool:
        return self.problem is None

    @property
    def label(self) -> str:
        return f"{self.number} ({self.name})" if self.name else str(self.number)


def number_in(choice: str) -> int | None:
    """The service number that a choice spells, in decimal or as 0x..., if it does."""
    try:
        return int(choice, 16 if choice.strip().lower().startswith("0x") else 10)
    except ValueError:
        return None


def choose(choice: str | None, services: Sequence[Service]) -> Service:
    """The service with this number or name; with no choice, the only one to be watched.

    Radio is not chosen by default from a multiplex that also has television.
    """
    if choice is None:
        if any(service.pid is not None and not service.radio for service in services):
            services = [service for service in services if not service.radio]
        found = [service for service in services if service.watchable]
        found = found or [service for service in services if service.problem == SCRAMBLED][:1]
        if not found:
            problems = {service.problem for service in services}
            telling = [each for each in (NOT_SENT, SOUND_NOT_SENT, NOTHING) if each in problems]
            raise MediaError(telling[0] if telling else NO_VIDEO)
        if len(found) > 1:
            raise AmbiguousService(f"carries several services; choose one of {_list(found)}")
        return found[0]
    found = [service for service in services if service.number == number_in(choice)]
    found = found or [service for service in services if _fold(service.name) == _fold(choice)]
    if not found:
        raise MediaError(f"has no service {choice!r}; it carries {_list(services) or 'none'}")
    if len(found) > 1:
        raise AmbiguousService(f"has several services named {choice!r}: {_list(found)}")
    return found[0]


def _list(services: Sequence[Service]) -> str:
    return ", ".join(service.label for service in services)


def _fold(name: str) -> str:
    folded = "".join(unicodedata.normalize("NFKC", name).casefold().split())
    return folded.translate(_SAME_CAPITALS)
