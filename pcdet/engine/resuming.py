"""The state that lets a training go on from its last finished epoch."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from pcdet.config.schema import Config
from pcdet.engine.checkpoints import host_copy, read_checkpoint, restore_weights, snapshot, write_checkpoint
from pcdet.engine.inputs import InputRecord
from pcdet.engine.optimising import Optimiser
from pcdet.errors import UserError
from pcdet.models.base import Detector

EpochLog = Mapping[str, float]
"""An epoch's mean losses and last learning rate, by name."""


class EpochSaver:
    """Keeps a checkpoint with the optimiser's state in `path`. Writing overlaps with the next epoch."""

    def __init__(self, path: Path, detector: Detector, trained_input: InputRecord, optimiser: Optimiser) -> None:
        self._path = path
        self._detector, self._input = detector, trained_input
        self._optimiser = optimiser
        self._writer = ThreadPoolExecutor(max_workers=1)
        self._writes: list[Future] = []

    def restore(self, config: Config) -> list[EpochLog]:
        """Load what was saved, if anything, and return the logs of its epochs."""
        if not self._path.exists():
            return []
        try:
            saved = read_checkpoint(self._path)
            restore_weights(self._detector, saved, config, self._path)
            for name, tensor in self._optimiser.state().items():
                tensor.copy_(saved["optimiser"][name])
            return list(saved["epochs"])
        except (UserError, KeyError):
            raise UserError(f"{self._path} is damaged. Delete it to start this training again.") from None

    def save(self, epochs: Sequence[EpochLog]) -> None:
        contents = snapshot(self._detector, self._input) | {
            "optimiser": host_copy(self._optimiser.state()),
            "epochs": list(epochs),
        }
        # Where epochs outrun the disk, a write that has not begun gives way to this newer one.
        self._writes = [write for write in self._writes if not write.cancel()]
        self._writes.append(self._writer.submit(write_checkpoint, self._path, contents))

    def check(self) -> None:
        """Raise the error of a write that has failed, without waiting for any."""
        while self._writes and self._writes[0].done():
            self._writes.pop(0).result()

    def close(self) -> None:
        """Wait until the last saved epoch is on disk."""
        self._writer.shutdown()
        self.check()
