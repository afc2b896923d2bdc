"""Packages for annotation tools, and the exports that come back from them. One module per format."""

from typing import TYPE_CHECKING

from pcdet.registry import Registry

if TYPE_CHECKING:
    from pcdet.interop.annotations.base import Tool

# Plain text is last, since the others' folders may hold notes.
TOOLS: "Registry[Tool]" = Registry("annotation tool", __name__, ["cvat", "labelcloud", "sustechpoints", "text"])
