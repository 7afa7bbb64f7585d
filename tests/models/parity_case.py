"""The weights and inputs of the comparison with the ALDI authors' code, all made from one seed.

The recorded numbers belong to exactly these values: a change here needs a new recording.
"""

import zlib

import numpy as np
import timm
import torch

SEED = 7
CLASSES = 5
SHAPES = ((224, 288), (250, 203))
LAYOUTS = {
    "detectron2": {
        "stride_in_1x1": True,
        "bgr": True,
        "pixel_mean": (103.53, 116.28, 123.675),
        "pixel_std": (1, 1, 1),
    },
    "timm": {
        "stride_in_1x1": False,
        "bgr": False,
        "pixel_mean": (123.675, 116.28, 103.53),
        "pixel_std": (58.395, 57.12, 57.375),
    },
}
# One box fills most of its image, one is smaller than any anchor, two overlap, and two touch a border.
CORNERS = (
    np.array([[6, 4, 281, 221], [30.5, 40, 95, 170.25], [150, 20, 159, 27], [170, 120, 288, 200]], np.float32),
    np.array([[0, 10, 120, 140], [20, 30, 130, 150.5], [140, 190, 180, 235]], np.float32),
)
LABELS = (np.array([0, 4, 2, 1]), np.array([3, 1, 4]))

# Shape and gain. The gains spread the scores out, and move the boxes far enough to be clipped.
_HEADS = {
    **{f"pyramid.lateral.{level}": ((256, 256 << level, 1, 1), 0.5) for level in range(4)},
    **{f"pyramid.output.{level}": ((256, 256, 3, 3), 1) for level in range(4)},
    "rpn.conv": ((256, 256, 3, 3), 1),
    "rpn.objectness": ((3, 256), 2),
    "rpn.deltas": ((12, 256), 0.3),
    "head.fc1": ((1024, 256, 7, 7), 1.4),
    "head.fc2": ((1024, 1024), 1.4),
    "head.classifier": ((CLASSES + 1, 1024), 2),
    "head.regressor": ((4 * CLASSES, 1024), 0.7),
}


def _random(name):
    return np.random.default_rng([SEED, zlib.crc32(name.encode())])


def _uniform(name, shape, low, high):
    return torch.from_numpy(_random(name).random(shape, np.float32)).mul_(high - low).add_(low)


def _weight(name, shape, gain):
    bound = gain * (3 / np.prod(shape[1:])) ** 0.5
    return _uniform(name, shape, -bound, bound)


def backbone_weights(layout):
    """A ResNet-50 under timm's names."""
    with torch.device("meta"):
        template = timm.create_model("resnet50", num_classes=0).state_dict()
    weights = {}
    for name, tensor in template.items():
        shape = tuple(tensor.shape)
        if name.endswith("num_batches_tracked"):
            weights[name] = torch.tensor(0)
        elif len(shape) == 4:
            weights[name] = _weight(name, shape, 1.2)
        elif name.endswith("bn3.weight"):
            weights[name] = _uniform(name, shape, 0.1, 0.5)
        elif name.endswith(("weight", "running_var")):
            weights[name] = _uniform(name, shape, 0.5, 1.5)
        else:
            weights[name] = _uniform(name, shape, -0.2, 0.2)
    weights["conv1.weight"] *= LAYOUTS[layout]["pixel_std"][0] / 58
    return weights


def head_weights():
    """All else of the teacher. `head.fc1.weight` is [outputs, channel, row, column]."""
    weights = {f"{name}.weight": _weight(name, shape, gain) for name, (shape, gain) in _HEADS.items()}
    return weights | biases("teacher")


def biases(role):
    """The student differs from the teacher in these."""
    return {f"{name}.bias": _uniform(f"{role} {name}", shape[:1], -0.3, 0.3) for name, (shape, _) in _HEADS.items()}


def views():
    """The weak and the strong view, each a list of RGB arrays [h, w, 3]."""
    weak, strong = [], []
    for number, (shape, corners) in enumerate(zip(SHAPES, CORNERS, strict=True)):
        random = _random(f"image {number}")
        pixels = random.integers(0, 216, (16, 18, 3)).repeat(16, 0).repeat(16, 1)[: shape[0], : shape[1]]
        for x1, y1, x2, y2 in corners[1:].astype(int):
            pixels[y1:y2, x1:x2] = random.integers(0, 216, 3)
        pixels = pixels + random.integers(0, 40, pixels.shape)
        shown = (random.random((8, 9, 1)) > 0.3).repeat(32, 0).repeat(32, 1)[: shape[0], : shape[1]]
        weak.append(pixels.astype(np.uint8))
        strong.append((pixels * 7 // 8 * shown).astype(np.uint8))
    return weak, strong
