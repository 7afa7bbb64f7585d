"""Learning from the teacher: it sees a target image's weak view, and the student sees the strong one."""

from dataclasses import dataclass

import torch

from acclimate.config import Augment, Distill
from acclimate.data.augment import augmented
from acclimate.data.batch import Batch
from acclimate.models.protocol import Detector
from acclimate.objectives.base import Domain, Terms


@dataclass(frozen=True)
class Distillation:
    """Pseudo-boxes are the targets of the hard terms. For the soft terms they only steer the sampling."""

    settings: Distill
    augment: Augment
    domain: Domain = "target"

    def __call__(self, batch: Batch, student: Detector, teacher: Detector) -> Terms:
        with torch.no_grad():
            teacher_features = teacher.features(batch.images)
            pseudo_boxes = teacher.detect(teacher_features, self.settings.threshold)
        features = student.features(augmented(batch, self.settings.target_view, self.augment))
        sample = student.sample(features, pseudo_boxes, batch.seeds)
        outputs = student.outputs(features, sample)

        hard = student.losses(outputs, sample, self.settings.hard)
        losses = {f"loss_hard_{term}": loss for term, loss in hard.items()}
        if self.settings.soft:
            with torch.no_grad():
                teacher_outputs = teacher.outputs(teacher_features, sample)
            soft = student.soft_losses(outputs, teacher_outputs, sample, self.settings)
            losses |= {f"loss_soft_{term}": loss for term, loss in soft.items()}
        return Terms(losses, {"pseudo_boxes": pseudo_boxes.valid.sum(1).float().mean()})
