"""Box arithmetic for padded batches, in float32. Boxes are (x1, y1, x2, y2) on the last axis."""

import math

import torch
from torch import Tensor
from torchvision.ops import batched_nms, nms

# Weights of the centre and of the size in a delta.
RPN_WEIGHTS = (1.0, 1.0)
HEAD_WEIGHTS = (10.0, 5.0)
_LARGEST_LOG_SCALE = math.log(1000 / 16)


def _centre_and_size(boxes: Tensor) -> tuple[Tensor, Tensor]:
    size = boxes[..., 2:] - boxes[..., :2]
    return boxes[..., :2] + 0.5 * size, size


def encode(boxes: Tensor, references: Tensor, weights: tuple[float, float]) -> Tensor:
    """The deltas that `decode` turns back into `boxes`."""
    (centre, size), (from_centre, from_size) = _centre_and_size(boxes), _centre_and_size(references)
    return torch.cat([weights[0] * (centre - from_centre) / from_size, weights[1] * (size / from_size).log()], -1)


def decode(deltas: Tensor, references: Tensor, weights: tuple[float, float]) -> Tensor:
    from_centre, from_size = _centre_and_size(references)
    centre = deltas[..., :2] / weights[0] * from_size + from_centre
    size = (deltas[..., 2:] / weights[1]).clamp(max=_LARGEST_LOG_SCALE).exp() * from_size
    return torch.cat([centre - 0.5 * size, centre + 0.5 * size], -1)


def clip(boxes: Tensor, sizes: Tensor) -> Tensor:
    """Boxes [N, M, 4] to their images' heights and widths [N, 2]."""
    return boxes.clamp(min=0).minimum(sizes.flip(1).repeat(1, 2)[:, None])


def has_area(boxes: Tensor) -> Tensor:
    """False too for a box with a NaN."""
    return (boxes[..., 2:] > boxes[..., :2]).all(-1)


def pick(values: Tensor, indices: Tensor) -> Tensor:
    """From each image's rows [N, M, ...], those at its indices [N, K]."""
    trailing = values.shape[2:]
    return values.gather(1, indices.view(*indices.shape, *(1 for _ in trailing)).expand(-1, -1, *trailing))


def four_of(values: Tensor, choices: Tensor) -> Tensor:
    """From each place's fours [N, S, C, 4], that of its choice [N, S]. The background has none, and gets the last."""
    return values.take_along_dim(choices.clamp(max=values.shape[2] - 1)[..., None, None], 2)[:, :, 0]


def suppress(
    boxes: Tensor, scores: Tensor, groups: Tensor, valid: Tensor, overlap: float, most: int
) -> tuple[Tensor, Tensor]:
    """Non-maximum suppression within each image and group. Boxes are [N, M, 4]; the others broadcast to [N, M].

    Returns the indices [N, at most `most`] of the best survivors, and which of those are real and not padding.
    """
    count = len(boxes)
    image, index = valid.nonzero(as_tuple=True)
    labels = groups.expand_as(valid)[image, index] * count + image
    if torch.compiler.is_exporting():
        kept = nms((boxes + _apart(groups, boxes))[image, index], scores[image, index], overlap)
    else:
        # torchvision keeps labels apart by shifting their boxes, which float32 would round by whole pixels.
        kept = batched_nms(boxes[image, index].double(), scores[image, index].double(), labels, overlap)
    survives = torch.zeros_like(valid).index_put_((image[kept], index[kept]), valid.new_ones(()))
    best = scores.masked_fill(~survives, -math.inf).topk(min(most, scores.shape[1])).indices
    return best, pick(survives, best)


def _apart(groups: Tensor, boxes: Tensor) -> Tensor:
    """Shifts that keep one image's groups apart. ONNX suppresses in float32, so they lie on a grid and stay small."""
    places = torch.stack([groups % 32, groups // 32] * 2, -1)
    return places * (boxes.max() + 1)
