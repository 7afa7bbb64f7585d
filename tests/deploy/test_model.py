"""A loaded model: batching, precision, threads, and classifiers."""

import csv
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tiny
import torch
from class_scenes import CLASSES, write_classes
from families import detr, rcnn, yolo
from PIL import Image

import acclimate
from acclimate.config import ClassifierSpec
from acclimate.data.records import Category
from acclimate.deploy import model as deployed
from acclimate.deploy.model import Model
from acclimate.deploy.pieces import resized
from acclimate.models.info import Preprocessing
from acclimate.models.layers import fixed
from acclimate.models.store import StoredModel, save_model

CASES = rcnn.CASES | yolo.CASES | detr.CASES
CPU = torch.device("cpu")
CROPPED = Preprocessing(image_size=32, max_side=64, crop_share=0.8, canvas="exact")


def pictures(count):
    random = np.random.default_rng(0)
    return [tiny.scene(tiny.SHAPES[index % 2], 3, random)[0] for index in range(count)]


def test_mixed_shapes_share_batches_and_keep_their_order():
    model, sizes = Model(StoredModel(tiny.detector(), tiny.model_info()), CPU), []
    alone, features = [model.predict(picture, 0)[0] for picture in pictures(6)], model._network.features
    model._network.features = lambda images: sizes.append(len(images)) or features(images)
    for ours, theirs in zip(model.predict(pictures(6), 0), alone, strict=True):
        np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=0.01)
    assert sizes == [3, 3]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_fixed_twin_computes_the_same_and_leaves_the_network_alone(case, monkeypatch):
    monkeypatch.setattr(fixed, "_LARGE_WEIGHT", 0)
    detector, images = tiny.model_info(case.spec).build().eval(), tiny.labelled_batch().images
    with torch.no_grad():
        case.spread(detector, torch.Generator().manual_seed(0))
        layers, twin = list(detector.modules()), fixed.fixed(detector, torch.float32)
        ours, theirs = (network.detect(network.features(images)) for network in (twin, detector))
    tiny.assert_near(ours.scores, theirs.scores, 1e-3)
    assert list(detector.modules()) == layers


@pytest.mark.parametrize(
    ("trained", "hardware", "expected"), [("bf16", "bf16", "bf16"), ("bf16", "fp32", "fp32"), ("fp32", "bf16", "fp32")]
)
def test_the_default_precision_is_that_of_training_if_the_hardware_has_it(monkeypatch, trained, hardware, expected):
    monkeypatch.setattr(deployed, "fastest_precision", lambda device: (hardware, ""))
    stored = StoredModel(tiny.detector(), tiny.model_info().model_copy(update={"precision": trained}))
    default, exact = (Model(stored, CPU, name).predict(pictures(1), 0)[0].scores[0] for name in ("auto", "fp32"))
    assert (default == exact) == (expected == "fp32") and default == pytest.approx(exact, abs=0.05)


@pytest.mark.parametrize("family", [rcnn, yolo, detr])
def test_threads_share_a_model_and_its_pictures(tmp_path, family):
    info = tiny.model_info(next(iter(family.CASES.values())).spec)
    save_model(StoredModel(info.build(), info), tmp_path / "model.safetensors")
    Image.fromarray(pictures(1)[0]).save(tmp_path / "shared.png")
    model, shared = acclimate.load(tmp_path), Image.open(tmp_path / "shared.png")
    # New shapes, so that the threads are the first to fill the caches.
    jobs = [[shared, picture[:, : 30 + 5 * index]] for index, picture in enumerate(pictures(6))]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda images: model.predict(images, 0), jobs))
    for images, results in zip(jobs, together, strict=True):
        for ours, alone in zip(results, model.predict(images, 0), strict=True):
            assert len(ours) > 0
            np.testing.assert_allclose(ours.boxes, alone.boxes, atol=1e-3)


def test_stream_takes_a_folder_or_one_image(tmp_path):
    model, (picture,) = Model(StoredModel(tiny.detector(), tiny.model_info()), CPU), pictures(1)
    Image.fromarray(picture).save(tmp_path / "a.png")
    for images in (tmp_path, str(tmp_path / "a.png"), picture, Image.fromarray(picture)):
        assert [found.size for found in model.stream(images)] == [picture.shape[:2]]


def test_the_centre_crop_is_that_of_the_resized_image():
    picture = Image.fromarray(pictures(1)[0])
    expected = np.asarray(picture.resize((56, 40), Image.Resampling.BILINEAR))[4:36, 12:44]
    np.testing.assert_allclose(resized(picture, CROPPED), expected, atol=1)


def test_a_classifier_names_each_image(scenes, tmp_path):
    classes = tuple(Category(name, name) for name in CLASSES)
    info = tiny.model_info(ClassifierSpec(backbone="test_resnet"))
    info = info.model_copy(update={"classes": classes, "preprocessing": CROPPED})
    save_model(StoredModel(info.build(), info), tmp_path / "model.safetensors")
    data, out = write_classes(tmp_path / "data", 2, False, np.random.default_rng(0)), tmp_path / "out.csv"
    results = acclimate.load(tmp_path).predict(data)
    for result in results:
        assert tuple(result.probabilities) == CLASSES and sum(result.probabilities.values()) == pytest.approx(1)
        assert result.probabilities[result.name] == result.score == max(result.probabilities.values())

    acclimate.predict(tmp_path, data, out=out, draw=tmp_path / "drawn")
    header, *rows = csv.reader(out.read_text().splitlines())
    assert header == ["file", "class", "score"] and [row[1] for row in rows] == [result.name for result in results]
    right = 100 * np.mean([result.name == result.path.parent.name for result in results])
    assert acclimate.evaluate(data, model=tmp_path).top1 == pytest.approx(right)
    assert acclimate.evaluate(data, predictions=out, json=True)["top1"] == pytest.approx(right)
    acclimate.predict(tmp_path, data, out=data / "own.csv")
    assert acclimate.evaluate(data / "own.csv", predictions=out).top1 == 100
    for options in ({"format": "yolo"}, {"tile": 64}, {"threshold": 0.5}):
        with pytest.raises(acclimate.InputError, match="classifier"):
            acclimate.predict(tmp_path, data, out=out, **options)
    with pytest.raises(acclimate.InputError, match="labelled for detection"):
        acclimate.evaluate(scenes / "val.json", model=tmp_path)
