"""Loading a config, ours or OpenPCDet's, with every name in it looked up."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pcdet.config.inheritance import find_config, inherit
from pcdet.config.layers import Layer, look_up
from pcdet.config.loading import build_config, stack
from pcdet.config.overrides import Override, parse_override, steps_last
from pcdet.config.problems import Problem, Problems, refuse
from pcdet.config.schema import IMPORTS, Config
from pcdet.config.yaml_text import read_layer
from pcdet.datasets import DATASETS
from pcdet.errors import UserError
from pcdet.interop.openpcdet_config import is_openpcdet, translate_config
from pcdet.models.detectors import DETECTORS
from pcdet.run_files import is_run


def load_config(source: str | Path, overrides: Sequence[str] = ()) -> Config:
    """Read a YAML file or a packaged config such as `kitti/pv_rcnn_crb`, then apply `key=value` overrides."""
    path = find_config(source)
    return resolve(path, read_files(path), steps_last(map(parse_override, overrides)))


def read_files(path: Path) -> list[Layer]:
    """What a config's bases say, and then what it says itself."""
    layer = read_layer(path)
    return [translate_config(path, layer)] if is_openpcdet(layer) else inherit(path, layer)


def resolve(path: Path, files: Sequence[Layer], overrides: Sequence[Override]) -> Config:
    layers = stack(files, overrides)
    config = build_config(layers)
    _look_up_names(config, layers)
    return _with_imports(config, path, files[-1])


def _with_imports(config: Config, path: Path, layer: Layer) -> Config:
    """A run's config.yaml brings the run's labels, wherever the run has moved. Other clouds may reuse their ids."""
    imports, root = path.with_name(IMPORTS), look_up(layer.settings, ("data", "root"))
    has_exchanged = any(imports.glob("[0-9]*")) or any(path.parent.glob("round_[1-9]*/request.json"))
    has_imports = is_run(path.parent) and has_exchanged
    if config.data.imports or not has_imports or Path(str(root)).resolve() != config.data.root.resolve():
        return config
    return config.with_imports(imports.resolve())


def _look_up_names(config: Config, layers: Sequence[Layer]) -> None:
    # The strategies import NumPy, which a mistake found before this point need not wait for.
    from pcdet.strategies import STRATEGIES, create_strategy
    from pcdet.strategies.plugins import load_plugins

    with _blaming(layers, "plugins"):
        load_plugins(config.plugins)
    for key, registry, name in (
        ("data.name", DATASETS, config.data.name),
        ("model.name", DETECTORS, config.model.name),
        ("active.strategy.name", STRATEGIES, config.active.strategy.name),
    ):
        with _blaming(layers, key, label=f"{key}: "):
            registry.check(name)
    with _blaming(layers, "active.strategy.name"):
        create_strategy(config)


@contextmanager
def _blaming(layers: Sequence[Layer], key: str, label: str = "") -> Iterator[None]:
    """Put the place where a setting was written in front of the block's complaints."""
    try:
        yield
    except Problems as error:
        refuse(error.problems, layers)
    except UserError as error:
        refuse([Problem.of(f"{label}{error}", key)], layers)
