"""Tables of ready-made cells, as text, CSV, Markdown and LaTeX. In each, a name stays the text that it is."""

import csv
import io
import re
import string
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

NOTHING = "–"
Row = Mapping[str, str | float | None]

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # After a row's end, these would be its options.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "-": "-{}",
    "–": "--{}",
    "−": "$-$",
    "±": r"$\pm$",
    "³": "$^3$",
    "ß": r"\ss{}",
    "ø": r"\o{}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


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
    """Format a number with a real minus sign, which a zero never gets."""
    sign, rest = ("+", form[1:]) if form.startswith("+") else ("", form)
    return f"{value:{sign}z{rest}}".replace("-", "−")


def share(part: int, whole: int) -> str:
    """A percentage never goes without its denominator."""
    return f"{part:,} of {whole:,}" + (f" ({part / whole:.1%})" if whole else "")


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 3600 else f"{seconds / 3600:.2f} h"


def as_csv(rows: Sequence[Row], columns: Iterable[str] = ()) -> str:
    """`columns` come first, and are there even if no row is."""
    header = list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_csv_cell, header))
    writer.writerows([_csv_cell(row.get(name)) for name in header] for row in rows)
    return text.getvalue()


def _csv_cell(value: str | float | None) -> str | float | None:
    if not isinstance(value, str):
        return round(value, 4) if isinstance(value, float) else value
    # A spreadsheet would run it as a formula. Some split cells at semicolons.
    return re.sub(r"(^|(?<=;))(?=[ \"]*[=+\-@'])", "'", printable(value))


def as_markdown(table: Table) -> str:
    header = [f"{group} {name}".strip() for group, name in zip(table.groups, table.header, strict=False)]
    head, *body = (" | ".join(map(_markdown, row)) for row in (header or table.header, *table.rows))
    rule = " | ".join([":--", *[":--" if table.prose else "--:"] * (len(table.header) - 1)])
    grid = "".join(f"| {line} |\n" for line in (head, rule, *body))
    return f"### {_markdown(table.title)}\n\n{grid}" + (f"\n{_markdown(table.note)}\n" if table.note else "")


def _markdown(text: str) -> str:
    """An underscore within a word needs no escape. A colon or a dot may make a link."""
    return re.sub(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", r"\\\g<0>", printable(text))


def as_latex(table: Table) -> str:
    """A float for the package booktabs."""
    head, *body = (" & ".join(map(_latex, row)) + r" \\" for row in (table.header, *table.rows))
    cells, rules, start = [], [], 1
    for name, width in table.spans():
        cells.append(rf"\multicolumn{{{width}}}{{c}}{{{_latex(name)}}}")
        rules += [rf"\cmidrule(lr){{{start}-{start + width - 1}}}"] if name else []
        start += width
    lines = [
        r"\begin{table*}[tp]",
        r"\centering\footnotesize" + r"\setlength{\tabcolsep}{3pt}" * bool(table.groups),
        rf"\caption{{{_latex(f'{table.title}. {table.note}'.strip())}}}\smallskip",
        rf"\begin{{tabular}}{{l{('l' if table.prose else 'r') * (len(table.header) - 1)}}}",
        r"\toprule",
        *([" & ".join(cells) + r" \\", " ".join(rules)] if cells else []),
        head,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "".join(f"{line}\n" for line in lines)


def _latex(text: str) -> str:
    return re.sub(r"-\{\}(?!-)", "-", "".join(map(_latex_sign, unicodedata.normalize("NFC", printable(text)))))


def _latex_sign(sign: str) -> str:
    """What pdfLaTeX has no letter for is spelt by its number."""
    if sign in _LATEX or sign.isascii():
        return _LATEX.get(sign, sign)
    letter, marks = (parts := unicodedata.normalize("NFD", sign))[0], parts[1:]
    if letter in string.ascii_letters and marks in _ACCENTS:
        return f"\\{_ACCENTS[marks]}{{{letter}}}"
    return f"(U+{ord(sign):04X})"
