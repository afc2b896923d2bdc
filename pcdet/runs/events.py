"""TensorBoard logs."""

import shutil
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary


class EventLog:
    """Owns a folder, and starts it afresh from `history`, so that a resumed run logs no step twice."""

    def __init__(self, folder: Path, history: Iterable[tuple[int, Mapping[str, float]]]) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        # Unlike SummaryWriter, this starts no thread for the data loader to fork.
        self._writer = EventsWriter(str(folder.absolute() / "events"))
        for step, scalars in history:
            self.add(step, scalars)

    def add(self, step: int, scalars: Mapping[str, float]) -> None:
        summary = Summary(value=[Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()])
        self._writer.write_event(Event(wall_time=time.time(), step=step, summary=summary))
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
