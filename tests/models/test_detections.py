"""Batched suppression and decoding against loops over images and classes."""

import pytest
import torch
from counting import counting_as_on_a_gpu

from acclimate.hardware import never_waiting
from acclimate.models.rcnn.head import detections
from acclimate.models.rcnn.rpn import Proposals
from acclimate.models.suppression import suppress
from models import slow


def crowded_boxes(generator, *shape):
    starts = 40 * torch.rand(*shape, 2, generator=generator)
    return torch.cat([starts, starts + 10 + 30 * torch.rand(*shape, 2, generator=generator)], -1)


@pytest.mark.parametrize(("count", "most"), [(1, 5), (60, 8), (60, 100), (1500, 300)])
@pytest.mark.parametrize("group_count", [1, 5])
def test_suppress(count, most, group_count):
    generator = torch.Generator().manual_seed(count)
    boxes, scores = crowded_boxes(generator, 3, count), torch.randn(3, count, generator=generator)
    groups = torch.randint(group_count, (3, count), generator=generator)
    valid = torch.rand(3, count, generator=generator) < torch.tensor([[1], [0], [0.5]])
    kept, real = suppress(boxes, scores, groups, valid, 0.5, most)
    for image in range(3):
        expected = slow.suppress(boxes[image], scores[image], groups[image], valid[image], 0.5, most)
        assert kept[image, : len(expected)].tolist() == expected
        assert real[image].sum() == real[image, : len(expected)].sum() == len(expected)


@pytest.mark.parametrize("runs", [(), (150, 40, 1, 109)])
def test_suppress_without_waiting_keeps_the_same_boxes(runs):
    generator = torch.Generator().manual_seed(0)
    boxes, scores = crowded_boxes(generator, 3, 300), torch.randint(20, (3, 300), generator=generator).float()
    in_runs = torch.repeat_interleave(torch.tensor(runs or [300])).expand(3, -1)
    groups = in_runs if runs else torch.randint(3, (3, 300), generator=generator)
    valid = torch.rand(3, 300, generator=generator) < torch.tensor([[1], [0], [0.5]])
    boxes[~valid] = torch.nan
    expected = suppress(boxes, scores, groups, valid, 0.5, 300, runs)
    with counting_as_on_a_gpu() as counts, never_waiting(), torch.autocast("cpu", torch.bfloat16):
        actual = suppress(boxes, scores, groups, valid, 0.5, 300, runs)
    torch.testing.assert_close(actual, expected)
    assert not counts.waits and 30 < expected[1][0].sum() < 250


def test_a_chain_too_long_for_the_rounds_loses_no_box():
    boxes = (torch.arange(50.0)[:, None] * torch.tensor([3, 0, 3, 0]) + torch.tensor([0, 0, 10, 10]))[None]
    arguments = boxes, -torch.arange(50.0)[None], torch.zeros(1, 50).long(), torch.ones(1, 50).bool(), 0.5, 50
    with counting_as_on_a_gpu():
        kept, real = suppress(*arguments)
        assert kept[real].tolist() == list(range(0, 50, 2))
        with never_waiting():
            kept, real = suppress(*arguments)
    assert kept[real].tolist() == [*range(0, 32, 2), *range(32, 50)]


def test_suppress_with_nothing_valid():
    boxes, nothing = crowded_boxes(torch.Generator(), 2, 4), torch.zeros(2, 4, dtype=torch.bool)
    assert not suppress(boxes, torch.ones(2, 4), nothing.long(), nothing, 0.5, 3)[1].any()


@pytest.mark.parametrize("autocast", [False, True])
def test_suppress_is_as_exact_in_the_last_class_of_a_large_batch(autocast):
    """Pairs of small boxes in wide images, with an overlap just below or above the threshold."""
    generator = torch.Generator().manual_seed(0)
    first = 2000 * torch.rand(16, 20, 2, generator=generator).repeat(1, 1, 2) + torch.tensor([0, 0, 6, 6])
    shifts = torch.tensor([1.9, 2.1]).repeat(10)[:, None] * torch.tensor([1, 0, 1, 0])
    boxes, scores = torch.cat([first, first + shifts], 1), -torch.arange(40.0).expand(16, -1)
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        _, real = suppress(boxes, scores, torch.full((16, 40), 364), torch.ones(16, 40, dtype=torch.bool), 0.5, 40)
    assert real.sum(1).tolist() == [30] * 16


@pytest.mark.parametrize("classes", [1, 3, 30])
@pytest.mark.parametrize(("threshold", "most"), [(0, 50), (0.05, 1000), (0.3, 10), (0.8, 100), (1, 10)])
def test_detections(classes, threshold, most):
    generator = torch.Generator().manual_seed(classes)
    sizes, valid = torch.tensor([[80, 50], [45, 80]]), torch.arange(40) < torch.tensor([[40], [25]])
    proposals = Proposals(crowded_boxes(generator, 2, 40), torch.arange(40).expand(2, -1), valid)
    logits = 3 * torch.randn(2, 40, classes + 1, generator=generator)
    deltas = 3 * torch.randn(2, 40, classes, 4, generator=generator)
    deltas[:, 0, :, 2:] = 1000  # Would overflow without the cap.
    found = detections(logits, deltas, proposals, sizes, threshold, most)

    for image, size in enumerate(sizes.tolist()):
        references = proposals.boxes[image].repeat_interleave(classes, 0)
        boxes = slow.decode(deltas[image].flatten(0, 1), references, (10, 10, 5, 5), size)
        scores, labels = logits[image].softmax(1)[:, :-1].flatten(), torch.arange(classes).repeat(40)
        candidates = valid[image].repeat_interleave(classes) & (scores > threshold) & slow.has_area(boxes)
        kept, real = slow.suppress(boxes, scores, labels, candidates, 0.5, most), found.valid[image]
        torch.testing.assert_close(found.corners[image, real], boxes[kept], rtol=0, atol=1e-3)
        torch.testing.assert_close(found.scores[image, real], scores[kept])
        assert torch.equal(found.classes[image, real], labels[kept])
