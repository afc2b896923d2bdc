"""One module per detector."""

from typing import TYPE_CHECKING

from pcdet.registry import Registry

if TYPE_CHECKING:
    from pcdet.config.schema import Config
    from pcdet.models.detectors.base import Detector

DETECTORS: "Registry[Detector]" = Registry("detector", __name__, ["second", "second_iou", "pv_rcnn"])


def build_detector(config: "Config") -> "Detector":
    """An untrained detector on the CPU, whose weights depend on `config.seed` alone."""
    from pcdet.models.seeded import seeded  # Checking a config's names must not import torch.

    with seeded(config.seed):
        return DETECTORS[config.model.name](config.model, config.data)
