"""Large images: joining the tiles' boxes, and the tiles that training sees."""

from dataclasses import replace
from itertools import repeat
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from PIL import Image
from tiny_runs import options

import acclimate
from acclimate.config import Augment, Config
from acclimate.data import image_store
from acclimate.data.batch import Boxes, ScoredBoxes
from acclimate.data.image_store import ImageStore
from acclimate.data.loader import Stream
from acclimate.data.records import Category, ImageSet, LabelledSet
from acclimate.data.tiles import cut_to
from acclimate.data.views import Window
from acclimate.deploy import joining, pieces
from acclimate.deploy.model import Model
from acclimate.deploy.results import Detections
from acclimate.exporting.check import open_session
from acclimate.exporting.preparation import preparation
from acclimate.job.facts import BoxFacts
from acclimate.job.tiles import as_tiles, size_warnings
from acclimate.models.info import Preprocessing
from acclimate.models.store import StoredModel

# With tiles of 64 at every 48 pixels: on a seam, on a corner, wider than the overlap, larger than a tile,
# three that touch across a seam, two that touch inside the overlap, and one in the image's corner.
OBJECTS = [
    (60, 5, 70, 15),
    (40, 40, 70, 70),
    (90, 5, 120, 30),
    (20, 90, 190, 170),
    *((x, 185, x + 20, 200) for x in (30, 50, 70)),
    (146, 10, 152, 20),
    (152, 10, 158, 20),
    (246, 198, 256, 208),
]


class ColourFinder:
    """A perfect detector for images in which each object has a red level of its own."""

    def features(self, images):
        return images.pixels[:, 0].numpy()

    def detect(self, levels):
        def box(mask):
            ys, xs = np.nonzero(mask)
            return xs.min(), ys.min(), xs.max() + 1, ys.max() + 1

        corners = [np.reshape([box(image == level) for level in set(image.flat) - {0}], (-1, 4)) for image in levels]
        found = Boxes.stack(corners, [np.zeros(len(boxes), int) for boxes in corners])
        return ScoredBoxes(found.corners, found.classes, found.valid, 0.9 * found.valid)


def painted(boxes, shape):
    pixels = np.zeros((*shape, 3), np.uint8)
    for level, (x1, y1, x2, y2) in enumerate(boxes, 1):
        pixels[y1:y2, x1:x2, 0] = level
    return pixels


def labelled(sizes, boxes, paths=None):
    """All the boxes are in the first image."""
    paths, count = paths or (Path(),) * len(sizes), len(boxes)
    images = ImageSet(paths, paths, tuple(range(len(sizes))), np.array(sizes))
    columns = np.array(boxes, float), np.zeros(count, int), np.zeros(count, bool)
    return LabelledSet(images, (Category("a", 1),), np.array([0] + [count] * len(sizes)), *columns)


@pytest.fixture
def finder():
    model = Model(StoredModel(tiny.new_detector(), tiny.model_info()), torch.device("cpu"))
    model._network = ColourFinder()
    return model


@pytest.mark.parametrize("shape", [(208, 256), (233, 301)])
def test_each_object_gives_one_box(finder, shape):
    small = painted(OBJECTS[:1], (64, 64))
    before, found, empty = finder.predict([small, painted(OBJECTS, shape), painted([], (64, 200))], tile=64)
    assert sorted(map(tuple, found.boxes.tolist())) == sorted(OBJECTS)
    assert (len(before), len(empty), found.size, len(found.names)) == (1, 0, shape, len(OBJECTS))


def test_boxes_far_below_the_threshold_are_not_joined(monkeypatch):
    joined, groups = [], joining._groups
    monkeypatch.setattr(joining, "_groups", lambda pairs, owners: joined.append(len(owners)) or groups(pairs, owners))
    windows = Window(0, 0, 64, 64), Window(0, 48, 64, 64)
    left = Detections(np.array([[20.0, 0, 64, 9]]), np.array([0.6]), np.zeros(1, int), ("a",), None, (64, 112))
    boxes = np.array([[48.0, 0, 90, 9], [70, 30, 80, 40]])
    right = replace(left, boxes=boxes, scores=np.array([0.4, 0.1]), classes=np.zeros(2, int), names=("a", "a"))
    assert joining.join_tiles(windows, [left, right], 0.5).boxes.tolist() == [[20, 0, 90, 9]] and joined == [2]


def test_only_a_few_tiles_and_images_wait_at_a_time(finder, monkeypatch):
    monkeypatch.setitem(pieces._BATCH_PIXELS, "cpu", 64 * 64)
    cut, resized, ahead = [], pieces.resized, []
    monkeypatch.setattr(pieces, "resized", lambda *given: cut.append(None) or resized(*given))
    detect = finder._network.detect
    finder._network.detect = lambda levels: ahead.append(len(cut) - len(ahead)) or detect(levels)
    next(finder.stream(repeat(painted([], (400, 400))), tile=64))
    assert len(ahead) == 64 and max(ahead) == 8


