"""Training a new detector on labelled frames."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any

import torch

from pcdet.config.schema import Config
from pcdet.datasets.base import Scans
from pcdet.datasets.samples import TrainingSamples
from pcdet.engine.checkpoints import snapshot, write_checkpoint
from pcdet.engine.inference import read_frames
from pcdet.engine.inputs import InputRecord
from pcdet.engine.optimising import Diverged, LossMonitor, Optimiser
from pcdet.engine.prefetching import load_batches
from pcdet.engine.pretrained import starting_detector
from pcdet.engine.processes.jobs import has_followers, on_followers
from pcdet.engine.processes.replicas import Learner, Replica
from pcdet.engine.resuming import EpochLog, EpochSaver
from pcdet.engine.runtime import Runtime
from pcdet.engine.schedule import Schedule, Step, one_cycle
from pcdet.errors import UserError
from pcdet.launch import Place
from pcdet.models.base import Detector
from pcdet.progress import track
from pcdet.run_files import CHECKPOINT
from pcdet.runs.events import EventLog
from pcdet.runs.status import record_versions
from pcdet.seeding import derive_seed
from pcdet.structures.batches import Frames, Targets
from pcdet.structures.boxes import Labels
from pcdet.structures.outputs import Losses

logger = logging.getLogger(__name__)

LAST_EPOCH = "last_epoch.pth"
_CALIBRATION_FRAMES = 32


def train_detector(
    config: Config,
    scans: Scans,
    labelled: Mapping[str, Labels],
    folder: Path,
    runtime: Runtime,
    round_index: int = 0,
    after_step: Callable[[int], None] = lambda steps_left: None,
) -> Path:
    """Train from the start, or go on from what `folder` holds. Returns the finished checkpoint's path."""
    checkpoint, last_epoch = folder / CHECKPOINT, folder / LAST_EPOCH
    if not checkpoint.exists():
        try:
            contents = _train(config, scans, labelled, folder, runtime, round_index, after_step)
        except Diverged as error:
            kept = f"The last good checkpoint is {last_epoch}." if last_epoch.exists() else "No epoch had finished."
            raise UserError(
                f"Training stopped: {error}. {kept} Look for extreme values in those frames' points and labels, "
                "or lower train.learning_rate. Then start a new --output."
            ) from None
        write_checkpoint(checkpoint, contents)
    last_epoch.unlink(missing_ok=True)
    return checkpoint


def _train(
    config: Config,
    scans: Scans,
    labelled: Mapping[str, Labels],
    folder: Path,
    runtime: Runtime,
    round_index: int,
    after_step: Callable[[int], None],
) -> dict[str, Any]:
    detector = starting_detector(config).place(runtime.device, runtime.dtype).train()
    some = calibration_ids(sorted(labelled))
    detector.calibrate(read_frames(scans, config.data.range, some))
    trained_input = InputRecord.of(config.data, scans, some)
    optimiser = Optimiser(detector, config.train, runtime.dtype)
    saver = EpochSaver(folder / LAST_EPOCH, detector, trained_input, optimiser)
    partial_ids = {frame_id for frame_id, labels in labelled.items() if not labels.is_whole}
    schedule = Schedule(labelled, config.train, config.seed, round_index, partial_ids)
    if logs := saver.restore(config):
        logger.info("Resuming after epoch %d of %d.", len(logs), schedule.epochs)

    samples = TrainingSamples(scans, labelled, config, round_index)
    remaining = _Epochs(config, runtime, round_index, schedule, samples, first_epoch=len(logs))
    events = EventLog(folder / "tensorboard", enumerate(logs, start=1))
    record_versions(folder, str(runtime))

    def check_and_report(steps_left: int) -> None:
        saver.check()
        after_step(steps_left)

    results = remaining.run(_learner(detector, config.train.batch_size), optimiser, check_and_report)
    with (
        closing(saver),
        closing(events),
        closing(results),
        on_followers(partial(_follow, remaining, detector, optimiser)),
    ):
        for log in results:
            logs.append(log)
            saver.save(logs)
            events.add(len(logs), log)
    return snapshot(detector, trained_input)


