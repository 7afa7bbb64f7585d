"""Learning from source labels."""

from dataclasses import dataclass

from acclimate.config import Augment, Augmentation
from acclimate.data.augment import augmented
from acclimate.data.batch import Batch, LabelledBatch
from acclimate.models.protocol import Detector
from acclimate.objectives.base import Domain, Terms


@dataclass(frozen=True)
class Supervised:
    view: tuple[Augmentation, ...]
    augment: Augment
    domain: Domain = "source"

    def __call__(self, batch: Batch, student: Detector, teacher: Detector) -> Terms:
        assert isinstance(batch, LabelledBatch)
        features = student.features(augmented(batch, self.view, self.augment))
        sample = student.sample(features, batch.labels, batch.seeds)
        losses = student.losses(student.outputs(features, sample), sample, student.loss_terms)
        return Terms({f"loss_{term}": loss for term, loss in losses.items()})
