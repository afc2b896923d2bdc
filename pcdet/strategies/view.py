"""What a strategy sees of one batch of frames."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from pcdet.models.base import Detector
from pcdet.models.losses import smooth_l1
from pcdet.ops.boxes import count_points
from pcdet.seeding import derive_seed
from pcdet.strategies.base import Signal
from pcdet.strategies.sources import Source, require_signals
from pcdet.structures.batches import Frames, Targets
from pcdet.structures.outputs import BatchDetections, Candidates, Refinement, RoiTargets, TapName


class View:
    """The detector's signals, shaped (frames, R, ...) for its R candidates, each computed when first asked for.

    The trunk has run. Everything here runs the head at most.
    """

    def __init__(self, source: Source, frames: Frames, candidates: Candidates, seed: int, strategy: str) -> None:
        self._source, self._strategy = source, strategy
        self._seed = seed
        self.frames = frames
        self.candidates = candidates

    @property
    def valid(self) -> Tensor:
        """(frames, R) bool: the candidates that are not padding."""
        return self.candidates.valid

    @property
    def class_logits(self) -> Tensor:
        """(frames, R, classes), from the dense head."""
        self._detector(Signal.CLASS_LOGITS)
        return self.candidates.class_logits

    @cached_property
    def refinement(self) -> Refinement:
        """The head's output with dropout off."""
        return self._refine(None)

    @cached_property
    def detections(self) -> BatchDetections:
        return self._source.decode(self.candidates, self.refinement)

    @property
    def confidence(self) -> Tensor:
        """(frames, R), in [0, 1]."""
        return self.refinement.confidence_logits.sigmoid()

    @property
    def embeddings(self) -> Tensor:
        """(frames, R, width), zero for padding."""
        self._detector(Signal.EMBEDDINGS)
        return self.zero_padding(self.refinement.shared[-1])

    @property
    def class_counts(self) -> Tensor:
        """(frames, classes): the number of detections."""
        return self.sum_per_class(self.detections.kept.long())

    @cached_property
    def point_counts(self) -> Tensor:
        """(frames, R): the points inside each detection, and zero in the other rows."""
        boxes = self.detections.boxes.where(self.detections.kept[..., None], 0)
        return count_points(self.frames.points, self.frames.starts, boxes)

    @property
    def volumes(self) -> Tensor:
        """(frames, R), in cubic metres, and never zero."""
        return self.detections.boxes[..., 3:6].prod(-1).clamp(min=1e-6)

    @property
    def densities(self) -> Tensor:
        """(frames, R): each detection's points per cubic metre."""
        return self.point_counts / self.volumes

    def zero_padding(self, values: Tensor) -> Tensor:
        """(frames, R, width) as given, but zero for padding."""
        return values * self.valid[..., None]

    def mean_over_detections(self, values: Tensor) -> Tensor:
        """From (frames, R) to (frames,). NaN for a frame with no detections, which ranks last."""
        kept = self.detections.kept
        return values.where(kept, 0).sum(1) / kept.sum(1)

    def min_over_detections(self, values: Tensor) -> Tensor:
        """From (frames, R) to (frames,). NaN for a frame with no detections, which ranks last."""
        kept = self.detections.kept
        return values.where(kept, torch.inf).amin(1).where(kept.any(1), torch.nan)

    def mean_over_candidates(self, values: Tensor) -> Tensor:
        """From (frames, R) to (frames,), without the padding. Zero for a frame with nothing else."""
        return values.where(self.valid, 0).sum(1) / self.valid.sum(1).clamp(min=1)

    def sum_per_class(self, values: Tensor, classes: Tensor | None = None) -> Tensor:
        """From (frames, R) to (frames, classes). By default, a row has the class of its detection."""
        classes = self.detections.classes if classes is None else classes
        return (values[..., None] * self.is_of_class(classes)).sum(1)

    def is_of_class(self, classes: Tensor) -> Tensor:
        """From (frames, R) classes to (frames, R, classes) bool."""
        return classes[..., None] == torch.arange(self.candidates.class_logits.shape[-1], device=classes.device)

    def dropout_passes(self, count: int) -> list[Refinement]:
        """The head's output under `count` dropout masks, which are the same for every frame of a selection."""
        return [self._refine(number) for number in range(count)]

    def confidence_of(self, passes: list[Refinement]) -> Tensor:
        """(passes, frames, R)."""
        return torch.stack([refinement.confidence_logits for refinement in passes]).sigmoid()

    def residuals_of(self, passes: list[Refinement]) -> Tensor | None:
        """(passes, frames, R, 7), or None from a detector that only scores its candidates."""
        residuals = [refinement.residuals for refinement in passes if refinement.residuals is not None]
        return torch.stack(residuals) if residuals else None

    def boxes_of(self, refinement: Refinement) -> Tensor:
        """(frames, R, 7): every candidate's box after one pass, without NMS."""
        return self._detector(Signal.DROPOUT_PASSES).refined_boxes(self.candidates, refinement)

    @property
    def unrefined_boxes(self) -> Tensor:
        """(frames, R, 7): the boxes that the residuals start from. These are RoIs, or plain SECOND's anchors."""
        return self.boxes_of(replace(self.refinement, residuals=torch.zeros_like(self.candidates.boxes)))

    def gradients(self, loss: Callable[[Refinement], Tensor], tap: TapName, dropout_pass: int | None = None) -> Tensor:
        """(frames, weights): the gradient of each frame's own `loss`, shaped (frames,), for one layer of the head.

        Frames do not mix in the head, so one backward pass serves the whole batch.
        """
        self._detector(Signal.GRADIENTS)
        with torch.enable_grad():
            refinement = self._refine(dropout_pass)
            inputs, outputs = refinement.taps[tap]
            (gradients,) = torch.autograd.grad(loss(refinement).sum(), outputs)
        return (gradients.mT @ inputs.detach()).flatten(1)

    def confidence_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """(frames,): binary cross-entropy, averaged over the candidates."""
        return self.mean_over_candidates(functional.binary_cross_entropy_with_logits(logits, targets, reduction="none"))

    def residual_errors(self, residuals: Tensor, targets: Tensor) -> Tensor:
        """(frames, R, 7): smooth L1."""
        return smooth_l1(residuals - targets)

    def true_losses(self, targets: Targets) -> Tensor:
        """(frames,): the detector's whole loss, for labelled frames. It runs the trunk again."""
        generator = self._generator("loss", *self.frames.ids)
        return self._detector(Signal.LOSSES).losses(self.frames, targets, generator).per_frame()

    def roi_targets(self, targets: Targets) -> RoiTargets:
        """What the head should have said, for labelled frames."""
        return self._detector(Signal.LOSSES).roi_targets(self.candidates, targets)

    def _refine(self, dropout_pass: int | None) -> Refinement:
        if dropout_pass is None:
            return self._source.refine(self.candidates)
        return self._detector(Signal.DROPOUT_PASSES).refine(self.candidates, self._generator("dropout", dropout_pass))

    def _detector(self, signal: Signal) -> Detector:
        """The source, for a signal that only a detector has."""
        require_signals(self._source, signal, self._strategy)
        assert isinstance(self._source, Detector)
        return self._source

    def _generator(self, *purpose: int | str) -> torch.Generator:
        return torch.Generator(self.valid.device).manual_seed(derive_seed(self._seed, *purpose))
