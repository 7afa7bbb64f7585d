"""The three ways in which a DETR scores classes: each has a matching cost, a loss and a reading of its logits."""

from abc import ABC, abstractmethod

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import sigmoid_focal_loss

_FOCAL_ALPHA, _VARIFOCAL_ALPHA, _GAMMA = 0.25, 0.75, 2
_NO_OBJECT_WEIGHT = 0.1


class Scoring(ABC):
    @abstractmethod
    def costs(self, logits: Tensor) -> Tensor:
        """[..., Q, C]: the weighted cost of matching each query to a box of each class."""

    @abstractmethod
    def loss(self, logits: Tensor, classes: Tensor, matched: Tensor, iou: Tensor) -> Tensor:
        """The weighted loss [...] of each image. `classes` and `iou` [..., Q] count only where `matched`."""

    @abstractmethod
    def best(self, logits: Tensor, most: int) -> tuple[Tensor, Tensor, Tensor]:
        """From [N, Q, C], the scores, queries and classes [N, at most `most`] of the best detections."""


class Softmax(Scoring):
    """DETR's: the last logit stands for no object, and a query detects only its best class."""

    def costs(self, logits: Tensor) -> Tensor:
        return -logits.softmax(-1)

    def loss(self, logits: Tensor, classes: Tensor, matched: Tensor, iou: Tensor) -> Tensor:
        wanted = classes.where(matched, logits.shape[-1] - 1)
        weights = torch.where(matched, 1, _NO_OBJECT_WEIGHT)
        return -(weights * logits.log_softmax(-1).gather(-1, wanted[..., None])[..., 0]).sum(-1) / weights.sum(-1)

    def best(self, logits: Tensor, most: int) -> tuple[Tensor, Tensor, Tensor]:
        scores, classes = logits.softmax(-1)[..., :-1].max(-1)
        scores, queries = scores.topk(min(most, scores.shape[1]))
        return scores, queries, classes.gather(1, queries)


class Focal(Scoring):
    """Deformable DETR's: a sigmoid for each class, and any pair of a query and a class may be a detection."""

    def costs(self, logits: Tensor) -> Tensor:
        as_object = _FOCAL_ALPHA * (-logits).sigmoid() ** _GAMMA * F.softplus(-logits)
        as_background = (1 - _FOCAL_ALPHA) * logits.sigmoid() ** _GAMMA * F.softplus(logits)
        return 2 * (as_object - as_background)

    def loss(self, logits: Tensor, classes: Tensor, matched: Tensor, iou: Tensor) -> Tensor:
        losses = sigmoid_focal_loss(logits, _one_hot(logits, classes, matched), _FOCAL_ALPHA, _GAMMA)
        return 2 * per_box(losses.sum(-1), matched)

    def best(self, logits: Tensor, most: int) -> tuple[Tensor, Tensor, Tensor]:
        _, queries, classes = logits.shape
        scores, pairs = logits.sigmoid().flatten(1).topk(min(most, queries * classes))
        return scores, pairs // classes, pairs % classes


class Varifocal(Focal):
    """RT-DETR's and D-FINE's: a matched query learns to score the IoU of its box."""

    def loss(self, logits: Tensor, classes: Tensor, matched: Tensor, iou: Tensor) -> Tensor:
        positive = _one_hot(logits, classes, matched)
        wanted = positive * iou[..., None]
        weights = wanted + (1 - positive) * _VARIFOCAL_ALPHA * logits.detach().sigmoid() ** _GAMMA
        return per_box(F.binary_cross_entropy_with_logits(logits, wanted, weights, reduction="none").sum(-1), matched)


def per_box(losses: Tensor, matched: Tensor) -> Tensor:
    """The sum of an image's losses [..., Q] over its number of matched boxes, or over 1 if it has none."""
    return losses.sum(-1) / matched.sum(-1).clamp(min=1)


def _one_hot(logits: Tensor, classes: Tensor, matched: Tensor) -> Tensor:
    return torch.zeros_like(logits).scatter_(-1, classes[..., None], matched[..., None].to(logits.dtype))
