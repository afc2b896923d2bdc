"""Tables of ready-made cells, shown as text or in a page."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

NOTHING = "–"


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    groups: Sequence[str] = ()
    """A heading above each of the header's cells. Equal neighbours share one."""
    prose: bool = False
    """Its cells are words, not figures."""

    def spans(self) -> list[tuple[str, int]]:
        return [(name, len(list(cells))) for name, cells in groupby(self.groups)]

    def __str__(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        aligned = ("  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]) for first, *rest in lines)
        return "\n".join([self.title, *aligned])


def printable(text: str) -> str:
    """On one line, with no character that a page, a figure or UTF-8 cannot hold."""
    return text if text.isprintable() else "".join(sign if sign.isprintable() else " " for sign in text)


def number(value: float, form: str) -> str:
    """With a real minus sign, and never on a zero."""
    sign, rest = ("+", form[1:]) if form.startswith("+") else ("", form)
    return f"{value:{sign}z{rest}}".replace("-", "−")


def share(part: int, whole: int) -> str:
    """A percentage never goes without its denominator."""
    return f"{part:,} of {whole:,}" + (f" ({part / whole:.1%})" if whole else "")


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 3600 else f"{seconds / 3600:.2f} h"
