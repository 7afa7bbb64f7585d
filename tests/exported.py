"""Tiny models to export, and running the files."""

import numpy as np
import tiny
import torch

from acclimate.models.info import Preprocessing
from acclimate.models.store import StoredModel


def detector(case, spec=None, **rules):
    preprocessing = Preprocessing(image_size=64, max_side=128, **rules)
    info = tiny.model_info(spec or case.spec).model_copy(update={"preprocessing": preprocessing})
    model = info.build()
    with torch.no_grad():
        case.spread(model, torch.Generator().manual_seed(0))
    return StoredModel(model.eval(), info)


def classifier(spec, side=32):
    """Untrained, but with probabilities that depend on the image."""
    preprocessing = Preprocessing(image_size=side, max_side=side, canvas="exact", crop_share=0.875)
    info = tiny.model_info(spec).model_copy(update={"preprocessing": preprocessing})
    model = info.build()
    with torch.no_grad():
        for norm in (module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)):
            norm.momentum = 1
            norm.weight.fill_(0.5)
        pooled = model.train().features(tiny.labelled_batch([(side, side)] * 8, [3] * 8).images).pooled
        model.head.weight.normal_(0, 0.5 / pooled.std(0).norm().item(), generator=torch.Generator().manual_seed(0))
        model.head.bias.copy_(-model.head.weight @ pooled.mean(0))
    return StoredModel(model.eval(), info)


def run(session, image):
    return dict(
        zip((output.name for output in session.get_outputs()), session.run(None, {"image": image}), strict=True)
    )


def assert_like_predict(found, expected):
    assert [(values.dtype, values.shape) for values in found.values()] == [
        (np.float32, (len(expected), 4)),
        (np.float32, (len(expected),)),
        (np.int64, (len(expected),)),
    ]
    np.testing.assert_allclose(found["scores"], expected.scores, rtol=2e-3)
    for box, index in zip(expected.boxes, expected.classes, strict=True):
        assert np.abs(found["boxes"][found["classes"] == index] - box).max(1).min() < 0.1
