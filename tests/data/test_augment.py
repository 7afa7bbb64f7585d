"""Strong augmentation against slow NumPy forms. Each image's parameters are recovered from the result."""

from itertools import permutations

import numpy as np
import pytest
import torch

from acclimate.config import Augment
from acclimate.data.augment import augmented
from acclimate.data.batch import Batch, Images, canvas_for

STEPS = ("jitter", "blur", "erase", "mask")
LUMA = np.array([0.299, 0.587, 0.114])


def batch_of(arrays, canvas=None):
    canvas = canvas or canvas_for([array.shape[:2] for array in arrays])
    return Batch(Images.stack(arrays, canvas), torch.arange(len(arrays)))


def results(array, count, steps, **settings):
    """[count, h, w, 3]: the image under `count` seeds, each time with some padding around it."""
    height, width, _ = array.shape
    images = augmented(batch_of([array] * count, (height + 3, width + 5)), steps, Augment(**settings))
    return images.pixels.permute(0, 2, 3, 1)[:, :height, :width].numpy().astype(float)


def noise(*shape, low=0, high=256):
    return np.random.default_rng(0).integers(low, high, (*shape, 3), dtype=np.uint8)


def assert_share(happened, probability):
    assert abs(np.mean(happened) - probability) < 4 * np.sqrt(probability * (1 - probability) / np.size(happened))


def assert_uniform(values, low, high, slack):
    quantiles = np.linspace(0, 1, 11)
    np.testing.assert_allclose(np.quantile(values, quantiles), low + quantiles * (high - low), atol=slack)


def slow_jitter(image, contrast, brightness, saturation):
    image = np.clip(contrast * image + (1 - contrast) * image.mean(), 0, 255)
    image = np.clip(brightness * image, 0, 255)
    return np.clip(saturation * image + (1 - saturation) * (image @ LUMA)[..., None], 0, 255)


def test_jitter():
    image = noise(12, 12).astype(float)
    image[:6] = noise(6, 12, low=60, high=150)  # These rows are never clipped, so they give the weights away.
    views = results(image.astype(np.uint8), 1500, ["jitter"])
    gray, luma = (views == views[..., :1]).all((1, 2, 3)), (image @ LUMA)[..., None]
    plain = (views == image).all((1, 2, 3)) | (np.abs(views - luma) < 0.51).all((1, 2, 3))
    assert_share(gray, 0.2)
    assert_share(plain[gray], 0.2)
    assert_share(plain[~gray], 0.2)

    basis = np.stack(np.broadcast_arrays(image.mean(), luma - image.mean(), image - luma), -1)[:6].reshape(-1, 3)
    jittered = views[~gray & ~plain]
    products = np.linalg.lstsq(basis, jittered[:, :6].reshape(len(jittered), -1).T)[0]
    weights = np.array([products[1] / products[0], products[0], products[2] / products[1]])
    for values in weights:
        assert_uniform(values, 0.6, 1.4, slack=0.05)
    assert np.abs(np.corrcoef(weights) - np.eye(3)).max() < 0.12
    for view, of_view in zip(jittered[:200], weights.T, strict=False):
        np.testing.assert_allclose(view, slow_jitter(image, *of_view), atol=3)


def slow_blur(image, deviation):
    radius = int(4 * deviation + 0.5)
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / deviation) ** 2)
    padded = np.pad(image.astype(float), [(radius, radius), (radius, radius), (0, 0)], mode="symmetric")
    for axis in (0, 1):
        padded = np.apply_along_axis(np.convolve, axis, padded, kernel / kernel.sum(), "valid")
    return padded


@pytest.mark.parametrize("shape", [(20, 27), (3, 2), (1, 30)])
@pytest.mark.parametrize("deviation", [0.5, 1.3, 2.0])
def test_blur(shape, deviation):
    image = noise(*shape)
    views = results(image, 12, ["blur"], blur_deviation=(deviation, deviation))
    blurred = views[(views != image).any((1, 2, 3))]
    assert len(blurred) > 0
    assert np.abs(blurred - slow_blur(image, deviation)).max() < 0.501


def test_blur_takes_half_of_the_images_with_a_uniform_deviation():
    image, deviations = noise(12, 12), np.geomspace(0.5, 2, 200)
    views = results(image, 1000, ["blur"], blur_deviation=(0.5, 2))
    changed = (views != image).any((1, 2, 3))
    assert_share(changed, 0.5)
    errors = np.array([np.abs(views[changed] - slow_blur(image, d)).mean((1, 2, 3)) for d in deviations])
    assert errors.min(0).max() < 0.7
    assert_uniform(deviations[errors.argmin(0)], 0.5, 2, slack=0.1)


