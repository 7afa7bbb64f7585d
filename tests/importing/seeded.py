"""Weights that follow from their names and shapes, and two images. Recorded detections belong to exactly these."""

import re
import zlib

import numpy as np
import torch
from PIL import Image

SHAPES = ((187, 301), (415, 333))
# The gains keep activations near 1, spread the scores out, and move boxes far enough to be clipped.
_GAINS = {
    r"lateral|inner_blocks": 0.5,
    r"objectness_logits|cls_logits|cls_score": 2,
    r"anchor_deltas|rpn.head.bbox_pred": 0.3,
    r"bbox_pred": 0.7,
    r"stem\.conv1": 1.2 / 58,
    r"": 1.2,
}
_RANGES = {
    r"conv3\.norm\.weight|bn3\.weight|gamma": (0.1, 0.5),
    r"weight|running_var": (0.5, 1.5),
    r"pos": (-0.4, 0.4),
    r"": (-0.2, 0.2),
}


def _first(table, name):
    return next(value for pattern, value in table.items() if re.search(pattern, name))


def weight(name, shape, seed=0):
    if name.endswith("num_batches_tracked"):
        return torch.tensor(1)
    if len(shape) > 1 and name.endswith("weight"):
        high = _first(_GAINS, name) * (3 / np.prod(shape[1:])) ** 0.5
        low = -high
    else:
        low, high = _first(_RANGES, name)
    random = np.random.default_rng([seed, zlib.crc32(name.encode())])
    values = torch.from_numpy(random.random(shape, np.float32)).mul_(high - low).add_(low)
    # Hidden units are positive, so a class whose weights had the largest sum would win everywhere.
    return values - values.mean(1, keepdim=True) if name.endswith("cls_score.weight") else values


def weights(shapes, seed=0):
    return {name: weight(name, tuple(shape), seed) for name, shape in shapes.items()}


def write_images(folder):
    """Noisy blocks of colour, one wide and one tall, with sides that are no multiples of 16."""
    paths = []
    for number, (height, width) in enumerate(SHAPES):
        random = np.random.default_rng(number)
        blocks = random.integers(0, 216, (20, 20, 3)).repeat(23, 0).repeat(23, 1)[:height, :width]
        paths.append(folder / f"{number}.png")
        Image.fromarray((blocks + random.integers(0, 40, blocks.shape)).astype(np.uint8)).save(paths[-1])
    return paths
