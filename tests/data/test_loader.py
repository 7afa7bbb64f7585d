"""Streams of weak views: their geometry, their order, and what must not change them."""

from contextlib import closing
from dataclasses import astuple, replace
from itertools import islice

import numpy as np
import pytest
import torch
from PIL import Image

from acclimate.config import Augment
from acclimate.data.batch import LabelledBatch, resized_shape
from acclimate.data.image_store import ImageStore
from acclimate.data.loader import Stream, training_sizes
from acclimate.data.records import Category, ImageSet, LabelledSet
from acclimate.data.tiles import Shown
from acclimate.data.views import Margins, View, Window, resize
from acclimate.errors import InputError

SHAPES = [(300, 400), (200, 120), (50, 70), (128, 128), (60, 400), (333, 217), (90, 160)]
AUGMENT = Augment()
EMPTY = 3


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    """Image i has a blue level of 10 i and a red box of class i near its left edge, except `EMPTY`; and a crowd."""
    folder, boxes, classes = tmp_path_factory.mktemp("images"), [], []
    for index, (height, width) in enumerate(SHAPES):
        pixels = np.full((height, width, 3), (0, 0, 10 * index), np.uint8)
        x1, y1, x2, y2 = width // 10, height // 5, width // 3, height // 2
        if index != EMPTY:
            pixels[y1:y2, x1:x2, 0] = 255
        Image.fromarray(pixels).save(folder / f"{index}.png")
        boxes += [(0, 0, width, height), (x1, y1, x2, y2)]
        classes += [0, index]
    names = tuple(f"{index}.png" for index in range(len(SHAPES)))
    images = ImageSet(tuple(folder / name for name in names), names, names, np.array(SHAPES))
    categories, rows = tuple(Category(name, name) for name in names), np.arange(len(boxes))
    ignored = (rows % 2 == 0) | (rows // 2 == EMPTY)
    return LabelledSet(
        images, categories, np.arange(0, len(boxes) + 1, 2), np.array(boxes, float), np.array(classes), ignored
    )


def stream(labels, size=3, augment=AUGMENT, seed=0, name="source", cache=1e9, labelled=True):
    return Stream(name, ImageStore(labels.images, 128, 200, cache), labels if labelled else None, size, augment, seed)


def indices(batch):
    return (batch.images.pixels[:, 2, 0, 0] // 10).tolist()


def assert_identical(actual, expected):
    torch.testing.assert_close([astuple(b) for b in actual], [astuple(b) for b in expected], rtol=0, atol=0)


def test_boxes_follow_resize_and_flip_and_crowds_are_left_out(labels):
    for batch in map(stream(labels).batch, range(14)):
        assert batch.images.pixels.shape[2] % 32 == batch.images.pixels.shape[3] % 32 == 0
        assert not (batch.images.pixels * ~batch.images.inside()).any()
        for image, index in enumerate(indices(batch)):
            valid = batch.labels.valid[image]
            assert batch.labels.classes[image, valid].tolist() == ([] if index == EMPTY else [index])
            if index != EMPTY:
                ys, xs = (batch.images.pixels[image, 0] > 127).nonzero().T
                drawn = torch.stack([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])
                assert (batch.labels.corners[image, 0] - drawn).abs().max() < 0.75


def test_a_step_has_one_short_side_unless_the_long_side_limits_it(labels):
    seen = set()
    for batch in map(stream(labels, size=7).batch, range(12)):
        sizes = dict(zip(indices(batch), map(tuple, batch.images.sizes.tolist()), strict=True))
        short_side = sizes[EMPTY][0]
        assert sizes == {index: resized_shape(shape, short_side, 200) for index, shape in enumerate(SHAPES)}
        seen.add(short_side)
    assert seen == {96, 128}


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((1024, 2048), (800, 1600)), ((500, 333), (1201, 800)), ((100, 1000), (205, 2048)), ((1, 9000), (1, 2048))],
)
def test_resized_shape(shape, expected):
    assert resized_shape(shape, 800, 2048) == expected


def test_training_sizes():
    assert sorted(training_sizes(1024, AUGMENT)) == list(range(800, 1025, 32))
    assert training_sizes(1024, Augment(multi_scale=False)) == [1024]
    assert min(min(training_sizes(size, AUGMENT)) for size in range(32, 300)) == 32


@pytest.mark.parametrize(("flip", "least", "most"), [(True, 0.4, 0.6), (False, 0, 0)])
def test_share_of_flips(labels, flip, least, most):
    batch = stream(labels, size=420, augment=Augment(flip=flip)).batch(0)
    flipped = batch.labels.corners[:, 0, 0] > batch.images.sizes[:, 1] / 2
    assert least <= flipped[batch.labels.valid[:, 0]].float().mean() <= most


