"""Learning from labels."""

from dataclasses import dataclass, replace

from acclimate.config import Augment, Augmentation
from acclimate.data.augment import augmented
from acclimate.data.batch import Batch, LabelledBatch
from acclimate.models.protocol import Detector
from acclimate.objectives.alignment import Alignment
from acclimate.objectives.base import Domain, Terms


@dataclass(frozen=True)
class Supervised:
    """One view of the labelled images, or of their `translated` copies. `prefix` starts the names of its losses.

    A `network` learns in the student's place.
    """

    view: tuple[Augmentation, ...]
    augment: Augment
    alignment: Alignment | None = None
    translated: bool = False
    prefix: str = "loss"
    fixed_anchors: bool = False
    network: Detector | None = None
    domain: Domain = "source"

    def __call__(self, batch: Batch, student: Detector, teacher: Detector) -> Terms:
        assert isinstance(batch, LabelledBatch)
        student = student if self.network is None else self.network
        if self.translated:
            assert batch.translated is not None
            batch = replace(batch, images=batch.translated)
        features = student.features(augmented(batch, self.view, self.augment))
        sample = student.sample(features, batch.labels, batch.seeds)
        sample = student.with_fixed_anchors(sample) if self.fixed_anchors else sample
        outputs = student.outputs(features, sample)
        losses = student.losses(outputs, sample, student.loss_terms)
        if self.alignment is not None:
            instances = student.instances(outputs, sample) if self.alignment.instance else None
            losses |= self.alignment.domain_losses(student.maps(features), instances, "source")
        return Terms({f"{self.prefix}_{term}": loss for term, loss in losses.items()})
