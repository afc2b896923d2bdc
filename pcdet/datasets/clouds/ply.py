"""The polygon file format, through plyfile."""

import io
from pathlib import Path

import numpy as np

from pcdet.datasets.clouds.fields import check_count, from_records, read_header
from pcdet.extras import require


def read_ply(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        header = [words for words in read_header(file, "end_header") if words[0] not in ("comment", "obj_info")]
        # plyfile allocates whatever a header declares.
        counts = {words[1]: int(words[2]) for words in header if words[0] == "element" and len(words) == 3}
        if "vertex" not in counts:
            raise ValueError("it has no element called vertex")
        check_count(counts["vertex"])
        if max(counts.values()) > path.stat().st_size:
            raise ValueError(f"it is cut off: its header promises {max(counts.values()):,} rows")
        source: Path | io.BytesIO = path
        if ["format", "ascii"] in (words[:2] for words in header):
            # Text may have been edited by hand, and plyfile takes it only as a program writes it.
            source = io.BytesIO()
            source.writelines(f"{' '.join(words)}\n".encode() for words in header)
            source.writelines(line for line in file if line.strip())
            source.seek(0)
    return from_records(require("plyfile").PlyData.read(source)["vertex"].data)
