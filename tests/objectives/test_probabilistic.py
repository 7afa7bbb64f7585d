"""The Probabilistic Teacher's terms, against their formulas one image at a time."""

import math

import pytest
import tiny
import torch
from families.gaussian import detector, head_outputs, rpn_outputs
from torchvision.ops import box_iou

from acclimate.models.rcnn import entropy_focal
from acclimate.models.rcnn.deltas import HEAD_WEIGHTS, RPN_WEIGHTS, encode
from acclimate.models.rcnn.sampling import label_anchors
from acclimate.objectives.probabilistic import probabilistic_terms

IMAGES = tiny.unlabelled_batch().images


@pytest.fixture
def student():
    return detector(0)


@pytest.fixture
def teacher():
    """It proposes what the student does. The background is the top class of about half of its detections."""
    model, other = detector(0), detector(1)
    model.head, model.head_variances = other.head, other.head_variances
    with torch.no_grad():
        found = model.detect_gaussians(model.features(IMAGES), 0.05)
        model.head.classifier.bias[-1] += (found.logits[..., :-1].amax(2) - found.logits[..., -1]).median() + 0.01
    return model


def terms_of(student, teacher, terms=tiny.TERMS):
    result = probabilistic_terms(student, teacher, student.features(IMAGES), teacher.features(IMAGES), terms)
    return {name.removeprefix("loss_probabilistic_"): loss for name, loss in result.losses.items()}, result.metrics


def gradients_of(model, loss):
    model.zero_grad()
    loss.backward(retain_graph=True)
    return {name: p.grad.clone() for name, p in model.named_parameters() if p.grad is not None and p.grad.any()}


def lessons(found, image, boxes, weights):
    """Of the pseudo-box nearest to each box: q, w_c, the top class, and its weighted KL as a function."""
    valid = found.valid[image]
    nearest = box_iou(boxes.detach(), found.corners[image, valid]).argmax(1)
    logits, v_t = found.logits[image, nearest], found.log_variances[image, nearest].exp()
    d, p = encode(found.corners[image, nearest], boxes, weights), logits.softmax(1)
    w_c = (1 + (p * p.log()).sum(1) / math.log(4)).sqrt()
    w_b = (1 - (2 * math.pi * math.e * v_t).log() / math.log(2 * math.pi * math.e)).sqrt()

    def weighted_kl(mean, v_s):
        return w_b * (0.5 * (v_s / (0.5 * v_t)).log() - 0.5 + (0.5 * v_t + (mean - d) ** 2) / (2 * v_s))

    return (logits / 0.5).softmax(1), w_c, logits.argmax(1), weighted_kl


def slow_terms(student, teacher):
    features, found = student.features(IMAGES), teacher.detect_gaussians(teacher.features(IMAGES), 0.05)
    anchors = student.anchors(features)
    objectness, means, variances = (torch.cat(levels, 1) for levels in rpn_outputs(student, features))
    proposals = student.rpn.propose(features, anchors, 60, 50)
    terms, tops = dict.fromkeys(tiny.TERMS, 0), []
    for image, positive in enumerate(label_anchors(anchors, found)[0]):
        q, w_c, top, weighted_kl = lessons(found, image, anchors.boxes[positive], RPN_WEIGHTS)
        z = objectness[image, positive]
        terms["objectness"] -= (w_c * ((1 - q[:, 3]) * z.sigmoid().log() + q[:, 3] * (-z).sigmoid().log())).sum() / 32
        terms["rpn_box"] += weighted_kl(means[image, positive], variances[image, positive])[top < 3].sum() / 32

        boxes = proposals.boxes[image, proposals.valid[image]]
        boxes = boxes[box_iou(boxes, found.corners[image, found.valid[image]]).amax(1) >= 0.5]
        q, w_c, top, weighted_kl = lessons(found, image, boxes, HEAD_WEIGHTS)
        logits, head_means, head_variances = head_outputs(student, features, image, boxes)
        terms["class"] -= (w_c * (q * logits.log_softmax(1)).sum(1)).mean()
        own = torch.arange(len(boxes)), top % 3
        errors = weighted_kl(head_means[own], head_variances[own])[top < 3]
        terms["roi_box"] += errors.mean() if len(errors) else 0
        tops += top.tolist()
    assert 3 in tops and min(tops) < 3
    return {term: total / 2 for term, total in terms.items()}


@pytest.mark.parametrize("anchors_at_once", [2048, 13])
def test_each_term_and_its_gradient_follow_the_formula(student, teacher, anchors_at_once, monkeypatch):
    monkeypatch.setattr(entropy_focal, "_ANCHORS_AT_ONCE", anchors_at_once)
    (ours, metrics), expected = terms_of(student, teacher), slow_terms(student, teacher)
    assert metrics == {"pseudo_boxes": 20}
    tiny.assert_near(ours, expected)
    for term in tiny.TERMS:
        tiny.assert_near(gradients_of(student, ours[term]), gradients_of(student, expected[term]))


LAYERS = {
    "objectness": {"rpn.conv", "rpn.objectness"},
    "rpn_box": {"rpn.conv", "rpn.deltas", "rpn.variances", "learned_anchors"},
    "class": {"head.fc1", "head.fc2", "head.classifier"},
    "roi_box": {"head.fc1", "head.fc2", "head.regressor", "head_variances"},
}


@pytest.mark.parametrize("term", tiny.TERMS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_term_trains_its_own_layers_and_the_trunk_of_the_student_alone(student, teacher, term, dtype):
    with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
        losses, _ = terms_of(student, teacher, [term])
    assert list(losses) == [term] and losses[term].dtype == torch.float32
    gradients = gradients_of(student, losses[term])
    layers = {name.rpartition(".")[0] for name in gradients}
    reached = {layer.split(".")[0] if layer.startswith(("backbone", "pyramid")) else layer for layer in layers}
    assert reached == LAYERS[term] | {"backbone", "pyramid"}
    assert all(gradient.isfinite().all() for gradient in gradients.values())
    assert all(parameter.grad is None for parameter in teacher.parameters())


def test_without_pseudo_boxes_every_term_and_gradient_is_zero(student, teacher):
    teacher.head.classifier.bias.data[-1] = 1e3
    losses, metrics = terms_of(student, teacher)
    assert metrics == {"pseudo_boxes": 0} and losses == dict.fromkeys(tiny.TERMS, 0)
    assert not gradients_of(student, sum(losses.values()))


def test_a_teacher_without_any_doubt_gives_finite_terms(student, teacher):
    teacher.head.classifier.bias.data[0] = 1e3
    teacher.head_variances.bias.data[:] = -1e3
    losses, _ = terms_of(student, teacher)
    assert all(0 < loss < math.inf for loss in losses.values())
    assert all(gradient.isfinite().all() for gradient in gradients_of(student, sum(losses.values())).values())