def test_pixels_are_those_of_pillows_bilinear_filter(labels):
    batch = stream(labels, size=7, augment=Augment(flip=False, multi_scale=False)).batch(0)
    for pixels, (height, width), index in zip(
        batch.images.pixels, batch.images.sizes.tolist(), indices(batch), strict=True
    ):
        with Image.open(labels.images.paths[index]) as image:
            expected = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
        assert np.array_equal(pixels[:, :height, :width].permute(1, 2, 0), expected)


@pytest.mark.parametrize("size", [1, 3, 16])
def test_every_image_comes_once_an_epoch_in_a_new_order(labels, size):
    batches = list(map(stream(labels, size).batch, range(-(-28 // size))))
    epochs = np.concatenate([indices(batch) for batch in batches])[:28].reshape(4, 7)
    assert (np.sort(epochs) == np.arange(7)).all()
    assert len(np.unique(epochs, axis=0)) == 4
    seeds = torch.cat([batch.seeds for batch in batches])
    assert len(seeds.unique()) == len(seeds)


@pytest.mark.parametrize(("workers", "cache", "first_step"), [(0, 0, 0), (1, 1e9, 0), (3, 150_000, 0), (2, 1e9, 4)])
def test_workers_cache_and_resuming_change_nothing(labels, workers, cache, first_step):
    expected = list(map(stream(labels).batch, range(8)))[first_step:]
    with closing(stream(labels, cache=cache).batches(first_step, slice(None), workers)) as batches:
        assert_identical(list(islice(batches, len(expected))), expected)


def test_shares_are_slices_of_the_whole_step(labels):
    shares, five = [slice(0, 1), slice(1, 3), slice(3, 5)], stream(labels, size=5)
    for step in range(4):
        assert_identical([five.batch(step, share) for share in shares], [five.batch(step)[share] for share in shares])


@pytest.mark.parametrize("change", [{"seed": 1}, {"name": "target"}], ids=str)
def test_seed_and_name_give_another_stream(labels, change):
    one, other = stream(labels, size=7).batch(0), stream(labels, size=7, **change).batch(0)
    assert indices(one) != indices(other)
    assert not torch.isin(one.seeds, other.seeds).any()


def test_labels_do_not_change_the_images(labels):
    bare, labelled = stream(labels, labelled=False).batch(2), stream(labels).batch(2)
    assert not isinstance(bare, LabelledBatch)
    assert_identical([bare.images], [labelled.images])


def test_a_workers_error_reaches_the_caller(tmp_path):
    images = ImageSet((tmp_path / "gone.png",), ("gone.png",), (1,), np.array([[40, 40]]))
    missing = Stream("target", ImageStore(images, 64, 64, 0), None, 1, AUGMENT, 0)
    with pytest.raises(InputError, match=r"gone\.png"):
        next(missing.batches(0, slice(None), workers=2))


WINDOWS = Augment(window_sides=(60, 110))


def red_extent(pixels):
    ys, xs = (pixels[0] > 127).nonzero().T
    return torch.stack([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]) if len(xs) else None


def test_the_detr_recipes_sizes():
    assert sorted(training_sizes(800, Augment(smallest_scale=0.6))) == list(range(480, 801, 32))
    assert training_sizes(100, Augment(smallest_scale=0.01)) == [100, 68, 36]


def test_boxes_follow_windows_and_go_when_they_leave_the_view(labels):
    outcomes = set()
    for batch in map(stream(labels, size=7, augment=WINDOWS).batch, range(10)):
        for image in range(7):
            drawn, valid = red_extent(batch.images.pixels[image]), bool(batch.labels.valid[image, 0])
            assert valid == (drawn is not None)
            if valid:
                assert (batch.labels.corners[image, 0] - drawn).abs().max() < 0.75
            outcomes.add((indices(batch)[image], valid))
    assert {(0, True), (0, False)} <= outcomes


def test_windows_cover_their_range_and_stay_in_the_image():
    random = np.random.default_rng(0)
    windows = [Window.draw(np.array([8, 4]), (5, 6), random) for _ in range(200)]
    assert set(map(astuple, windows)) == {(top, 0, height, 4) for height in (5, 6) for top in range(9 - height)}


def test_a_window_is_cut_from_the_original_pixels(tmp_path):
    """Stripes one pixel wide would turn gray in the shrunken image that the store otherwise keeps."""
    Image.fromarray(np.tile(np.uint8([0, 255]), (400, 200))).save(tmp_path / "stripes.png")
    images = ImageSet((tmp_path / "stripes.png",), ("stripes.png",), (1,), np.array([[400, 400]]))
    augment = Augment(window_sides=(32, 32))
    batch = Stream("target", ImageStore(images, 32, 32, 1e9), None, 1, augment, 0).batch(0)
    assert batch.images.pixels.unique().tolist() == [0, 255]


@pytest.mark.parametrize(("zoom", "shape"), [(1, (48, 64)), (2, (96, 128)), (30, (960, 1280))])
def test_a_large_photo_is_kept_no_larger_than_needed_with_nearly_the_pixels_of_prediction(tmp_path, zoom, shape):
    blobs = Image.fromarray(np.random.default_rng(0).integers(256, size=(30, 40, 3), dtype=np.uint8))
    blobs.resize((1280, 960)).save(tmp_path / "photo.jpg", quality=90)
    images = ImageSet((tmp_path / "photo.jpg",), ("photo.jpg",), (1,), np.array([[960, 1280]]))
    kept = ImageStore(images, 48, 96, 1e9).load(Shown(0, Window(0, 0, 960, 1280)), zoom)
    plain = resize(Image.open(tmp_path / "photo.jpg"), shape)
    assert kept.size == plain.size and np.abs(np.asarray(kept, float) - np.asarray(plain)).mean() < 1.5


def test_crop_and_pad_keeps_the_size_and_moves_the_boxes(labels):
    plain, moved = stream(labels, size=7), replace(stream(labels, size=7), crop=True)
    for step in range(10):
        before, after = plain.batch(step), moved.batch(step)
        assert torch.equal(before.images.sizes, after.images.sizes) and torch.equal(before.seeds, after.seeds)
        assert not torch.equal(before.labels.corners, after.labels.corners)
        for image in after.labels.valid[:, 0].nonzero()[:, 0]:
            x1, y1, x2, y2 = after.labels.corners[image, 0].round().int().tolist()
            # A border may be red too, so look only at the box and a ring around it.
            near = after.images.pixels[image, :, y1 - 2 : y2 + 2, x1 - 2 : x2 + 2]
            assert (red_extent(near) - torch.tensor([2, 2, x2 - x1 + 2, y2 - y1 + 2])).abs().max() <= 1


def test_margins_have_the_papers_range_and_every_border_works():
    random, image = np.random.default_rng(0), Image.new("RGB", (20, 10))
    margins = [Margins.draw((100, 200), random) for _ in range(300)]
    pixels = np.array([drawn.pixels for drawn in margins])
    assert pixels.min(0).tolist() == [[-5, -5], [-10, -10]] and pixels.max(0).tolist() == [[10, 10], [20, 20]]
    corner = {
        border: Margins(np.array([[4, -1], [-1, 0]]), border, 200).apply(image).getpixel((0, 0))[0]
        for border in {drawn.border for drawn in margins}
    }
    assert len(corner) == 10 and {border for border, level in corner.items() if level} == {"constant", "linear_ramp"}


def test_cropping_clips_boxes_and_leaves_those_outside_without_area():
    margins = Margins(np.array([[0, 25], [-10, -10]]), "edge", 0)
    view = View(np.array([100, 100]), Window(0, 0, 100, 100), (100, 100), False, margins)
    corners = view.corners(np.array([[0.0, 10, 50, 100], [92, 0, 99, 10]]))
    assert corners.tolist() == [[0, 8, 50, 80], [100, 0, 100, 8]]


@pytest.fixture(scope="module")
def copies(labels, tmp_path_factory):
    """Twice as high, three times as wide, and with green for red."""
    paths = tuple(tmp_path_factory.mktemp("copy") / name for name in labels.images.names)
    for original, path in zip(labels.images.paths, paths, strict=True):
        with Image.open(original) as image:
            Image.fromarray(np.asarray(image)[..., [1, 0, 2]].repeat(2, 0).repeat(3, 1)).save(path)
    return ImageStore(replace(labels.images, paths=paths, sizes=labels.images.sizes * [2, 3]), 128, 200, 1e9)


@pytest.mark.parametrize(("augment", "crop"), [(AUGMENT, False), (AUGMENT, True), (WINDOWS, True)])
def test_translated_copies_share_all_geometry(labels, copies, augment, crop):
    alone = replace(stream(labels, size=7, augment=augment), crop=crop)
    paired = replace(alone, translated=copies)
    for step in range(3):
        batch = paired.batch(step)
        assert_identical([replace(batch, translated=None)], [alone.batch(step)])
        assert_identical([paired.batch(step, slice(2, 5))], [batch[2:5]])
        assert torch.equal(batch.translated.sizes, batch.images.sizes)
        difference = (batch.translated.pixels[:, [1, 0, 2]].int() - batch.images.pixels).abs()
        assert difference.max() < 128 and difference.float().mean() < 0.5
