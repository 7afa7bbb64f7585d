"""Gaussian R-CNN: every delta has a variance, and uncertain boxes score lower (Chen et al., Probabilistic Teacher).

Variances are between 0 and 1, and are passed around as logarithms, which cannot underflow.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.config import RcnnSpec
from acclimate.data.batch import ScoredBoxes
from acclimate.models.boxes import pick
from acclimate.models.rcnn.deltas import four_of
from acclimate.models.rcnn.head import traced_detections
from acclimate.models.rcnn.losses import RcnnOutputs
from acclimate.models.rcnn.model import FasterRcnn, RcnnSample
from acclimate.models.rcnn.pyramid import Pyramid
from acclimate.models.rcnn.rpn import ProposalNetwork
from acclimate.models.rcnn.sampling import Matches

_EPSILON = 1e-7
# Added to the variance in the density's normaliser, it keeps the density below 1 and so the loss above 0.
_NORMALISER_FLOOR = 0.3


@dataclass(frozen=True)
class GaussianOutputs(RcnnOutputs):
    """The deltas are means. `rpn_log_variances` and `log_variances` have their shapes."""

    rpn_log_variances: Tensor
    log_variances: Tensor

    def anchor_errors(self, anchors: Matches) -> Tensor:
        return _surprise(self.rpn_deltas, self.rpn_log_variances, anchors.deltas)

    def region_errors(self, regions: Matches) -> Tensor:
        return _surprise(self.deltas_of(regions.classes), four_of(self.log_variances, regions.classes), regions.deltas)


@dataclass(frozen=True)
class GaussianBoxes(ScoredBoxes):
    """Detections with their regions' `logits` [N, M, K + 1], and their own class's `log_variances` [N, M, 4]."""

    logits: Tensor
    log_variances: Tensor


class GaussianProposalNetwork(ProposalNetwork):
    """Its deltas are [N, S, 8]: four means, then four log variances."""

    def __init__(self, channels: int, anchors_per_cell: int, convs: int) -> None:
        super().__init__(channels, anchors_per_cell, convs)
        self.variances = _Variances(channels, anchors_per_cell, std=0.01)

    def _deltas_of(self, hidden: Tensor, ratios: Tensor) -> Tensor:
        return torch.cat([super()._deltas_of(hidden, ratios), four_of(self.variances(hidden), ratios)], 2)

    def _ranked(self, logits: Tensor, deltas: Tensor) -> tuple[Tensor, Tensor]:
        means, log_variances = deltas.chunk(2, 2)
        return logits * _certainty(log_variances), means


class GaussianRcnn(FasterRcnn):
    """The variances are layers of their own, so all other weights are those of a plain R-CNN."""

    class_layers = (*FasterRcnn.class_layers, "head_variances.*")

    def __init__(self, spec: RcnnSpec, classes: int, backbone_weights: Mapping[str, Tensor] | None = None) -> None:
        super().__init__(spec, classes, backbone_weights)
        self.rpn = GaussianProposalNetwork(spec.pyramid_channels, len(spec.anchor_ratios), spec.rpn_convs)
        self.head_variances = _Variances(spec.head_width, classes, std=0.001)
        self.to(memory_format=torch.channels_last)

    def outputs(self, features: Pyramid, sample: RcnnSample) -> GaussianOutputs:
        plain = super().outputs(features, sample)
        means, log_variances = plain.rpn_deltas.chunk(2, 2)
        of_regions = plain.logits, plain.deltas, plain.vectors
        return GaussianOutputs(plain.objectness, means, *of_regions, log_variances, self.head_variances(plain.vectors))

    def detect(self, features: Pyramid, threshold: float | None = None) -> ScoredBoxes:
        """`min_score` applies to the class probability, and a `threshold` to the score that uncertainty has lowered."""
        found = self.detect_gaussians(features, self.spec.min_score if threshold is None else threshold)
        valid = found.valid if threshold is None else found.valid & (found.scores > threshold)
        return ScoredBoxes(found.corners.where(valid[..., None], 0), found.classes, valid, found.scores.where(valid, 0))

    @torch.no_grad()
    def detect_gaussians(self, features: Pyramid, min_probability: float) -> GaussianBoxes:
        proposals = self.rpn.propose(features, self.anchors(features), self.spec.test_candidates, self.spec.proposals)
        vectors = self.head.embed(self.regions(features, proposals.boxes).pool(features))
        (logits, deltas), log_variances = self.head(vectors), self.head_variances(vectors)
        most, certainty = self.spec.max_detections, _certainty(log_variances)
        found, origins = traced_detections(logits, deltas, proposals, features.sizes, min_probability, most, certainty)
        own_variances = four_of(pick(log_variances, origins), found.classes)
        return GaussianBoxes(**vars(found), logits=pick(logits, origins), log_variances=own_variances)


class _Variances(nn.Linear):
    """From vectors [N, S, width], the log variances [N, S, boxes, 4]. Variances start near one half."""

    def __init__(self, width: int, boxes: int, std: float) -> None:
        super().__init__(width, 4 * boxes)
        nn.init.normal_(self.weight, std=std)
        nn.init.zeros_(self.bias)

    def forward(self, vectors: Tensor) -> Tensor:
        return F.logsigmoid(super().forward(vectors).float()).unflatten(2, (-1, 4))


def _certainty(log_variances: Tensor) -> Tensor:
    return 1 - log_variances.exp().mean(-1)


def _surprise(means: Tensor, log_variances: Tensor, targets: Tensor) -> Tensor:
    """The negative log density of the targets [N, S, 4], summed over the coordinates."""
    variances = log_variances.exp()
    bell = (-((means - targets) ** 2) / (2 * (variances + _EPSILON))).exp()
    return -(bell / (2 * math.pi * (variances + _NORMALISER_FLOOR)).sqrt() + _EPSILON).log().sum(2)
