"""Looking a data set over before training."""

from pcdet.config.schema import Config
from pcdet.datasets.base import open_dataset
from pcdet.errors import UserError
from pcdet.progress import collecting_warnings
from pcdet.survey.findings import Finding, find_all, listed
from pcdet.survey.inspection import Inspection
from pcdet.survey.tally import tally_frames


def check(config: Config) -> Inspection:
    """Read every cloud and label file. What would stop a run is in the report's `stops`, and is not raised."""
    with collecting_warnings("pcdet.datasets", quietly=True) as warnings:
        try:
            dataset = open_dataset(config.data)
        except UserError as error:
            return Inspection({}, None, None, (Finding(str(error), stops=True),))
        frames = tally_frames(dataset)
    findings = *listed(warnings, stops=False), *find_all(config, dataset, frames)
    return Inspection.of(frames, config.data.classes, findings)