def calibration_ids(ids: Sequence[str]) -> Sequence[str]:
    return ids[:: len(ids) // _CALIBRATION_FRAMES + 1]


@dataclass(frozen=True, eq=False)
class _Epochs:
    """The epochs that are left. Every process runs them, and none of this touches the run's folder."""

    config: Config
    runtime: Runtime
    round_index: int
    schedule: Schedule
    samples: TrainingSamples
    first_epoch: int

    def run(
        self, learner: Learner, optimiser: Optimiser, after_step: Callable[[int], None] = lambda steps_left: None
    ) -> Generator[EpochLog, None, None]:
        schedule, epochs = self.schedule, range(self.first_epoch, self.schedule.epochs)
        steps_left = range(self.first_epoch * schedule.epoch_length, schedule.steps)
        passes, to_load = tee(chain(chain.from_iterable(map(schedule.epoch, epochs)), schedule.statistics_passes()))
        learner.prepare(schedule.batch_sizes())
        load = partial(make_batch, self.samples, schedule.epochs)
        batches = load_batches(load, map(learner.share, to_load), self.runtime)
        results = _compute_losses(learner, passes, batches, self.config.seed, self.round_index)

        with closing(batches), track(steps_left, "Training") as bar:
            for epoch in epochs:
                watch = LossMonitor()
                length = min(schedule.epoch_length, schedule.steps - epoch * schedule.epoch_length)
                for step, losses in islice(results, length):
                    rate, beta1 = one_cycle(step.number, schedule.steps, self.config.train)
                    watch.add(step, optimiser.step(losses, rate, beta1))
                    bar.update()
                    after_step(schedule.steps - step.number - 1)
                yield (log := watch.means() | {"learning_rate": rate})
                bar.set_postfix_str(f"epoch {epoch + 1}/{schedule.epochs}, loss {log['loss/total']:.3f}", refresh=False)
            estimate_statistics(learner.detector, lambda: next(results), len(schedule.statistics_passes()))
        learner.pool_statistics()


def _learner(detector: Detector, batch_size: int) -> Learner:
    if not has_followers():
        return Learner(detector)
    if batch_size % (size := Place.here().size):
        logger.warning(
            "train.batch_size, %d, is the total. A multiple of %d would keep all processes busy.", batch_size, size
        )
    return Replica(detector)


def _follow(remaining: _Epochs, detector: Detector, optimiser: Optimiser) -> None:
    with suppress(Diverged):  # Process 0 sees the same, and reports it.
        list(remaining.run(Replica(detector), optimiser))


@torch.no_grad()
def estimate_statistics(detector: Detector, forward_pass: Callable[[], tuple[Step, Losses]], passes: int) -> None:
    """Set BatchNorm's statistics to an even average over some forward passes.

    The running averages trail the weights by hundreds of steps, and an early round has no more than that.
    """
    norms = [module for module in detector.modules() if isinstance(module, torch.nn.BatchNorm1d)]
    watch = LossMonitor()
    for count in range(1, passes + 1):
        for norm in norms:
            norm.momentum = 1 / count
        step, losses = forward_pass()
        watch.add(step, {f"loss/{name}": term for name, term in losses.means().items()})
    watch.means()


def _compute_losses(
    learner: Learner, steps: Iterable[Step], batches: Iterable[tuple[Frames, Targets]], seed: int, round_index: int
) -> Iterator[tuple[Step, Losses]]:
    device = learner.detector.device
    generator = torch.Generator(device)
    for step, (frames, targets) in zip(steps, batches, strict=True):
        generator.manual_seed(derive_seed(seed, "losses", round_index, step.number, *learner.stream))
        yield step, learner.losses(step, frames.to(device), targets.to(device), generator)


def make_batch(samples: TrainingSamples, epochs: int, step: Step) -> tuple[Frames, Targets]:
    # The passes after the last epoch set BatchNorm's statistics for frames that will not be rotated.
    scenes = [samples.sample(frame_id, step.visit, rotated=step.epoch < epochs) for frame_id in step.ids]
    return Frames.pack(step.ids, [scene.points for scene in scenes]), Targets.pad([each.boxes for each in scenes])
