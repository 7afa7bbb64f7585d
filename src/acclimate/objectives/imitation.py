"""How far a small classifier is from a large one on the same images. No gradient reaches the large one."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.config import Kd
from acclimate.models.classifier.model import ClassFeatures, Classifier

_DISTANCE_WEIGHT, _ANGLE_WEIGHT = 25, 50
_OVERHAUL_DIVISOR = 10_000


class LogitDistance(nn.Module):
    def __init__(self, settings: Kd) -> None:
        super().__init__()
        self.kind, self.temperature = settings.loss, settings.temperature

    def forward(self, student: ClassFeatures, teacher: ClassFeatures) -> Tensor:
        wanted = teacher.logits.detach()
        if self.kind == "mse":
            return (student.logits - wanted).square().sum(1).mean()
        own, wanted = ((logits / self.temperature).log_softmax(1) for logits in (student.logits, wanted))
        errors = wanted - own if self.kind == "kl" else -own
        return self.temperature**2 * (wanted.exp() * errors).sum(1).mean()


class Rkd(nn.Module):
    """Relational distillation: the distances and angles between the pooled features of a batch."""

    def forward(self, student: ClassFeatures, teacher: ClassFeatures) -> Tensor:
        distances, angles = map(
            F.huber_loss, _relations(student.pooled), _relations(teacher.pooled.detach()), strict=True
        )
        return _DISTANCE_WEIGHT * distances + _ANGLE_WEIGHT * angles


def _relations(points: Tensor) -> tuple[Tensor, Tensor]:
    """Distances [N, N] over their mean, and the cosines [N, N, N] of the angles at each point."""
    differences = points - points[:, None]
    distances = differences.norm(dim=2)
    directions = differences / distances.where(distances > 0, 1)[..., None]
    mean = distances.sum() / (distances > 0).sum().clamp(min=1)
    return distances / mean.where(mean > 0, 1), directions @ directions.mT


class Overhaul(nn.Module):
    """Heo et al.'s distillation of each stage's map before its ReLU. The connectors train with the student."""

    def __init__(self, student: Classifier, teacher: Classifier) -> None:
        super().__init__()
        self._teacher_norms = tuple(teacher.backbone.last_norms())
        self.connectors = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(own.num_features, norm.num_features, 1, bias=False),
                nn.BatchNorm2d(norm.num_features, track_running_stats=False),
            )
            for own, norm in zip(student.backbone.last_norms(), self._teacher_norms, strict=True)
        )

    def forward(self, student: ClassFeatures, teacher: ClassFeatures) -> Tensor:
        total = student.logits.new_zeros(())
        for connector, norm, own, maps in zip(
            self.connectors, self._teacher_norms, student.stages, teacher.stages, strict=True
        ):
            mapped, wanted = connector(own.float()), maps.detach().float().maximum(margins(norm)[:, None, None])
            counted = (mapped > wanted) | (wanted > 0)
            total = total / 2 + ((mapped - wanted).square() * counted).sum()
        return total / (_OVERHAUL_DIVISOR * len(student.logits))


@torch.no_grad()
def margins(norm: nn.BatchNorm2d) -> Tensor:
    """[C]: the mean of a channel's negative values, if they are normal with the norm's bias and weight."""
    mean, deviation = norm.bias, norm.weight.abs().clamp(min=1e-12)
    negative_share = torch.special.ndtr(-mean / deviation)
    density = (-0.5 * (mean / deviation) ** 2).exp() / math.sqrt(2 * math.pi)
    return torch.where(negative_share > 0.001, mean - deviation * density / negative_share, -3 * deviation)


def imitation(settings: Kd, student: Classifier, teacher: Classifier) -> nn.Module:
    if settings.loss == "overhaul":
        return Overhaul(student, teacher)
    return Rkd() if settings.loss == "rkd" else LogitDistance(settings)
