"""One HTML page that needs no other file and no network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined

from pcdet.reports.tables import Table, printable


@dataclass(frozen=True)
class Picture:
    svg: str
    caption: str
    files: Mapping[str, bytes] = field(default_factory=dict)
    """The same picture in other formats, which lie beside the page."""


@dataclass(frozen=True)
class Note:
    text: str
    items: Sequence[str] = ()
    warning: bool = False

    def __str__(self) -> str:
        return "\n  ".join(map(printable, [self.text, *self.items]))


@dataclass(frozen=True)
class Listing:
    """Folded away until it is asked for."""

    title: str
    text: str


Block = Table | Picture | Note | Listing
Kind = TypeVar("Kind", bound=Block)


@dataclass(frozen=True)
class PageSection:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class PagePart:
    """A title and all that comes under it."""

    title: str
    lead: Sequence[Note]
    sections: Sequence[PageSection]
    simulated: bool = False

    def blocks(self, kind: type[Kind]) -> list[Kind]:
        return [block for section in self.sections for block in section.blocks if isinstance(block, kind)]


def render(parts: Sequence[PagePart], files: Sequence[str] = ()) -> str:
    """`files` lie beside the page, which links to them."""
    templates = Environment(loader=PackageLoader("pcdet", "reports"), autoescape=True, undefined=StrictUndefined)
    templates.filters["kind"] = lambda block: type(block).__name__
    page = templates.get_template("page.html.jinja").render(parts=parts, files=files)
    return "\n".join(map(printable, page.split("\n")))
