"""Learning from the teacher: it sees a target image's weak view, and the student sees the strong one."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from acclimate.config import Augment, Distill
from acclimate.data.augment import augmented
from acclimate.data.batch import Batch, Boxes, Images, LabelledBatch, ScoredBoxes
from acclimate.hardware import must_not_wait
from acclimate.models.protocol import Detector
from acclimate.objectives.base import Domain, Terms
from acclimate.objectives.probabilistic import probabilistic_terms
from acclimate.objectives.pseudo_labels import pseudo_labels


@dataclass(frozen=True)
class Pupil:
    """A smaller network that learns from the same pass of the teacher, by terms of its own."""

    network: Detector
    settings: Distill


@dataclass(frozen=True)
class Distillation:
    """Pseudo-boxes are the targets of the hard terms. For the soft terms they only steer the sampling.

    With the number of `classes`, the mix of the pseudo-labels is logged.
    """

    settings: Distill
    augment: Augment
    pupil: Pupil | None = None
    classes: int = 0
    domain: Domain = "target"

    def __call__(self, batch: Batch, student: Detector, teacher: Detector) -> Terms:
        shown = batch.translated if self.settings.teacher_view == "translated" else batch.images
        assert shown is not None
        with torch.no_grad():
            seen = teacher.features(shown)
        learners = {"loss": Pupil(student, self.settings)} | ({"loss_student": self.pupil} if self.pupil else {})
        thresholds = [of.settings.lowest_threshold for of in learners.values() if of.settings.hard or of.settings.soft]
        found = teacher.detect(seen, min(thresholds)) if thresholds else None
        if found is not None and not must_not_wait(found.valid):
            found = found.trimmed()  # Matching costs as much on padding as on boxes.
        strong = augmented(batch, self.settings.target_view, self.augment)

        losses: dict[str, Tensor] = {}
        metrics: dict[str, Tensor] = {}
        for prefix, learner in learners.items():
            if learner.settings.enabled:
                terms = self._learn(learner, strong, batch, teacher, seen, found)
                losses |= {prefix + name.removeprefix("loss"): loss for name, loss in terms.losses.items()}
                # Where both learn from pseudo-labels, those of the large network are the run's own.
                metrics |= {f"student_{name}" if metrics else name: value for name, value in terms.metrics.items()}
        return Terms(losses, metrics)

    def _learn(
        self, learner: Pupil, strong: Images, batch: Batch, teacher: Detector, seen: Any, found: ScoredBoxes | None
    ) -> Terms:
        student, settings = learner.network, learner.settings
        features, terms = student.features(strong), Terms({})
        if settings.probabilistic:
            terms = probabilistic_terms(student, teacher, features, seen, settings.probabilistic)
        if found is None or not (settings.hard or settings.soft):
            return terms

        pseudo_boxes = pseudo_labels(found, settings, batch.labels if isinstance(batch, LabelledBatch) else None)
        sample = student.sample(features, pseudo_boxes, batch.seeds)
        outputs = student.outputs(features, sample)
        hard = student.losses(outputs, sample, settings.hard)
        if settings.quality_weight and "class" in hard:
            hard["class"] = student.confident_class_loss(outputs, sample)
        losses = terms.losses | {f"loss_hard_{term}": loss for term, loss in hard.items()}
        if settings.soft:
            with torch.no_grad():
                teacher_outputs = teacher.outputs(seen, sample)
            soft = student.soft_losses(outputs, teacher_outputs, sample, settings)
            losses |= {f"loss_soft_{term}": loss for term, loss in soft.items()}
        return Terms(
            losses, self._counts(pseudo_boxes, "pseudo_boxes" if teacher.task == "detection" else "pseudo_labels")
        )

    def _counts(self, labels: Boxes, name: str) -> dict[str, Tensor]:
        shares = labels.valid.float().flatten() / len(labels.valid)
        counts = {name: labels.valid.sum(1).float().mean()}
        if self.classes:
            classes = labels.classes.where(labels.valid, 0).flatten()
            counts["pseudo_class"] = shares.new_zeros(self.classes).index_add_(0, classes, shares)
        return counts
