"""The error that a user can put right."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class UserError(Exception):
    """A mistake in a file or setting. The message names it, its cause and the remedy; the command line exits 2."""


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    """A question that points from a wrong name to the nearest valid one, or nothing if none is near."""
    by_lower_case = {choice.lower(): choice for choice in valid}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    return f"Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that names the nearest valid name, or else all of them."""
    choices = list(dict.fromkeys(valid))
    return did_you_mean(name, choices) or f"Choose from: {', '.join(choices)}."


def sample_of(ids: Sequence[str]) -> str:
    """The first few ids, for a message."""
    return ", ".join(ids[:3]) + (", ..." if len(ids) > 3 else "")


@contextmanager
def judging(override: str = "set data.judge=false") -> Iterator[None]:
    """Around checks that go by what is usual. Unusual data may be right, so a refusal says how to overrule it."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{error} If all is as it should be, {override}.") from None
