"""Gaussian R-CNN and learned anchors, against their formulas."""

import math
from dataclasses import astuple

import pytest
import tiny
import torch
from families.gaussian import detector, head_outputs, rpn_outputs

from acclimate.config import Optimizer
from acclimate.models.families import build_detector
from acclimate.models.rcnn.sampling import label_anchors
from models import slow

BATCH = tiny.labelled_batch()


def losses_of(model, fixed_anchors=False):
    features = model.features(BATCH.images)
    sample = model.sample(features, BATCH.labels, BATCH.seeds)
    sample = model.with_fixed_anchors(sample) if fixed_anchors else sample
    return features, sample, model.losses(model.outputs(features, sample), sample, tiny.TERMS)


def surprise(means, variances, targets):
    return sum(
        -math.log(math.exp(-((mean - target) ** 2) / (2 * (v + 1e-7))) / math.sqrt(2 * math.pi * (v + 0.3)) + 1e-7)
        for mean, v, target in zip(means.tolist(), variances.tolist(), targets.tolist(), strict=True)
    )


@torch.no_grad()
def test_the_supervised_box_losses():
    model = detector()
    features, sample, losses = losses_of(model)
    anchors, regions = sample.anchor_matches, sample.region_matches
    _, means, variances = (torch.cat(levels, 1) for levels in rpn_outputs(model, features))
    rpn_box = roi_box = 0
    for image in range(2):
        for place in anchors.positive[image].nonzero()[:, 0]:
            anchor = image, sample.anchors[image, place]
            rpn_box += surprise(means[anchor], variances[anchor], anchors.deltas[image, place]) / 32
        _, head_means, head_variances = head_outputs(model, features, image, sample.regions.boxes[image])
        for place in regions.positive[image].nonzero()[:, 0]:
            own = place, regions.classes[image, place]
            total = surprise(head_means[own], head_variances[own], regions.deltas[image, place])
            roi_box += total / regions.valid[image].sum().item()
    assert [losses["rpn_box"].item(), losses["roi_box"].item()] == pytest.approx([rpn_box / 2, roi_box / 2], rel=1e-4)


@torch.no_grad()
def test_uncertainty_lowers_proposals_after_each_levels_best_are_taken():
    model = detector()
    features = model.features(BATCH.images)
    anchors = model.anchors(features)
    proposals = model.rpn.propose(features, anchors, 20, 30)
    levels = rpn_outputs(model, features)
    logits, means, variances = (torch.cat(of_levels, 1) for of_levels in levels)
    level = torch.cat([torch.full_like(of_level[0], number) for number, of_level in enumerate(levels[0])])
    for image, size in enumerate(tiny.SHAPES):
        ranked = logits[image].argsort(descending=True)
        best = torch.cat([ranked[level[ranked] == number][:20] for number in range(5)])
        boxes = slow.decode(means[image, best], anchors.boxes[best], (1, 1, 1, 1), size)
        lowered = logits[image, best] * (1 - variances[image, best].mean(1))
        kept = slow.suppress(boxes, lowered, level[best], slow.has_area(boxes), 0.7, 30)
        assert kept != slow.suppress(boxes, logits[image, best], level[best], slow.has_area(boxes), 0.7, 30)
        assert proposals.anchors[image, proposals.valid[image]].tolist() == best[kept].tolist()


@torch.no_grad()
def test_uncertainty_lowers_scores_after_the_filter_and_before_suppression():
    model = detector(min_score=0.3, max_detections=100)
    features = model.features(BATCH.images)
    proposals = model.rpn.propose(features, model.anchors(features), 40, 50)
    found = model.detect_gaussians(features, 0.3)
    assert found.scores[found.valid].min() < 0.3
    torch.testing.assert_close(astuple(model.detect(features))[2:], astuple(found)[2:4])
    for image, size in enumerate(tiny.SHAPES):
        regions = proposals.boxes[image, proposals.valid[image]]
        logits, means, variances = head_outputs(model, features, image, regions)
        region, classes = (logits.softmax(1)[:, :3] > 0.3).nonzero().T
        boxes = slow.decode(means[region, classes], regions[region], (10, 10, 5, 5), size)
        scores = logits.softmax(1)[region, classes] * (1 - variances[region, classes].mean(1))
        kept = slow.suppress(boxes, scores, classes, slow.has_area(boxes), 0.5, 100)
        expected = boxes, classes, scores, logits[region], variances[region, classes].log()
        ours = found.corners, found.classes, found.scores, found.logits, found.log_variances
        for actual, wanted in zip(ours, expected, strict=True):
            torch.testing.assert_close(actual[image, found.valid[image]], wanted[kept], rtol=0, atol=1e-3)


@pytest.mark.parametrize("gaussian", [False, True])
def test_only_the_rpn_box_loss_moves_anchors_and_not_when_they_are_fixed(gaussian):
    model = tiny.detector(gaussian=gaussian, learn_anchors=True)

    def movers(losses):
        offsets = model.learned_anchors.offsets
        pulls = (torch.autograd.grad(x, offsets, retain_graph=True, materialize_grads=True) for x in losses.values())
        return [term for term, (pull,) in zip(losses, pulls, strict=True) if pull.any()]

    free, fixed = losses_of(model)[2], losses_of(model, fixed_anchors=True)[2]
    assert movers(free) == ["rpn_box"] and movers(fixed) == []
    torch.testing.assert_close(fixed, free, rtol=0, atol=0)


def test_learned_anchors_are_matched_where_they_have_moved_to():
    model = detector()
    features = model.features(BATCH.images)
    offsets = model.learned_anchors.offsets
    moves = torch.cat([offsets[level].repeat(h * w, 1) for level, (h, w) in enumerate(features.shapes)])
    expected, anchors = slow.anchors(features.shapes, 8, (0.5, 1, 2)) + moves, model.anchors(features)
    torch.testing.assert_close(anchors.boxes, expected)
    positive, negative = label_anchors(anchors, BATCH.labels)
    labels = slow.label_anchors(expected, BATCH.labels.corners[1])
    assert torch.equal(positive[1], labels == 1) and torch.equal(negative[1], labels == 0)


def test_anchors_neither_collapse_nor_decay():
    model = detector()
    offsets = model.learned_anchors.offsets
    offsets.data[:] = torch.tensor([1e4, 1e4, -1e4, -1e4])
    features, _, losses = losses_of(model)
    assert slow.has_area(model.anchors(features).boxes).all() and all(loss.isfinite() for loss in losses.values())
    groups = tiny.trainer(model, optimizer=Optimizer(weight_decay=0.1)).learners[0].optimizer.param_groups
    assert [group["weight_decay"] for group in groups if any(p is offsets for p in group["params"])] == [0]


@pytest.mark.parametrize("same_class", [[0, 1, 2], [None, None]], ids=["same classes", "other classes"])
def test_a_plain_model_starts_a_gaussian_one(same_class):
    plain = tiny.detector(seed=1)
    new, untouched = (build_detector(tiny.spec(gaussian=True, learn_anchors=True), len(same_class)) for _ in range(2))
    new.take_weights(plain, same_class)
    expected = untouched.state_dict() | plain.state_dict()
    if None in same_class:
        expected |= {k: v for k, v in untouched.state_dict().items() if "classifier" in k or "regressor" in k}
    torch.testing.assert_close(new.state_dict(), expected, rtol=0, atol=0)
