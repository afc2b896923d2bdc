"""Loading a config, ours or OpenPCDet's, with every name in it looked up."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pcdet.config.inheritance import find_config, inherit
from pcdet.config.loading import build_config, stack
from pcdet.config.problems import Problem, refuse
from pcdet.config.schema import Config
from pcdet.config.yaml_text import read_layer
from pcdet.datasets import DATASETS
from pcdet.errors import UserError
from pcdet.interop.openpcdet_config import is_openpcdet, translate_config
from pcdet.models.detectors import DETECTORS
from pcdet.strategies import create_strategy


def load_config(source: str | Path, overrides: Sequence[str] = ()) -> Config:
    """Read a YAML file or a packaged config such as `kitti/pv_rcnn_crb`, then apply `key=value` overrides."""
    path = find_config(source)
    layer = read_layer(path)
    files = [translate_config(path, layer)] if is_openpcdet(layer) else inherit(path, layer)
    layers = stack(files, overrides)
    config = build_config(layers)
    refuse(_unknown_names(config), layers)
    return config


def _unknown_names(config: Config) -> Iterator[Problem]:
    # The strategy goes first: it loads the plugins, which may register the others too.
    checks: dict[str, Callable[[], object]] = {
        "active.strategy": lambda: create_strategy(config),
        "model.name": lambda: DETECTORS.check(config.model.name),
        "data.name": lambda: DATASETS.check(config.data.name),
    }
    for key, check in checks.items():
        try:
            check()
        except UserError as error:
            yield Problem.of(f"{key}: {error}", key)
