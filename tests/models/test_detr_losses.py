"""The batched set loss against its definitions, written out for one query at a time."""

import math
from itertools import permutations

import pytest
import torch
from torchvision.ops import box_convert, box_iou, generalized_box_iou

from acclimate.data.batch import Boxes
from acclimate.models.detr.losses import assign, set_losses
from acclimate.models.detr.queries import Queries
from acclimate.models.detr.scoring import Focal, Softmax, Varifocal

TERMS = ("class", "box", "giou")
QUERIES = 4
SIZES = torch.tensor([[40, 90], [70, 30], [50, 50], [64, 48]])
# Padding anywhere in a row, an image without boxes, and one with more boxes than queries.
VALID = torch.tensor([[0, 1, 0, 1, 1], [0, 0, 0, 0, 0], [1, 0, 0, 0, 0], [1, 1, 1, 1, 1]]).bool()


def corners(box):
    return box_convert(box, "cxcywh", "xyxy")[None]


def example(scoring):
    generator = torch.Generator().manual_seed(0)
    boxes = torch.rand(2, 4, QUERIES, 4, generator=generator) * 0.4 + 0.2
    logits = 2 * torch.randn(2, 4, QUERIES, 3 + isinstance(scoring, Softmax), generator=generator)
    shares = torch.rand(4, 5, 4, generator=generator) * 0.4 + 0.2
    pixels = box_convert(shares, "cxcywh", "xyxy") * SIZES[:, None, [1, 0, 1, 0]] * VALID[..., None]
    labels = Boxes(pixels, torch.randint(3, (4, 5), generator=generator), VALID)
    return Queries(logits.requires_grad_(), boxes.requires_grad_(), SIZES, []), labels, shares


def class_cost(scoring, logits, label):
    if isinstance(scoring, Softmax):
        return -logits.softmax(0)[label]
    p = logits[label].sigmoid()
    return 2 * (0.25 * (1 - p) ** 2 * -p.log() - 0.75 * p**2 * -(1 - p).log())


def class_loss(scoring, logits, wanted):
    """`wanted` maps a matched query to its class and IoU."""
    if isinstance(scoring, Softmax):
        classes = torch.tensor([wanted.get(query, (3,))[0] for query in range(QUERIES)])
        return torch.nn.functional.cross_entropy(logits, classes, torch.tensor([1, 1, 1, 0.1]))
    total = 0
    for query, scores in enumerate(logits.sigmoid()):
        label, q = wanted.get(query, (None, 0))
        for index, p in enumerate(scores):
            if isinstance(scoring, Varifocal):
                positive, negative = q * (q * p.log() + (1 - q) * (1 - p).log()), 0.75 * p.detach() ** 2 * (1 - p).log()
            else:
                positive, negative = 2 * 0.25 * (1 - p) ** 2 * p.log(), 2 * 0.75 * p**2 * (1 - p).log()
            total -= positive if index == label else negative
    return total / max(1, len(wanted))


def image_losses(scoring, logits, boxes, classes, truth):
    l1 = {(q, t): 5 * (boxes[q] - truth[t]).abs().sum() for q in range(QUERIES) for t in range(len(truth))}
    giou = {(q, t): 2 * (1 - generalized_box_iou(corners(boxes[q]), corners(truth[t]))[0, 0]) for q, t in l1}
    cost = {(q, t): (class_cost(scoring, logits[q], classes[t]) + l1[q, t] + giou[q, t]).item() for q, t in l1}
    orders = permutations(range(max(QUERIES, len(truth))))
    matchings = ([pair for pair in enumerate(order) if pair in cost] for order in orders)
    best = min(matchings, key=lambda pairs: sum(cost[pair] for pair in pairs))
    wanted = {q: (int(classes[t]), box_iou(corners(boxes[q]), corners(truth[t])).item()) for q, t in best}
    means = [sum(of[pair] for pair in best) / max(1, len(best)) for of in (l1, giou)]
    return dict(zip(TERMS, [class_loss(scoring, logits, wanted), *means], strict=True))


@pytest.mark.parametrize("scoring", [Softmax(), Focal(), Varifocal()], ids=lambda scoring: type(scoring).__name__)
def test_losses_and_gradients_follow_their_definitions(scoring):
    queries, labels, shares = example(scoring)
    losses = set_losses(queries, assign(queries, labels, scoring), scoring, TERMS)
    each = [
        image_losses(scoring, logits[i], boxes[i], labels.classes[i, VALID[i]], shares[i, VALID[i]])
        for logits, boxes in zip(queries.logits, queries.boxes, strict=True)
        for i in range(len(SIZES))
    ]
    for term in TERMS:
        both = losses[term], sum(of[term] for of in each) / len(SIZES)
        torch.testing.assert_close(*both)
        inputs = queries.logits, queries.boxes
        gradients = (torch.autograd.grad(x, inputs, retain_graph=True, materialize_grads=True) for x in both)
        torch.testing.assert_close(*gradients)


def test_only_the_named_terms_are_returned():
    queries, labels, _ = example(Focal())
    assert list(set_losses(queries, assign(queries, labels, Focal()), Focal(), ["giou"])) == ["giou"]


def test_a_diverged_network_gives_a_loss_for_the_guard_to_see():
    queries, labels, _ = example(Focal())
    diverged = Queries(queries.logits * math.nan, queries.boxes * math.inf, SIZES, [])
    losses = set_losses(diverged, assign(diverged, labels, Focal()), Focal(), TERMS)
    assert not any(loss.isfinite() for loss in losses.values())
