"""Point clouds in the formats that sensors and their tools write."""

from pcdet.datasets.clouds.pcd import write_pcd
from pcdet.datasets.clouds.reading import SUFFIXES, Cloud, read_cloud

__all__ = ["SUFFIXES", "Cloud", "read_cloud", "write_pcd"]
