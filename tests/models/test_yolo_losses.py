"""YOLOv5's assigner, losses and decoding, against their definitions written as loops."""

import math

import numpy as np
import pytest
import tiny
import torch
import torch.nn.functional as F
from torchvision.ops import complete_box_iou_loss, nms

from acclimate.config import Distill
from acclimate.config.yolo import STRIDES, YoloSpec
from acclimate.data.batch import Boxes
from acclimate.models.yolo.assigner import assign
from acclimate.models.yolo.grid import detections, grid_for
from acclimate.models.yolo.losses import soft_losses, supervised_losses

HEIGHT, WIDTH = 96, 160
ANCHORS = YoloSpec().anchors
GRID = grid_for(HEIGHT, WIDTH, ANCHORS, torch.device("cpu"))
PLACES = [
    (level, row, column, anchor)
    for level, stride in enumerate(STRIDES)
    for row in range(HEIGHT // stride)
    for column in range(WIDTH // stride)
    for anchor in range(3)
]
BOXES = [
    # In a corner; large; two that share places; centred on a cell's middle, and exactly four anchors wide.
    [[0, 0, 7, 5], [11, 3, 158, 95], [40, 30, 71, 59], [42, 29, 71, 61], [80, 10, 120, 30]],
    [],
    # In the last cell; too small for any anchor.
    [[153, 90, 160, 96], [20, 20, 21, 21]],
]
CLASSES = [[0, 1, 2, 0, 1], [], [2, 1]]
TERMS = ("objectness", "class", "box")


def labels(classes=3):
    corners = [np.array(boxes, np.float32).reshape(-1, 4) for boxes in BOXES]
    return Boxes.stack(corners, [np.array(of_image, np.int64) % classes for of_image in CLASSES])


def random_logits(classes=3, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(len(BOXES), len(PLACES), 5 + classes, generator=generator, requires_grad=True)


def positives(boxes, level):
    """Pairs of a box's number and a place's."""
    for number, (x1, y1, x2, y2) in enumerate(boxes):
        x, y = (x1 + x2) / 2 / STRIDES[level], (y1 + y2) / 2 / STRIDES[level]
        row, column = int(y), int(x)
        cells = [(row, column)]
        cells += [(row, column - 1)] * (x % 1 < 0.5) + [(row, column + 1)] * (x % 1 > 0.5)
        cells += [(row - 1, column)] * (y % 1 < 0.5) + [(row + 1, column)] * (y % 1 > 0.5)
        misfits = [max((x2 - x1) / w, w / (x2 - x1), (y2 - y1) / h, h / (y2 - y1)) for w, h in ANCHORS]
        for anchor, misfit in enumerate(misfits[3 * level : 3 * level + 3]):
            if misfit < 4 or misfit == min(misfits):
                yield from ((number, PLACES.index(p)) for cell in cells if (p := (level, *cell, anchor)) in PLACES)


def box_at(logits, place):
    level, row, column, anchor = PLACES[place]
    centre = (2 * logits[place, :2].sigmoid() - 0.5 + torch.tensor([column, row])) * STRIDES[level]
    size = (2 * logits[place, 2:4].sigmoid()) ** 2 * torch.tensor(ANCHORS[3 * level + anchor])
    return torch.cat([centre - size / 2, centre + size / 2])


def objectness(logits, targets):
    errors = F.binary_cross_entropy_with_logits(logits[:, 4], targets, reduction="none")
    levels = torch.tensor(PLACES)[:, 0]
    return 0.7 * sum(balance * errors[levels == level].mean() for level, balance in enumerate((4, 1, 0.4)))


def test_the_assigner_follows_its_definition():
    assignment = assign(GRID, labels())
    for boxes, places, shares in zip(BOXES, assignment.places, assignment.shares, strict=True):
        found = [(box, places[box, candidate].item()) for box, candidate in shares.nonzero().tolist()]
        assert sorted(found) == sorted(pair for level in range(3) for pair in positives(boxes, level))
    assert assignment.shares.sum((1, 2)).tolist() == pytest.approx([3, 0, 1])


@pytest.mark.parametrize("classes", [1, 3])
def test_supervised_losses_follow_their_definitions(classes):
    all_logits = random_logits(classes)
    expected = dict.fromkeys(TERMS, 0 * all_logits.sum())
    for logits, boxes, names in zip(all_logits, BOXES, CLASSES, strict=True):
        targets = torch.zeros(len(PLACES))
        for level in range(3):
            pairs = list(positives(boxes, level))
            for box, place in pairs:
                error = complete_box_iou_loss(box_at(logits, place), torch.tensor(boxes[box]).float())
                targets[place] = max(targets[place], 1 - error.item())
                expected["box"] = expected["box"] + 0.05 * error / len(pairs)
                if classes > 1:
                    error = F.binary_cross_entropy_with_logits(logits[place, 5:], torch.eye(classes)[names[box]])
                    expected["class"] = expected["class"] + 0.3 * error / len(pairs)
        expected["objectness"] = expected["objectness"] + objectness(logits, targets)
    losses = supervised_losses(all_logits, assign(GRID, labels(classes)), TERMS, 0.7)
    for term in TERMS:
        tiny.assert_same_function(losses[term], expected[term] / len(BOXES), [all_logits])


def test_soft_losses_follow_their_definitions():
    students, teachers = random_logits(), random_logits(seed=1).detach()
    expected = {"objectness": 0, "class": 0}
    for student, teacher, boxes in zip(students, teachers, BOXES, strict=True):
        expected["objectness"] += objectness(student, (teacher[:, 4] / 2).sigmoid())
        for level in range(3):
            if places := [place for _, place in positives(boxes, level)]:
                expected["class"] += 0.3 * F.cross_entropy(student[places, 5:], (teacher[places, 5:] / 3).softmax(1))
    settings = Distill(soft=("objectness", "class"), objectness_temperature=2, class_temperature=3)
    losses = soft_losses(students, teachers, assign(GRID, labels()), settings, 0.7)
    for term, loss in expected.items():
        tiny.assert_same_function(losses[term], loss / len(BOXES), [students])


def test_detections_are_suppressed_within_each_class():
    logits = random_logits().detach()[0]
    found = detections(logits[None], GRID, torch.tensor([[HEIGHT, WIDTH]]), 0.4, 0.65, 300)
    boxes = torch.stack([box_at(logits, place) for place in range(len(PLACES))])
    boxes = boxes.clamp(torch.zeros(4), torch.tensor([WIDTH, HEIGHT] * 2))
    expected, passed = [], 0
    for index in range(3):
        scores = logits[:, 4].sigmoid() * logits[:, 5 + index].sigmoid()
        above = (scores > 0.4) & (boxes[:, 2:] > boxes[:, :2]).all(1)
        passed += above.sum()
        expected += [(scores[above][k], index, *boxes[above][k]) for k in nms(boxes[above], scores[above], 0.65)]
    assert len(expected) < passed
    rows = torch.column_stack([found.scores[0], found.classes[0], found.corners[0]])[found.valid[0]]
    torch.testing.assert_close(rows, torch.tensor(sorted(expected, reverse=True)[:300]), rtol=0, atol=1e-4)


def test_a_single_class_scores_by_objectness_and_padding_predicts_nothing():
    logits = torch.full((1, len(PLACES), 6), -20.0)
    for place in [(1, 2, 1, 0), (2, 1, 2, 2)]:  # The second cell begins at the image's edge.
        logits[0, PLACES.index(place), :5] = torch.tensor([0, 0, 0, 0, math.log(9)])
    found = detections(logits, GRID, torch.tensor([[HEIGHT, 64]]), 0.1, 0.65, 10)
    assert found.scores[found.valid].tolist() == pytest.approx([0.9])
    assert found.corners[found.valid].tolist() == [[9, 9.5, 39, 70.5]]
