import numpy as np
import pytest
import torch

from acclimate.deploy.pieces import pieces_of, stacked
from acclimate.exporting.check import open_session
from acclimate.exporting.preparation import preparation
from acclimate.models.info import Preprocessing

RULES = {
    "ours": {},
    "torchvision": {"resize": "torch-bilinear"},
    "exact": {"canvas": "exact"},
    "square": {"canvas": "square"},
    "classifier": {"canvas": "exact", "crop_share": 0.875},
}


@pytest.mark.parametrize("changes", RULES.values(), ids=RULES)
def test_images_of_any_size_are_prepared_as_for_predict(changes):
    rules, random = Preprocessing(image_size=50, max_side=83, **changes), np.random.default_rng(0)
    session = open_session(preparation(rules))
    # In 100 x 101 a side scales to a whole number and a half.
    shapes = [(1, 1), (1, 300), (400, 2), (50, 83), (100, 101), *random.integers(3, 300, (60, 2)).tolist()]
    errors = []
    for shape in shapes:
        image = random.integers(256, size=(*shape, 3), dtype=np.uint8)
        expected = stacked(list(pieces_of([image], rules, None)), torch.device("cpu"))
        pixels, sizes, original = session.run(None, {"image": image})
        assert (pixels.shape, sizes.tolist()) == (expected.pixels.shape, expected.sizes.tolist())
        assert original.tolist() == list(shape)
        errors.append(np.abs(pixels - expected.pixels.numpy()).ravel())
    assert np.concatenate(errors).max() <= 2
    assert np.concatenate(errors).mean() < 0.1
