"""The sparse and the batched passes of the proposal network against a dense pass."""

import pytest
import tiny
import torch

from acclimate.models.rcnn.pyramid import Pyramid
from models import slow


@pytest.fixture(params=[((0.5, 1, 2), 1), ((1,), 2), ((0.3, 4), 3)], ids=str)
def model(request):
    return tiny.detector(anchor_ratios=request.param[0], rpn_convs=request.param[1])


@pytest.fixture
def pyramid():
    generator = torch.Generator().manual_seed(0)
    shapes = [(16, 24), (8, 12), (4, 6), (2, 3), (1, 2)]
    maps = [torch.randn(2, 32, *shape, generator=generator).mul(0.5).requires_grad_() for shape in shapes]
    return Pyramid(maps, torch.tensor([[64, 90], [41, 57]]))


def test_anchors_are_ordered_level_row_column_ratio(model, pyramid):
    expected = slow.anchors(pyramid.shapes, model.spec.smallest_anchor, model.spec.anchor_ratios)
    torch.testing.assert_close(model.anchors(pyramid).boxes, expected)


def test_sparse_pass_equals_dense_at_every_anchor(model, pyramid):
    anchors = model.anchors(pyramid)
    generator = torch.Generator().manual_seed(0)
    indices = torch.stack([torch.randperm(len(anchors.boxes), generator=generator) for _ in range(2)])
    dense = [torch.cat(levels, 1)[[[0], [1]], indices] for levels in slow.dense_rpn(model.rpn, pyramid.maps)]
    sparse = model.rpn.at(pyramid, anchors, indices)
    tiny.assert_same_function(sparse, dense, [*pyramid.maps, *model.rpn.parameters()])


@pytest.mark.parametrize(("candidates", "most"), [(30, 40), (5, 1000), (2000, 1000)])
def test_proposals_equal_a_loop_over_images(model, pyramid, candidates, most):
    anchors = model.anchors(pyramid)
    proposals = model.rpn.propose(pyramid, anchors, candidates, most)
    assert not proposals.boxes.requires_grad

    with torch.no_grad():
        logits, deltas = slow.dense_rpn(model.rpn, pyramid.maps)
    levels = torch.cat([torch.full(level.shape[1:], number) for number, level in enumerate(logits)])
    among_best = torch.cat([level.argsort(descending=True).argsort() < candidates for level in logits], 1)
    for image, size in enumerate(pyramid.sizes.tolist()):
        boxes = slow.decode(torch.cat(deltas, 1)[image], anchors.boxes, (1, 1, 1, 1), size)
        scores, valid = torch.cat(logits, 1)[image], proposals.valid[image]
        kept = slow.suppress(boxes, scores, levels, among_best[image] & slow.has_area(boxes), 0.7, most)
        ours = proposals.anchors[image, valid]
        assert sorted(ours.tolist()) == sorted(kept)
        assert scores[ours].diff().max() < 1e-4
        torch.testing.assert_close(proposals.boxes[image, valid], boxes[ours], rtol=0, atol=0.01)
