"""Adversarial alignment: discriminators learn the domain of features, and the detector gets their reversed gradient."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.config import Align
from acclimate.data.batch import Batch, Boxes
from acclimate.errors import InputError
from acclimate.hardware import must_not_wait
from acclimate.models.protocol import Detector, Instances
from acclimate.objectives import discriminators
from acclimate.objectives.base import Domain, Terms
from acclimate.objectives.discriminators import scale_gradient


@dataclass(frozen=True)
class _Kind:
    """`reversal` scales the gradient that reaches the detector. The discriminator learns at the full rate."""

    head: Callable[[int], nn.Module]
    weight: float
    reversal: float
    per_level: bool = False


_IMAGE_KINDS = {
    "aldi": _Kind(discriminators.PooledImageHead, 0.01, 1),
    "at": _Kind(discriminators.at_image_head, 0.01, 1),
    "sada": _Kind(discriminators.sada_image_head, 1, 0.01, per_level=True),
}
_INSTANCE_KINDS = {
    "aldi": _Kind(discriminators.aldi_instance_head, 0.01, 1),
    "sada": _Kind(discriminators.sada_instance_head, 1, 0.1, per_level=True),
}
# The consistency term's gradient is not reversed, and reaches the detector at this share of the domain losses'.
_CONSISTENCY_SHARE = 0.1


class Alignment(nn.Module):
    """The objective on weak target views. A supervised pass gives the source's half through `domain_losses`."""

    domain: Domain = "target"

    def __init__(self, settings: Align, student: Detector) -> None:
        super().__init__()
        self.settings = settings
        self.image, self.instance = _IMAGE_KINDS.get(settings.image), _INSTANCE_KINDS.get(settings.instance)
        widths = student.map_channels
        if settings.level >= len(widths):
            raise InputError(f"align.level is {settings.level}, but this detector has maps 0 to {len(widths) - 1}.")
        self.image_heads, self.instance_heads = nn.ModuleDict(), nn.ModuleList()
        if self.image:
            levels = range(len(widths)) if self.image.per_level else [settings.level]
            self.image_heads.update({str(level): self.image.head(widths[level]) for level in levels})
        if self.instance:
            count = student.instance_levels if self.instance.per_level else 1
            self.instance_heads.extend(self.instance.head(student.instance_width) for _ in range(count))
        self.to(memory_format=torch.channels_last)

    def forward(self, batch: Batch, student: Detector, teacher: Detector) -> Terms:
        features, instances = student.features(batch.images), None
        if self.instance:
            sample = student.sample(features, _no_boxes(batch), batch.seeds)
            instances = student.instances(student.outputs(features, sample), sample)
        losses = self.domain_losses(student.maps(features), instances, "target")
        return Terms({f"loss_{name}": loss for name, loss in losses.items()})

    def domain_losses(self, maps: list[Tensor], instances: Instances | None, domain: Domain) -> dict[str, Tensor]:
        def errors(logits: Tensor) -> Tensor:
            return F.softplus(-logits if domain == "source" else logits)  # The cross-entropy for a label of 1, or of 0.

        losses = {}
        if self.image:
            finest, *coarser = self._image_logits(maps, -self.image.reversal)
            enlarged = [F.interpolate(x, finest.shape[2:], mode="bilinear", align_corners=True) for x in coarser]
            weight = self.settings.image_weight or self.image.weight
            losses["image"] = weight * errors(torch.cat([finest, *enlarged], 1)).mean()
        if self.instance and instances:
            weight = self.settings.instance_weight or self.instance.weight
            losses["instance"] = weight * _mean(
                errors(self._instance_logits(instances, -self.instance.reversal)), instances
            )
        are_sadas = self.settings.image == self.settings.instance == "sada"
        if self.settings.consistency and are_sadas and self.image and self.instance and instances:
            of_images = [x.sigmoid() for x in self._image_logits(maps, _CONSISTENCY_SHARE * self.image.reversal)]
            of_instances = self._instance_logits(instances, _CONSISTENCY_SHARE * self.instance.reversal).sigmoid()
            losses["consistency"] = _mean((instances.average(of_images) - of_instances).abs(), instances)
        return {f"align_{name}_{domain}": loss for name, loss in losses.items()}

    def _image_logits(self, maps: list[Tensor], factor: float) -> list[Tensor]:
        return [head(scale_gradient(maps[int(level)], factor)).float() for level, head in self.image_heads.items()]

    def _instance_logits(self, instances: Instances, factor: float) -> Tensor:
        """[N, R]. Of several heads, each takes the regions of one level."""
        vectors = scale_gradient(instances.vectors, factor)
        if len(self.instance_heads) == 1:
            return self.instance_heads[0](vectors)[..., 0].float()
        if must_not_wait(vectors):
            of_all = torch.cat([head(vectors) for head in self.instance_heads], 2)
            return of_all.gather(2, instances.levels[..., None])[..., 0].float()
        logits = vectors.new_zeros(instances.valid.shape, dtype=torch.float32)
        for level, head in enumerate(self.instance_heads):
            here = (instances.levels == level).nonzero(as_tuple=True)
            logits = logits.index_put(here, head(vectors[here])[:, 0].float())
        return logits


def _mean(errors: Tensor, instances: Instances) -> Tensor:
    return ((errors * instances.valid).sum(1) / instances.valid.sum(1).clamp(min=1)).mean()


def _no_boxes(batch: Batch) -> Boxes:
    classes = batch.seeds.new_zeros(len(batch), 1)
    return Boxes(classes.new_zeros(len(batch), 1, 4, dtype=torch.float32), classes, classes.bool())
