"""Small detectors, batches and trainers that need no download and take milliseconds to run."""

from pathlib import Path

import numpy as np
import torch

from acclimate.config import Config, Distill, RcnnSpec, Stage
from acclimate.data.batch import Batch, Boxes, Images, LabelledBatch, canvas_for
from acclimate.data.records import Category
from acclimate.models.info import Architecture, ModelInfo, Origin, Preprocessing
from acclimate.training.building import build_trainer
from acclimate.training.world import World

TERMS = ("objectness", "rpn_box", "class", "roi_box")
COLOURS = ((230, 40, 40), (40, 220, 60), (50, 70, 240))
SHAPES = ((64, 90), (83, 57))
SPEC = RcnnSpec(
    backbone="test_resnet",
    pyramid_channels=32,
    head_width=32,
    smallest_anchor=8,
    sampled_anchors=32,
    sampled_regions=24,
    train_candidates=60,
    test_candidates=40,
    proposals=50,
    max_detections=20,
)
# Low enough for an untrained teacher to give pseudo-boxes and confident anchors.
SOFT = Distill(soft=TERMS, threshold=0.4, rpn_box_threshold=0.5)


def spec(**changes):
    return RcnnSpec(**SPEC.model_dump() | changes)


def model_info(of=None, **changes):
    return ModelInfo(
        architecture=Architecture(name="tiny", spec=of or spec(**changes)),
        classes=tuple(Category(name, number) for number, name in enumerate(("red", "green", "blue"), 1)),
        preprocessing=Preprocessing(image_size=64, max_side=128),
        origin=Origin(method="source-only", stage="burn_in", step=0),
    )


def new_detector(seed=0, **changes):
    return model_info(**changes).build(seed)


def detector(seed=0, **changes):
    """Untrained, but with outputs that are spread out like a trained one's, so that ranks and thresholds matter."""
    model = new_detector(seed, **changes)
    spread(model, torch.Generator().manual_seed(seed))
    return model


def spread(model, generator):
    rpn, head = model.rpn, model.head
    gains = {rpn.conv: 2, rpn.objectness: 8, rpn.deltas: 1, head.classifier: 10, head.regressor: 4}
    gains |= dict.fromkeys(rpn.earlier, 1.4)
    with torch.no_grad():
        for layer, gain in gains.items():
            layer.weight.normal_(0, gain / layer.weight[0].numel() ** 0.5, generator=generator)
            layer.bias.normal_(0, 0.1, generator=generator)


def scene(shape, objects, random):
    """Coloured rectangles on noise: pixels [h, w, 3], corners [objects, 4] and classes [objects]."""
    pixels = random.integers(70, 130, (*shape, 3), dtype=np.uint8)
    extent = np.array(shape[::-1])
    sizes = random.integers(extent // 5, extent // 2, (objects, 2))
    starts = random.integers(0, extent - sizes + 1)
    corners, classes = np.hstack([starts, starts + sizes]), random.integers(len(COLOURS), size=objects)
    for (x1, y1, x2, y2), index in zip(corners, classes, strict=True):
        pixels[y1:y2, x1:x2] = COLOURS[index]
    return pixels, corners.astype(np.float32), classes


def labelled_batch(shapes=SHAPES, objects=(2, 3), seed=0):
    random = np.random.default_rng(seed)
    scenes = [scene(shape, count, random) for shape, count in zip(shapes, objects, strict=True)]
    pixels, corners, classes = zip(*scenes, strict=True)
    seeds = torch.from_numpy(random.integers(2**32, size=len(shapes)))
    return LabelledBatch(Images.stack(pixels, canvas_for(shapes)), seeds, Boxes.stack(corners, classes))


def unlabelled_batch(shapes=SHAPES, seed=1):
    batch = labelled_batch(shapes, [3] * len(shapes), seed)
    return Batch(batch.images, batch.seeds)


def trainer(student, stage="adapt", device="cpu", **changes):
    """For two source and two target images a step, unless `changes` say otherwise."""
    quick = Stage(ema_rate=0.9, warmup_steps=0)
    settings = {"batch_size": 4, "precision": "fp32", "distill": SOFT, "burn_in": quick, "adapt": quick} | changes
    return build_trainer(student, Config(source=Path("unused"), **settings), stage, World(torch.device(device)))


def gradients(model):
    """By name, for every parameter that trains. One that the loss did not reach has zeros."""
    trained = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    return {name: torch.zeros_like(p) if p.grad is None else p.grad.clone() for name, p in trained.items()}


def assert_near(actual, expected, tolerance=1e-4):
    """Within `tolerance` of the largest expected value, for tensors or for lists or dicts of them."""
    if not isinstance(expected, dict):
        actual, expected = (dict(enumerate([x] if torch.is_tensor(x) else x)) for x in (actual, expected))
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        limit = tolerance * value.detach().abs().max().item()
        torch.testing.assert_close(actual[name], value, rtol=0, atol=limit, msg=lambda text, n=name: f"{n}: {text}")


def assert_same_function(fast, slow, inputs, tolerance=1e-4):
    """Two results computed from `inputs` agree, and so do their gradients along one random direction."""
    fast, slow = ([x] if torch.is_tensor(x) else list(x) for x in (fast, slow))
    assert_near(fast, slow, tolerance)
    generator = torch.Generator().manual_seed(0)
    directions = [torch.randn(part.shape, generator=generator) for part in slow]
    both = [torch.autograd.grad(x, inputs, directions, retain_graph=True, materialize_grads=True) for x in (fast, slow)]
    assert_near(*both, tolerance)
