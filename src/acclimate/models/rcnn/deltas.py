"""Boxes (x1, y1, x2, y2) as offsets from reference boxes, in float32."""

import math

import torch
from torch import Tensor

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


def four_of(values: Tensor, choices: Tensor) -> Tensor:
    """From each place's fours [N, S, C, 4], that of its choice [N, S]. The background has none, and gets the last."""
    return values.gather(2, choices.clamp(max=values.shape[2] - 1)[..., None, None].expand(-1, -1, 1, 4))[:, :, 0]
