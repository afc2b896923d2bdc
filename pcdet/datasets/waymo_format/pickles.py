"""Pickles of plain data and NumPy arrays, read without calling anything that they name.

NumPy's own constructors are not on the list: handed bytes and an object dtype, they would make pointers of them.
"""

import io
import pickle
import pickletools
import re
from pathlib import Path
from typing import Any

import numpy as np

MAX_BYTES = 256 << 20


class _Dtype:
    def __init__(self, code: str, *flags: bool) -> None:
        self.code, self.order = code, "="

    def __setstate__(self, state: tuple) -> None:
        self.order = state[1]


class _Array:
    """Becomes a real one in `np.asarray`."""

    def __init__(self, *placeholders: object) -> None:
        pass

    def __setstate__(self, state: tuple) -> None:
        _, self.shape, self.kind, self.fortran, self.data = state

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self.kind.code.startswith("O"):
            flat = np.array([item if isinstance(item, str | int | float) else "" for item in self.data])
        elif re.fullmatch(r"[<>|=][biufUS]\d{1,4}", code := self.kind.order + self.kind.code):
            flat = np.frombuffer(self.data, code)
        else:
            raise ValueError(f"it holds an array of type {code[:20]!r}")
        return np.asarray(flat.reshape(self.shape, order="F" if self.fortran else "C"), dtype)


def _from_buffer(data: bytes, kind: _Dtype, shape: tuple, order: str) -> _Array:
    array = _Array()
    array.__setstate__((1, shape, kind, order == "F", data))
    return array


def _scalar(kind: _Dtype, data: bytes) -> object:
    return np.asarray(_from_buffer(data, kind, (), "C")).item()


_STAND_INS = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    # Protocol 2 has no bytes of its own.
    "_codecs.encode": lambda text, _: text.encode("latin-1"),
    "__builtin__.bytes": lambda: b"",
}


class _AsksToRun(ValueError):
    pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if stand_in := _STAND_INS.get(f"{module.replace('._core.', '.core.')}.{name}"):
            return stand_in
        raise _AsksToRun(f"it asks to run {f'{module}.{name}'[:80]!r}, but may hold only plain data and arrays")


def load_plain(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is over the limit of {MAX_BYTES >> 20} MiB")
    data = path.read_bytes()
    try:
        # The unpickler allocates whatever a length or a place in its memo says. This reads no more than is there.
        for count, (operation, argument, _) in enumerate(pickletools.genops(data)):
            if operation.name.endswith("PUT") and argument > count:  # type: ignore[operator]
                raise pickle.UnpicklingError("its memo is damaged")
        return _Unpickler(io.BytesIO(data)).load()
    except _AsksToRun:
        raise
    except Exception as error:  # A damaged pickle can raise almost anything.
        raise ValueError(f"it is cut off, or no pickle ({error})") from None
