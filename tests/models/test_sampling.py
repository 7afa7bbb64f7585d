"""Batched matching and sampling against their rules, applied to one image at a time."""

import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

from acclimate.data.batch import Boxes
from acclimate.models.rcnn.anchors import anchors_for
from acclimate.models.rcnn.rpn import Proposals
from acclimate.models.rcnn.sampling import label_anchors, sample_anchors, sample_regions
from models import slow

SIZE = (96, 128)
ANCHORS = anchors_for(((24, 32), (12, 16), (6, 8), (3, 4), (2, 2)), 8, (0.5, 1, 2), torch.device("cpu"))


def random_labels(counts, seed=0):
    """Whole pixels, so that anchors tie. The padding holds a real box, which must count for nothing."""
    random = np.random.default_rng(seed)
    starts = [random.integers(0, (90, 60), (count, 2)) for count in counts]
    corners = [np.hstack([start, start + random.integers(2, 36, start.shape)]) for start in starts]
    labels = Boxes.stack(corners, [random.integers(9, size=count) for count in counts])
    labels.corners[~labels.valid] = torch.tensor([20.0, 20, 52, 52])
    return labels


def check_targets(boxes, matches, image, labels, weights):
    """Each positive's deltas lead to a label that it overlaps most, and it has that label's class."""
    positive, corners = matches.positive[image], labels.corners[image, labels.valid[image]]
    if positive.any():
        nearest = box_iou(boxes[positive], corners).argmax(1)
        decoded = slow.decode(matches.deltas[image, positive], boxes[positive], weights, SIZE)
        torch.testing.assert_close(decoded, corners[nearest], rtol=0, atol=1e-3)
        assert torch.equal(matches.classes[image, positive], labels.classes[image, nearest])
    assert matches.deltas[image].isfinite().all()


# 400 boxes are matched in several parts.
@pytest.mark.parametrize("counts", [(0, 0), (1, 0, 6), (400, 30)])
def test_anchor_labels(counts):
    labels = random_labels(counts)
    positive, negative = label_anchors(ANCHORS, labels)
    for image, count in enumerate(counts):
        expected = slow.label_anchors(ANCHORS.boxes, labels.corners[image, :count])
        assert torch.equal(positive[image], expected == 1)
        assert torch.equal(negative[image], expected == 0)


@pytest.mark.parametrize("wanted", [64, 10_000])
def test_sampled_anchors(wanted):
    counts = (1, 0, 40)
    labels = random_labels(counts)
    indices, matches = sample_anchors(ANCHORS, labels, torch.arange(3), wanted)
    for image, count in enumerate(counts):
        expected = slow.label_anchors(ANCHORS.boxes, labels.corners[image, :count])
        positives = min(int((expected == 1).sum()), wanted // 2)
        negatives = min(int((expected == 0).sum()), wanted - positives)
        valid = matches.valid[image]
        chosen = indices[image, valid]
        assert len(chosen) == len(chosen.unique()) == positives + negatives
        assert matches.positive[image].sum() == positives
        assert torch.equal(matches.positive[image, valid].long(), expected[chosen])
        check_targets(ANCHORS.boxes[indices[image]], matches, image, labels, (1, 1, 1, 1))


@pytest.mark.parametrize("wanted", [32, 2000])
def test_sampled_regions(wanted):
    counts, proposed = (2, 0, 40, 3), (200, 10, 150, 0)
    labels, boxes = random_labels(counts), random_labels(proposed, seed=1)
    proposals = Proposals(boxes.corners, torch.arange(200).expand(4, -1), boxes.valid)
    regions, matches = sample_regions(proposals, labels, torch.arange(4), wanted)
    for image, count in enumerate(counts):
        corners = labels.corners[image, :count]
        candidates = torch.cat([boxes.corners[image, : proposed[image]], corners])
        foreground = (box_iou(candidates, corners) >= 0.5).any(1)
        positives = min(int(foreground.sum()), wanted // 4)
        negatives = min(int((~foreground).sum()), wanted - positives)
        valid = matches.valid[image]
        apart, chosen = torch.cdist(regions[image, valid], candidates, p=1).min(1)
        assert not apart.any()
        assert len(chosen) == len(chosen.unique()) == positives + negatives
        assert matches.positive[image].sum() == positives
        assert torch.equal(matches.positive[image, valid], foreground[chosen])
        check_targets(regions[image], matches, image, labels, (10, 10, 5, 5))


def test_every_candidate_is_equally_likely():
    images, one = 400, random_labels([20])
    labels = one.map(lambda tensor: tensor.expand(images, *tensor.shape[1:]))
    indices, _ = sample_anchors(ANCHORS, labels, torch.arange(images), 32)
    times = indices.flatten().bincount(minlength=len(ANCHORS.boxes))
    for kind in label_anchors(ANCHORS, one):
        share = 16 / kind.sum()
        deviations = (times[kind[0]] - images * share) / (images * share * (1 - share)).sqrt()
        assert 0.6 < deviations.square().mean() < 1.4


def test_an_image_is_sampled_alike_in_any_batch():
    labels, seeds = random_labels((40, 3)), torch.tensor([5, 6])
    alone = labels[1:].map(lambda tensor: tensor[:, :3])
    assert torch.equal(
        sample_anchors(ANCHORS, labels, seeds, 64)[0][1:], sample_anchors(ANCHORS, alone, seeds[1:], 64)[0]
    )