def test_training_tiles_show_their_boxes_and_share_a_decoding(tmp_path, monkeypatch):
    boxes = [(x, y, x + 12, y + 12) for x in range(10, 500, 100) for y in range(10, 500, 100)]
    Image.fromarray(painted(boxes, (512, 512)).clip(0, 1) * 255).save(tmp_path / "large.png")
    Image.new("RGB", (40, 30), "blue").save(tmp_path / "small.png")
    labels = labelled([(512, 512), (30, 40)], boxes, (tmp_path / "large.png", tmp_path / "small.png"))
    decoded, decode = [], image_store.decode
    monkeypatch.setattr(image_store, "decode", lambda path, reduce_by: decoded.append(path.stem) or decode(path))

    def stream(cache):
        store = ImageStore(labels.images, 64, 128, cache, tile=64)
        return Stream("source", store, labels, 5, Augment(multi_scale=False), seed=0)

    uncached = stream(0)
    epoch = [uncached.batch(step) for step in range(13)]
    assert sorted(decoded) == 4 * ["large"] + ["small"]
    assert sum(int(batch.labels.valid.any(1).sum()) for batch in epoch) > 35
    for batch in epoch:
        for red, corners, valid in zip(
            batch.images.pixels[:, 0], batch.labels.corners, batch.labels.valid, strict=True
        ):
            for x1, y1, x2, y2 in corners[valid].int().tolist():
                assert red[y1:y2, x1:x2].all() and min(x2 - x1, y2 - y1) >= 4
    assert torch.equal(stream(1e9).batch(7, slice(2, 4)).images.pixels[..., :64], epoch[7].images.pixels[2:4, ..., :64])


@pytest.mark.parametrize(("shape", "seen"), [((20, 300), [40, 128]), ((30, 16), [60, 32]), ((90, 70), [128, 128])])
def test_every_window_is_scaled_like_a_whole_tile(tmp_path, shape, seen):
    image, path = painted([], shape), tmp_path / "image.png"
    for resize in ("pillow-bilinear", "torch-bilinear"):
        rules = Preprocessing(image_size=128, max_side=256, tile=64, resize=resize)
        assert all(list(piece.pixels.shape[:2]) == seen for piece in pieces.pieces_of([image], rules, 64))
        assert open_session(preparation(rules)).run(["sizes"], {"image": image[:64, :64]})[0].tolist() == [seen]
    Image.fromarray(image).save(path)
    labels = labelled([shape], [(2, 2, 12, 12)], (path,))
    store = ImageStore(labels.images, 128, 256, 0, tile=64)
    assert Stream("source", store, labels, 1, Augment(multi_scale=False), 0).batch(0).images.sizes.tolist() == [seen]
    assert BoxFacts.of(as_tiles(labels, 64), 128, 256).extents.tolist() == [[20, 20]]


def test_a_sliver_is_not_taught_but_part_of_a_large_object_is():
    boxes = np.array([(195, 110, 215, 130), (190, 110, 210, 130), (170, 0, 900, 900), (0, 0, 50, 50)], float)
    cut, is_taught = cut_to(Window(100, 100, 100, 100), boxes)
    assert is_taught.tolist() == [False, True, True, False] and cut[1].tolist() == [90, 10, 100, 30]


def test_rules_count_tiles_and_advise_them():
    source = labelled([(4000, 6000)], [(0, 0, 20, 20), (5980, 3980, 6000, 4000)])
    tiles = as_tiles(source, 1000)
    assert (len(tiles), tiles.owners().tolist(), tiles.images.sizes.max()) == (24, [0, 23], 1000)
    config = Config(source=Path(), image_size=640, max_side=1280)
    (warning,) = size_warnings(config, source, None)
    assert "under 3.2 px" in warning and "--tile 800 " in warning
    assert not size_warnings(config.model_copy(update={"tile": 800}), source, source.images)
    small = labelled([(600, 600)], [(0, 0, 20, 20)])
    assert "--tile 600" in size_warnings(config, small, replace(small.images, sizes=np.array([[4000, 4000]])))[0]


def test_a_model_remembers_its_tile(scenes, tmp_path):
    acclimate.adapt(**options(scenes, tmp_path / "run", tile=96, burn_in_steps=1, steps=1, source_val=None))
    model, image = acclimate.load(tmp_path / "run"), Image.open(scenes / "val/0000.png").resize((160, 160))
    own, tiled, whole = (model.predict(image, 0, tile)[0].boxes.tolist() for tile in (None, 96, 0))
    assert own == tiled != whole


def test_a_tile_that_cuts_nothing_changes_nothing(finished, scenes):
    model = acclimate.load(finished)
    for whole, tiled in zip(*(model.predict(scenes / "test", 0, tile) for tile in (0, 1024)), strict=True):
        assert len(whole) and np.array_equal(whole.boxes, tiled.boxes)
