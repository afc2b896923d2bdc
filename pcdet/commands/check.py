"""Looking a data set over before training."""

from pcdet.config.schema import Config
from pcdet.survey.inspection import Inspection, inspect


def check(config: Config) -> Inspection:
    """Read every cloud and label file. What would stop a run is in the report's `stops`, and is not raised."""
    return inspect(config)
