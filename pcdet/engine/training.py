"""Training a new detector on labelled frames."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

import torch

from pcdet.config.schema import Config
from pcdet.datasets.base import Scans
from pcdet.datasets.samples import TrainingSamples
from pcdet.engine.checkpoints import snapshot, write_checkpoint
from pcdet.engine.loading import load_batches
from pcdet.engine.optimising import Diverged, EpochWatch, Optimiser
from pcdet.engine.pretrained import starting_detector
from pcdet.engine.resuming import EpochSaver
from pcdet.engine.runtime import Runtime
from pcdet.engine.schedule import Step, one_cycle, plan_epoch
from pcdet.errors import UserError
from pcdet.models.detectors.base import Detector
from pcdet.progress import track
from pcdet.reports.events import EventLog
from pcdet.seeding import derive_seed
from pcdet.structures.batches import Frames, Targets
from pcdet.structures.boxes import Labels
from pcdet.structures.outputs import Losses

logger = logging.getLogger(__name__)

CHECKPOINT = "checkpoint.pth"
LAST_EPOCH = "last_epoch.pth"
MAX_STATISTICS_BATCHES = 50


def train_detector(
    config: Config, scans: Scans, labelled: Mapping[str, Labels], folder: Path, runtime: Runtime, round_index: int = 0
) -> Path:
    """Train from the start, or go on from what `folder` holds. Returns the finished checkpoint's path."""
    checkpoint, last_epoch = folder / CHECKPOINT, folder / LAST_EPOCH
    if not checkpoint.exists():
        try:
            detector = _train(config, scans, labelled, folder, runtime, round_index)
        except Diverged as error:
            kept = f"The last good checkpoint is {last_epoch}." if last_epoch.exists() else "No epoch had finished."
            raise UserError(
                f"Training stopped: {error}. {kept} Look for extreme values in those frames' points and labels, "
                "or start a new --output with a lower train.learning_rate."
            ) from None
        write_checkpoint(checkpoint, snapshot(detector))
    last_epoch.unlink(missing_ok=True)
    return checkpoint


def _train(
    config: Config, scans: Scans, labelled: Mapping[str, Labels], folder: Path, runtime: Runtime, round_index: int
) -> Detector:
    epochs = config.train.epochs
    detector = starting_detector(config).place(runtime.device, runtime.dtype).train()
    optimiser = Optimiser(detector, config.train)
    saver = EpochSaver(folder / LAST_EPOCH, detector, optimiser)
    if logs := saver.restore(config):
        logger.info("Resuming after epoch %d of %d.", len(logs), epochs)

    plan = partial(plan_epoch, labelled, config.train.batch_size, config.seed, round_index)
    steps = [step for epoch in range(len(logs), epochs) for step in plan(epoch)]
    extra_epoch = plan(epochs)
    epoch_length = len(extra_epoch)
    passes = steps + extra_epoch[:MAX_STATISTICS_BATCHES]
    if runtime.device.type == "cuda":
        detector.capture_graphs({len(step.ids) for step in extra_epoch})
    samples = TrainingSamples(scans, labelled, config, round_index)
    batches = load_batches(partial(_make_batch, samples), passes, runtime)
    results = _compute_losses(detector, passes, batches, config.seed, round_index)

    events = EventLog(folder / "tensorboard", enumerate(logs, start=1))
    with closing(saver), closing(batches), closing(events), track(steps, "Training") as bar:
        while len(logs) < epochs:
            watch = EpochWatch()
            for step, losses in islice(results, epoch_length):
                rate, beta1 = one_cycle(step.number, epochs * epoch_length, config.train)
                watch.add(step, optimiser.descend(losses, rate, beta1))
                bar.update()
            logs.append(watch.means() | {"learning_rate": rate})
            saver.save(logs)
            events.add(len(logs), logs[-1])
            bar.set_postfix_str(f"epoch {len(logs)}/{epochs}, loss {logs[-1]['loss/total']:.3f}", refresh=False)
        estimate_statistics(detector, results)
    return detector


@torch.no_grad()
def estimate_statistics(detector: Detector, passes: Iterator[tuple[Step, Losses]]) -> None:
    """Set BatchNorm's statistics to an even average over forward passes, which `passes` makes as it is read.

    The running averages trail the weights by hundreds of steps, and an early round has no more than that.
    """
    norms = [module for module in detector.modules() if isinstance(module, torch.nn.BatchNorm1d)]
    watch = EpochWatch()
    _set_momentum(norms, 1)
    for seen, (step, losses) in enumerate(passes, start=1):
        watch.add(step, {f"loss/{name}": term for name, term in losses.means().items()})
        _set_momentum(norms, 1 / (seen + 1))
    watch.means()


def _set_momentum(norms: Iterable[torch.nn.BatchNorm1d], momentum: float) -> None:
    for norm in norms:
        norm.momentum = float(momentum)


def _compute_losses(
    detector: Detector, steps: Iterable[Step], batches: Iterable[tuple[Frames, Targets]], seed: int, round_index: int
) -> Iterator[tuple[Step, Losses]]:
    generator = torch.Generator(detector.device)
    for step, (frames, targets) in zip(steps, batches, strict=True):
        generator.manual_seed(derive_seed(seed, "losses", round_index, step.number))
        yield step, detector.losses(frames.to(detector.device), targets.to(detector.device), generator)


def _make_batch(samples: TrainingSamples, step: Step) -> tuple[Frames, Targets]:
    scenes = [samples.sample(frame_id, step.epoch) for frame_id in step.ids]
    return Frames.pack(step.ids, [scene.points for scene in scenes]), Targets.pad([each.boxes for each in scenes])
