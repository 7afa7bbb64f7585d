"""Learning from the teacher: it sees a target image's weak view, and the student sees the strong one."""

from dataclasses import dataclass

import torch

from acclimate.config import Augment, Distill
from acclimate.data.augment import augmented
from acclimate.data.batch import Batch
from acclimate.models.protocol import Detector
from acclimate.objectives.base import Domain, Terms
from acclimate.objectives.probabilistic import probabilistic_terms


@dataclass(frozen=True)
class Distillation:
    """Pseudo-boxes are the targets of the hard terms. For the soft terms they only steer the sampling."""

    settings: Distill
    augment: Augment
    domain: Domain = "target"

    def __call__(self, batch: Batch, student: Detector, teacher: Detector) -> Terms:
        settings = self.settings
        shown = batch.translated if settings.teacher_view == "translated" else batch.images
        assert shown is not None
        with torch.no_grad():
            teacher_features = teacher.features(shown)
        features = student.features(augmented(batch, settings.target_view, self.augment))
        terms = Terms({})
        if settings.probabilistic:
            terms = probabilistic_terms(student, teacher, features, teacher_features, settings.probabilistic)
        if not (settings.hard or settings.soft):
            return terms

        pseudo_boxes = teacher.detect(teacher_features, settings.threshold)
        sample = student.sample(features, pseudo_boxes, batch.seeds)
        outputs = student.outputs(features, sample)
        hard = student.losses(outputs, sample, settings.hard)
        if settings.quality_weight and "class" in hard:
            hard["class"] = student.confident_class_loss(outputs, sample)
        losses = terms.losses | {f"loss_hard_{term}": loss for term, loss in hard.items()}
        if settings.soft:
            with torch.no_grad():
                teacher_outputs = teacher.outputs(teacher_features, sample)
            soft = student.soft_losses(outputs, teacher_outputs, sample, settings)
            losses |= {f"loss_soft_{term}": loss for term, loss in soft.items()}
        return Terms(losses, {"pseudo_boxes": pseudo_boxes.valid.sum(1).float().mean()})
