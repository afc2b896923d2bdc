"""Names that people type, in which letter case does not count."""

import unicodedata
from collections.abc import Callable, Iterable


def folded(name: str) -> str:
    """What all spellings of a name share. macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name).casefold()


def speller(known: Iterable[str]) -> Callable[[str], str]:
    """A function that spells a name as `known` first does. Known names and unknown ones stay as they are."""
    exact = dict.fromkeys(known)
    spellings = {folded(name): name for name in reversed(exact)}
    return lambda name: name if name in exact else spellings.get(folded(name), name)
