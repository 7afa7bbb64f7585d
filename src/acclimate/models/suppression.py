"""Non-maximum suppression of padded batches. Boxes are [N, M, 4]; scores, groups and `valid` are [N, M]."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import batched_nms, nms

from acclimate.data.batch import ScoredBoxes
from acclimate.hardware import must_not_wait, without_autocast
from acclimate.models.boxes import pick

# Each round settles one more link of a chain of overlapping boxes. The longest that was seen in real images has 13.
# After an even number, the rest of a longer chain keeps boxes too many, and loses none.
_ROUNDS = 32
_MOST_PAIRS_AN_IMAGE = 2**26


def suppress(
    boxes: Tensor, scores: Tensor, groups: Tensor, valid: Tensor, overlap: float, most: int, runs: Sequence[int] = ()
) -> tuple[Tensor, Tensor]:
    """Within each image and group. Returns the indices [N, at most `most`] of the best survivors, and which are real.

    `runs` has the groups' lengths, if they follow one another.
    """
    runs = runs or [boxes.shape[1]]
    if must_not_wait(boxes) and len(runs) * max(runs) ** 2 <= _MOST_PAIRS_AN_IMAGE:
        survives = _survivors_in_rounds(boxes, scores, groups, valid, overlap, runs)
    else:
        survives = _survivors_one_by_one(boxes, scores, groups, valid, overlap)
    best = scores.masked_fill(~survives, -math.inf).topk(min(most, scores.shape[1])).indices
    return best, pick(survives, best)


def scored_boxes(boxes: Tensor, classes: Tensor, scores: Tensor, kept: Tensor, valid: Tensor) -> ScoredBoxes:
    """Those that `suppress` has kept, with zeros on the padding."""
    corners = pick(boxes, kept).where(valid[..., None], 0)
    return ScoredBoxes(corners, pick(classes, kept), valid, pick(scores, kept).where(valid, 0))


def _survivors_one_by_one(boxes: Tensor, scores: Tensor, groups: Tensor, valid: Tensor, overlap: float) -> Tensor:
    image, index = valid.nonzero(as_tuple=True)
    if torch.compiler.is_exporting():
        kept = nms((boxes + _apart(groups, boxes))[image, index], scores[image, index], overlap)
    else:
        labels = groups[image, index] * len(boxes) + image
        # torchvision keeps labels apart by shifting their boxes, which float32 would round by whole pixels.
        kept = batched_nms(boxes[image, index].double(), scores[image, index].double(), labels, overlap)
    return torch.zeros_like(valid).index_put_((image[kept], index[kept]), valid.new_ones(()))


def _apart(groups: Tensor, boxes: Tensor) -> Tensor:
    """Shifts that keep one image's groups apart. ONNX suppresses in float32, so they lie on a grid and stay small."""
    places = torch.stack([groups % 32, groups // 32] * 2, -1)
    return places * (boxes.max() + 1)


def _survivors_in_rounds(
    boxes: Tensor, scores: Tensor, groups: Tensor, valid: Tensor, overlap: float, runs: Sequence[int]
) -> Tensor:
    """The same in fixed shapes: a box survives a round unless a better survivor of the last one overlaps it."""
    with without_autocast(boxes):
        ranks = scores.argsort(dim=1, descending=True, stable=True).argsort(dim=1)
        table = torch.cat([boxes, torch.stack([ranks, groups, valid], 2)], 2)
        blocks = torch.cat([F.pad(run, (0, 0, 0, max(runs) - run.shape[1])) for run in table.split(list(runs), 1)])
        x1, y1, x2, y2, rank, group, real = blocks.permute(2, 0, 1)[..., None].contiguous()
        shared = x2.minimum(x2.mT).sub_(x1.maximum(x1.mT)).relu_()
        shared *= y2.minimum(y2.mT).sub_(y1.maximum(y1.mT)).relu_()
        allowed = (x2 - x1) * (y2 - y1) * (overlap / (1 + overlap))
        yields_to = ((shared > allowed + allowed.mT) & (rank > rank.mT) & (group == group.mT)).half()
        survives = real = real.half()
        for _ in range(_ROUNDS):
            survives = torch.baddbmm(real, yields_to, survives, alpha=-1).relu_()
    of_runs = survives.bool().view(len(runs), len(boxes), -1)
    return torch.cat([block[:, :length] for block, length in zip(of_runs, runs, strict=True)], 1)
