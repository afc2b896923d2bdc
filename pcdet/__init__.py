"""Active learning for LiDAR 3D detection. Each command is one call here, imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from pcdet.commands.benchmark import benchmark
    from pcdet.commands.check import check
    from pcdet.commands.configs import load_config
    from pcdet.commands.evaluate import evaluate
    from pcdet.commands.import_labels import import_labels
    from pcdet.commands.init import init
    from pcdet.commands.listing import list_names
    from pcdet.commands.predict import predict
    from pcdet.commands.report import report
    from pcdet.commands.select import select
    from pcdet.commands.show import show
    from pcdet.commands.simulate import simulate
    from pcdet.commands.study import study
    from pcdet.commands.test import test
    from pcdet.commands.train import train
    from pcdet.commands.train_active import train_active
else:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'pcdet' has no attribute '{name}'")
        module = {"load_config": "configs", "list_names": "listing"}.get(name, name)
        return getattr(import_module(f"pcdet.commands.{module}"), name)


__all__ = [
    "benchmark",
    "check",
    "evaluate",
    "import_labels",
    "init",
    "list_names",
    "load_config",
    "predict",
    "report",
    "select",
    "show",
    "simulate",
    "study",
    "test",
    "train",
    "train_active",
]