def slow_erased(height, width, random):
    erased = np.zeros((height, width), bool)
    for chance, areas, ratios in (
        (0.7, (0.05, 0.2), (0.3, 3.3)),
        (0.5, (0.02, 0.2), (0.1, 6)),
        (0.3, (0.02, 0.2), (0.05, 8)),
    ):
        for _ in range(100 if random.random() < chance else 0):
            area, ratio = random.uniform(*areas) * height * width, random.uniform(*ratios)
            h, w = round((area * ratio) ** 0.5), round((area / ratio) ** 0.5)
            if 1 < h < height and 1 < w < width:
                top, left = random.integers(height - h + 1), random.integers(width - w + 1)
                erased[top : top + h, left : left + w] = True
                break
    return erased


def test_erase_is_distributed_like_its_slow_form():
    views, random = results(np.zeros((20, 32, 3), np.uint8), 8000, ["erase"]), np.random.default_rng(0)
    ours, slow = views.any(3), np.array([slow_erased(20, 32, random) for _ in views])
    assert_share(~ours.any((1, 2)), 0.3 * 0.5 * 0.7)

    def measures(erased):
        """The area, and how often each row and each column is touched."""
        return np.column_stack([erased.mean((1, 2)), erased.any(2), erased.any(1)])

    error = measures(slow).std(0) * np.sqrt(2 / len(views))
    assert (np.abs(measures(ours).mean(0) - measures(slow).mean(0)) < 4 * error).all()
    assert_uniform(views[ours], 0, 255, slack=2)
    assert np.abs(np.corrcoef(views[ours].T) - np.eye(3)).max() < 0.01


def test_an_image_too_thin_for_a_rectangle_is_not_erased():
    assert (results(noise(2, 30), 20, ["erase"]) == noise(2, 30)).all()


@pytest.mark.parametrize(("shape", "block", "share"), [((64, 96), 32, 0.5), ((45, 70), 8, 0.3), ((9, 50), 32, 0.5)])
def test_mask(shape, block, share):
    image = noise(*shape, low=1)
    views = results(image, 200, ["mask"], mask_block=block, mask_share=share)
    row, column = (np.arange(side) * max(1, round(side / block)) // side for side in shape)
    first_rows, first_columns = (np.unique(cell, return_index=True)[1] for cell in (row, column))
    shown = views[:, first_rows][:, :, first_columns, :1] > 0
    assert (views == image * shown[:, row][:, :, column]).all()
    assert_share(~shown, share)
    cells = shown.reshape(200, -1).T
    assert np.abs(np.corrcoef(cells) - np.eye(len(cells))).max() < 0.35


def mixed_batch():
    return batch_of([noise(*shape) for shape in [(40, 64), (64, 21), (5, 9), (33, 33)] * 4])


@pytest.mark.parametrize("steps", [*([step] for step in STEPS), STEPS], ids=str)
def test_padding_stays_zero_and_other_images_do_not_matter(steps):
    batch, settings = mixed_batch(), Augment(mask_block=8)
    together = augmented(batch, steps, settings)
    assert together.pixels.dtype == torch.uint8 and torch.equal(together.sizes, batch.images.sizes)
    assert not (together.pixels * ~batch.images.inside()).any()
    alone = torch.cat([augmented(batch[i : i + 1], steps, settings).pixels for i in range(len(batch))])
    assert (alone.int() - together.pixels).abs().max() <= ("blur" in steps)
    assert torch.equal(batch.images.pixels, mixed_batch().images.pixels)


def test_steps_run_in_one_order():
    settings = Augment(mask_block=8)
    one_by_one = batch = mixed_batch()
    for step in STEPS:
        one_by_one = Batch(augmented(one_by_one, [step], settings), batch.seeds)
    for steps in list(permutations(STEPS))[::11]:
        assert (augmented(batch, steps, settings).pixels.int() - one_by_one.images.pixels).abs().max() <= 1


def test_autocast_does_not_reach_the_pixels():
    expected = augmented(mixed_batch(), STEPS, Augment())
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(augmented(mixed_batch(), STEPS, Augment()).pixels, expected.pixels)
