import tiny
import torch
import torch.nn.functional as F

from families import Case

PARTS = {"gaussian": True, "learn_anchors": True}


def spread(model, generator):
    tiny.spread(model, generator)
    with torch.no_grad():
        for layer in (model.rpn.variances, model.head_variances):
            layer.weight.normal_(0, 2 * layer.in_features**-0.5, generator=generator)
            layer.bias.normal_(-1, 0.5, generator=generator)
        model.learned_anchors.offsets.normal_(0, 0.5, generator=generator)


def detector(seed=0, **changes):
    model = tiny.new_detector(seed, **PARTS | changes)
    spread(model, torch.Generator().manual_seed(seed))
    return model


def rpn_outputs(model, features):
    """Computed densely. For each level: logits [N, anchors], and means and variances [N, anchors, 4]."""
    rpn, count = model.rpn, len(features.sizes)
    hidden = [F.conv2d(x, rpn.conv.weight, rpn.conv.bias, padding=1).relu().movedim(1, 3) for x in features.maps]
    return (
        [rpn.objectness(x).reshape(count, -1) for x in hidden],
        [rpn.deltas(x).reshape(count, -1, 4) for x in hidden],
        [F.linear(x, rpn.variances.weight, rpn.variances.bias).sigmoid().reshape(count, -1, 4) for x in hidden],
    )


def head_outputs(model, features, image, boxes):
    """For boxes [R, 4] of one image: logits [R, K + 1], and means and variances [R, K, 4]."""
    everywhere = boxes.expand(len(features.sizes), -1, -1)
    vectors = model.head.embed(model.regions(features, everywhere).pool(features))[image]
    variances = F.linear(vectors, model.head_variances.weight, model.head_variances.bias).sigmoid()
    means = model.head.regressor(vectors)
    return model.head.classifier(vectors), means.unflatten(1, (-1, 4)), variances.unflatten(1, (-1, 4))


LEARNER = tiny.spec(**PARTS, frozen_stages=0, smallest_anchor=16, sampled_anchors=64)
CASES = {"gaussian": Case(tiny.spec(**PARTS), spread, ("objectness", "class"), LEARNER)}
