"""The small JSON files in which a run keeps its state."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from pcdet.errors import UserError
from pcdet.files import read_text, write_text

_MAX_CHARACTERS = 10**9
"""A record may hold every box of a training set."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(read_text(path, _MAX_CHARACTERS))
        except ValidationError:
            raise UserError(f"{path} is damaged. Restore it, or choose another --output.") from None

    def write(self, path: Path) -> None:
        write_text(path, self.model_dump_json(indent=1) + "\n")


class Version(Record):
    """All that must be read of a file before its format is known."""

    format_version: int


def format_of(path: Path, newest: int) -> int:
    if not 1 <= (version := Version.read(path).format_version) <= newest:
        raise UserError(f"{path} is of format {version}, but this pcdet reads up to {newest}. Upgrade pcdet.")
    return version
