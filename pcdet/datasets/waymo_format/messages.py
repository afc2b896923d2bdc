"""The fields of Waymo's protobuf messages that pcdet uses. Others are skipped in parsing."""

from functools import cache
from typing import Any

from pcdet.extras import require

BOX_FIELDS = ("x", "y", "z", "length", "width", "height", "heading")

# Field: number, then type; in brackets if repeated. Packed floats are declared as the bytes that they are.
_SCHEMA: dict[str, dict[str, tuple[int, str]]] = {
    "Transform": {"values": (1, "[double]")},
    "Shape": {"dims": (1, "[int32]")},
    "Matrix": {"data": (1, "bytes"), "shape": (2, "Shape")},
    "Calibration": {
        "name": (1, "int32"),
        "inclinations": (2, "[double]"),
        "lowest": (3, "double"),
        "highest": (4, "double"),
        "extrinsic": (5, "Transform"),
    },
    "Context": {"name": (1, "bytes"), "calibrations": (3, "[Calibration]")},
    "Return": {"image": (2, "bytes"), "projections": (3, "bytes"), "pixel_poses": (4, "bytes")},
    "Laser": {"name": (1, "int32"), "first": (2, "Return"), "second": (3, "Return")},
    "Box": {name: (number, "double") for name, number in zip(BOX_FIELDS, (1, 2, 3, 5, 4, 6, 7), strict=True)},
    "Label": {"box": (1, "Box"), "type": (3, "int32"), "difficulty": (5, "int32"), "points": (7, "int32")},
    "Frame": {
        "context": (1, "Context"),
        "timestamp": (2, "int64"),
        "pose": (3, "Transform"),
        "lasers": (5, "[Laser]"),
        "labels": (6, "[Label]"),
    },
    "Object": {
        "label": (1, "Label"),
        "score": (2, "float"),
        "in_zone": (3, "bool"),
        "context": (4, "bytes"),
        "timestamp": (5, "int64"),
        "camera": (6, "int32"),
    },
    "Objects": {"objects": (1, "[Object]")},
}


def new_message(name: str, **fields: object) -> Any:
    return _classes(False)[name](**fields)


def parse(name: str, data: bytes, *, as_columns: bool = False) -> Any:
    """With `as_columns`, repeated messages merge into one, whose every field lists the values that were present."""
    try:
        return _classes(as_columns)[name].FromString(data)
    except require("google.protobuf.message").DecodeError:
        raise ValueError(f"the bytes are no Waymo {name} message") from None


@cache
def _classes(as_columns: bool) -> dict[str, Any]:
    descriptors = require("google.protobuf.descriptor_pb2")
    field_type = descriptors.FieldDescriptorProto
    file = descriptors.FileDescriptorProto(name="waymo.proto")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for field_name, (number, declared) in fields.items():
            kind = declared.strip("[]")
            repeated = kind not in _SCHEMA if as_columns else kind != declared
            field = message.field.add(name=field_name, number=number)
            field.label = field_type.LABEL_REPEATED if repeated else field_type.LABEL_OPTIONAL
            if kind in _SCHEMA:
                field.type, field.type_name = field_type.TYPE_MESSAGE, kind
            else:
                field.type = getattr(field_type, f"TYPE_{kind.upper()}")
            if field_name == "score" and not repeated:
                field.default_value = "1"
    pool = require("google.protobuf.descriptor_pool").DescriptorPool()
    return require("google.protobuf.message_factory").GetMessages([file], pool)
