import tiny
import torch

from acclimate.config import Optimizer
from acclimate.config.yolo import YoloSpec
from families import Case

SPEC = YoloSpec(depth=0.33, width=0.0625, max_detections=20)
# Running variances are unbiased, which on maps of 2 x 2 cells sets eval mode apart with each layer. This has few there.
LEARNER = SPEC.model_copy(update={"backbone": "test_resnet", "objectness_gain": 0.02, "nms_overlap": 0.5})


def spread(model, generator):
    """New norms let the signal fade with depth, so they first get the statistics of some images."""
    norms = [module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    momenta, was_training = [norm.momentum for norm in norms], model.training
    for norm in norms:
        norm.momentum = 1
        norm.weight.fill_(0.3)
    model.train().features(tiny.labelled_batch(tiny.SHAPES * 3, [3] * 6).images)
    model.train(was_training)
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum
    for conv in model.head.levels:
        conv.weight.normal_(0, 2 / conv.in_channels**0.5, generator=generator)
        conv.bias.normal_(0, 0.1, generator=generator)


CASES = {
    "yolo": Case(SPEC, spread, ("objectness",), LEARNER, Optimizer(name="adamw", learning_rate=1e-2)),
    "yolo-on-timm": Case(SPEC.model_copy(update={"backbone": "test_efficientnet"}), spread, ("objectness",)),
}
