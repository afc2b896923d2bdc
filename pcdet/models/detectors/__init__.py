"""One module per detector."""

from typing import TYPE_CHECKING

from pcdet.registry import Registry

if TYPE_CHECKING:
    from pcdet.config.schema import Config
    from pcdet.models.detectors.base import Detector

DETECTORS: "Registry[Detector]" = Registry("detector", __name__, ["second", "second_iou", "pv_rcnn"])


def build_detector(config: "Config") -> "Detector":
    """An untrained detector on the CPU, whose weights depend on `config.seed` alone."""
    import torch

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        return DETECTORS[config.model.name](config.model, config.data)
