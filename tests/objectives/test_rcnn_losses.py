"""Faster R-CNN's losses against their definitions, and the anchors that they reach."""

from dataclasses import replace

import pytest
import tiny
import torch
from models import slow
from torchvision.ops import box_iou

from acclimate.config import Augment, Distill
from acclimate.data.augment import augmented
from acclimate.data.batch import Boxes
from acclimate.models.rcnn.pyramid import Pyramid
from acclimate.objectives.distillation import Distillation

AUGMENT = Augment(mask_block=8)


def dense_rpn(model, features):
    return [torch.cat(levels, 1) for levels in slow.dense_rpn(model.rpn, features.maps)]


def passes(student, teacher, batch, settings):
    with torch.no_grad():
        weak = teacher.features(batch.images)
    strong = student.features(augmented(batch, settings.target_view, AUGMENT))
    pseudo_boxes = teacher.detect(weak, settings.threshold)
    return weak, strong, pseudo_boxes, student.sample(strong, pseudo_boxes, batch.seeds)


@pytest.mark.parametrize(("temperature", "threshold"), [(1, 0.8), (0.5, 0.6), (1, 1)])
def test_soft_rpn_losses(temperature, threshold):
    student, teacher, batch = tiny.detector(seed=1, sampled_anchors=256), tiny.detector(), tiny.unlabelled_batch()
    teacher.requires_grad_(False)
    settings = Distill(soft=tiny.TERMS, threshold=0.4, objectness_temperature=temperature, rpn_box_threshold=threshold)
    losses = Distillation(settings, AUGMENT)(batch, student, teacher).losses

    weak, strong, _, sample = passes(student, teacher, batch, settings)
    (logits, deltas), (teacher_logits, teacher_deltas) = dense_rpn(student, strong), dense_rpn(teacher, weak)
    objectness = box = 0
    for image in range(2):
        sampled = sample.anchors[image, sample.anchor_matches.valid[image]]
        p, target = logits[image, sampled].sigmoid(), (teacher_logits[image, sampled] / temperature).sigmoid()
        objectness -= (target * p.log() + (1 - target) * (1 - p).log()).sum() / len(sampled) / 2
        confident = sampled[teacher_logits[image, sampled].sigmoid() >= threshold]
        assert (len(confident) > 0) == (threshold < 1)
        box += (deltas - teacher_deltas)[image, confident].abs().sum() / (4 * max(len(confident), 1)) / 2
    ours = [losses["loss_soft_objectness"], losses["loss_soft_rpn_box"]]
    tiny.assert_same_function(ours, [objectness, box], [*student.rpn.parameters(), *student.pyramid.parameters()])


@pytest.mark.parametrize("temperature", [1, 0.5])
def test_soft_roi_losses_where_images_have_unequal_numbers_of_regions(temperature):
    student, teacher = tiny.detector(seed=1, sampled_regions=200, proposals=200), tiny.detector().requires_grad_(False)
    teacher.head.classifier.bias[-1] += 1  # So that some regions are background to it, and some not.
    batch = tiny.unlabelled_batch([(64, 90), (14, 20)])
    settings = Distill(soft=tiny.TERMS, threshold=0.4, class_temperature=temperature)
    losses = Distillation(settings, AUGMENT)(batch, student, teacher).losses

    weak, strong, _, sample = passes(student, teacher, batch, settings)
    logits, deltas = student.head(student.head.embed(slow.pool(strong.maps, sample.regions.boxes, 56)))
    teacher_logits, teacher_deltas = teacher.head(teacher.head.embed(slow.pool(weak.maps, sample.regions.boxes, 56)))
    real, best = sample.region_matches.valid, teacher_logits.argmax(2)
    assert real[0].sum() != real[1].sum() and 0 < (best[real] == 3).sum() < real.sum()
    classes = box = 0
    for image, region in real.nonzero().tolist():
        weight, k = 1 / real[image].sum() / 2, best[image, region]
        target = (teacher_logits[image, region] / temperature).softmax(0)
        classes -= weight * (target * logits[image, region].log_softmax(0)).sum()
        if k != 3:
            box += weight * (deltas[image, region, k] - teacher_deltas[image, region, k]).abs().sum()
    ours = [losses["loss_soft_class"], losses["loss_soft_roi_box"]]
    tiny.assert_same_function(ours, [classes, box], list(student.head.parameters()))


def test_each_sampled_positive_overlaps_its_pseudo_box():
    student, teacher = tiny.detector(seed=1), tiny.detector()
    _, strong, pseudo_boxes, sample = passes(student, teacher, tiny.unlabelled_batch(), tiny.SOFT)
    anchors = slow.anchors(strong.shapes, tiny.SPEC.smallest_anchor, tiny.SPEC.anchor_ratios)
    for image, (indices, positive) in enumerate(zip(sample.anchors, sample.anchor_matches.positive, strict=True)):
        overlaps = box_iou(anchors, pseudo_boxes.corners[image, pseudo_boxes.valid[image]])
        close_enough = overlaps >= overlaps.amax(0).clamp(max=0.7) - 1e-6
        assert positive.any() and (close_enough & (overlaps > 0))[indices[positive]].any(1).all()
        assert (overlaps[indices[~positive]] < 0.3).all()


@pytest.mark.parametrize(("image", "level", "row", "column", "ratio"), [(1, 1, 5, 3, 2), (0, 2, 2, 3, 0)])
def test_one_foreground_anchor_gives_gradient_to_its_own_box_outputs_alone(image, level, row, column, ratio):
    model, batch = tiny.detector(), tiny.labelled_batch()
    maps = [level.detach().requires_grad_() for level in model.features(batch.images).maps]
    features = Pyramid(maps, batch.images.sizes)
    stride, size, root = 4 << level, 8 << level, (0.5, 1, 2)[ratio] ** 0.5
    half = torch.tensor([size / root, size * root]) * 0.48
    centre = torch.tensor([column, row]) * stride + 0.2
    corners = torch.cat([centre - half, centre + half]).expand(2, 1, 4)
    labels = Boxes(corners, torch.zeros(2, 1, dtype=torch.long), torch.arange(2)[:, None] == image)

    sample = model.sample(features, labels, batch.seeds)
    assert sample.anchor_matches.positive.sum() == 1
    model.losses(model.outputs(features, sample), sample, ["rpn_box"])["rpn_box"].backward()

    assert model.rpn.deltas.bias.grad.nonzero()[:, 0].tolist() == list(range(4 * ratio, 4 * ratio + 4))
    assert not tiny.gradients(model)["rpn.objectness.weight"].any()
    reached = [torch.zeros_like(level[:, 0], dtype=torch.bool) for level in maps]
    reached[level][image, row - 1 : row + 2, column - 1 : column + 2] = True
    assert all(torch.equal(level.grad.any(1), cells) for level, cells in zip(maps, reached, strict=True))


@pytest.mark.parametrize("field", ["objectness", "rpn_deltas", "logits", "deltas"])
def test_outputs_that_are_not_finite_show_in_the_losses(field):
    model, batch = tiny.detector(), tiny.labelled_batch(objects=(0, 0))
    features = model.features(batch.images)
    sample = model.sample(features, batch.labels, batch.seeds)
    outputs = model.outputs(features, sample)
    broken = replace(outputs, **{field: getattr(outputs, field) * torch.nan})
    assert sum(model.losses(broken, sample, tiny.TERMS).values()).isnan()
    assert sum(model.soft_losses(broken, outputs, sample, tiny.SOFT).values()).isnan()
