import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

from acclimate.evaluation.overlap import close_pairs, iou


@pytest.mark.parametrize("places", [np.arange(8), 1.5 ** np.arange(-5, 25)], ids=["even", "tiny-to-huge"])
def test_overlaps_and_close_pairs_are_those_of_torchvision(places):
    """On a small grid, many boxes have no area, and many pairs an IoU of exactly a half."""
    corners = np.sort(np.random.default_rng(0).choice(places, size=(2, 200, 2, 2)), 2)
    boxes, others = corners.reshape(2, -1, 4).astype(float)
    expected = box_iou(torch.from_numpy(boxes), torch.from_numpy(others)).nan_to_num().numpy()
    np.testing.assert_allclose(iou(boxes[:, None], others), expected)
    first, second, overlaps = close_pairs(boxes, others)
    np.testing.assert_array_equal((first, second), np.nonzero(expected > 0.5))
    np.testing.assert_allclose(overlaps, expected[expected > 0.5])
