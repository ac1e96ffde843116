"""What a search box finds."""

import unicodedata
from collections.abc import Callable
from functools import lru_cache


def searcher(typed: str) -> Callable[..., bool]:
    """Whether each word is in one of some texts, whatever its letter case and accents."""
    words = _plain(typed).split()
    return lambda *texts: not words or all(word in _plain(" ".join(texts)) for word in words)


@lru_cache(maxsize=20_000)
def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text).casefold().replace("\u2019", "'")
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
