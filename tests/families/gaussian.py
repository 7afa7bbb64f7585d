import tiny
import torch

from families import Case


def spread(model, generator):
    tiny.spread(model, generator)
    with torch.no_grad():
        for layer in (model.rpn.variances, model.head_variances):
            layer.weight.normal_(0, layer.in_features**-0.5, generator=generator)
            layer.bias.normal_(-1, 0.5, generator=generator)
        if model.learned_anchors is not None:
            model.learned_anchors.offsets.normal_(0, 0.5, generator=generator)


SPEC = tiny.spec(gaussian=True, learn_anchors=True)
LEARNER = tiny.spec(gaussian=True, learn_anchors=True, frozen_stages=0, smallest_anchor=16, sampled_anchors=64)
CASES = {"gaussian": Case(SPEC, spread, ("objectness", "class"), LEARNER)}
