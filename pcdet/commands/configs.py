"""Loading a config, ours or OpenPCDet's."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

from pcdet.config.inheritance import find_config, inherit
from pcdet.config.layers import ConfigLayer
from pcdet.config.loading import resolve
from pcdet.config.overrides import Override, parse_override, steps_last
from pcdet.config.schema import Config
from pcdet.config.yaml_text import read_layer
from pcdet.interop.openpcdet_config import is_openpcdet, names_their_key, translate_config, translate_override
from pcdet.run_files import is_run


def load_config(source: str | Path, overrides: Sequence[str] = ()) -> Config:
    """Read a YAML file or a packaged config such as `kitti/pv_rcnn_crb`, then apply `key=value` overrides."""
    path = find_config(source)
    files, parsed = read_with_overrides(path, overrides)
    config = resolve(files, steps_last(parsed))
    if not is_run(path.parent):
        return config
    from pcdet.commands.run_configs import as_run_sees_it  # Any other config need not wait for its imports.

    return as_run_sees_it(config, path.parent)


def read_with_overrides(path: Path, overrides: Sequence[str]) -> tuple[list[ConfigLayer], list[Override]]:
    """A config's layers, and the overrides to lay over them. Those in OpenPCDet's terms come back in ours."""
    parsed = list(map(parse_override, overrides))
    theirs = list(filter(names_their_key, parsed))
    if theirs and is_openpcdet(layer := read_layer(path)):
        return [translate_config(path, layer, theirs)], list(filterfalse(names_their_key, parsed))
    return read_files(path), [translate_override(one) if one in theirs else one for one in parsed]


def read_files(path: Path) -> list[ConfigLayer]:
    """What a config's bases say, and then what it says itself."""
    layer = read_layer(path)
    if is_run(path.parent):
        from pcdet.runs.migration import has_every_key

        layer = replace(layer, is_base=has_every_key(path.parent))
    return [translate_config(path, layer)] if is_openpcdet(layer) else inherit(path, layer)
