"""The parts of a report, on made-up inputs of any size."""

import base64
import io
import json

import numpy as np
import pytest
import torch
from PIL import Image

from acclimate.data.records import Category, ImageSet, LabelledSet, Predictions
from acclimate.evaluation.classification import score_classes
from acclimate.evaluation.detection import score_detections
from acclimate.evaluation.features import Moments, Plane
from acclimate.reporting.charts import over_steps
from acclimate.reporting.curves import make_curves, whole_entries
from acclimate.reporting.features import feature_panel
from acclimate.reporting.figures import make_figures
from acclimate.reporting.gallery import change, doubt
from acclimate.reporting.material import Material
from acclimate.reporting.pictures import MOST_BOXES, marks, middle, middle_of, picture_of
from acclimate.reporting.scored import Scored


def box(score, left=0, index=0):
    return left, 0, left + 100, 100, index, score


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([box(0.9)], [box(0.9, left=5)], 0),
        ([], [box(0.9)], 0.9),
        ([box(0.9)], [], 0.9),
        ([box(0.2)], [box(0.9)], 0.7),
        ([box(0.9)], [box(0.8, index=1)], 1.7),
        ([box(0.9)], [box(0.8, left=500)], 1.7),
        ([box(0.1)], [box(0.4, left=500)], 0),
    ],
)
def test_change_counts_what_either_model_reports(before, after, expected):
    assert change(before, after, 0.5) == pytest.approx(expected)


def test_doubt_is_high_near_the_threshold_and_does_not_favour_crowded_images():
    assert doubt([box(0.5)], 0.5) > doubt([box(0.5)] * 5 + [box(0.99)] * 50, 0.5) > doubt([box(0.99)], 0.5) == 0
    assert doubt([], 0.5) == 0


def test_only_the_best_boxes_are_embedded():
    scores = np.random.default_rng(0).random(5000)
    found = marks(np.tile([20.0, 10, 100, 50], (5000, 1)), np.zeros(5000, int), scores, middle((100, 200)))
    assert len(found) == MOST_BOXES
    assert found[0] == (100, 100, 500, 500, 0, pytest.approx(scores.max(), abs=1e-6))


def test_of_a_tiled_image_the_middle_is_shown_with_its_boxes(tmp_path):
    pixels = np.zeros((300, 500, 3), np.uint8)
    pixels[100:150, 200:250] = 255
    Image.fromarray(pixels).save(tmp_path / "large.png")
    assert middle_of(tmp_path / "large.png", 100).getbbox() == (0, 0, 50, 50)
    boxes = np.array([[200.0, 100, 250, 150], [0, 0, 50, 50]])
    assert marks(boxes, np.zeros(2, int), np.ones(2), middle((300, 500), 100)) == [(0, 0, 500, 500, 0, 1)]


def test_a_large_turned_photo_is_embedded_small_and_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (4000, 2000)).save(tmp_path / "photo.jpg", exif=exif)
    picture = picture_of(middle_of(tmp_path / "photo.jpg", None, 400), 400)
    assert Image.open(io.BytesIO(base64.b64decode(picture.jpeg))).size == (picture.width, picture.height) == (200, 400)


def test_a_long_log_gives_few_points_and_half_a_line_is_left_out(tmp_path):
    lines = [json.dumps({"stage": "burn_in", "step": step, "loss_class": step / 1e4}) for step in range(1, 20_001)]
    (tmp_path / "log.jsonl").write_text("\n".join(lines) + '\n{"stage": "bu')
    (curves,) = make_curves(whole_entries(tmp_path / "log.jsonl"), [])
    ((_, values),) = curves.series
    assert len(values) <= 100
    assert curves.last_step == 20_000
    np.testing.assert_allclose(values, np.array(curves.steps) / 1e4, rtol=1e-3)


@pytest.mark.parametrize("line", ['{"stage": "adapt", "step": "2", "loss_class": 9}', '{"step": 2}', "[2]", "null"])
def test_a_damaged_line_of_the_log_is_passed_over(tmp_path, line):
    sound = {"stage": "adapt", "step": 1, "loss_class": 0.5}
    (tmp_path / "log.jsonl").write_text(f"{line}\n{json.dumps(sound)}\n")
    assert whole_entries(tmp_path / "log.jsonl") == [sound]


def test_the_class_mix_names_the_commonest_classes_and_adds_up():
    mix = {str(index): index / 100 for index in range(1, 200)}
    log = [
        {"stage": "adapt", "step": step, "pseudo_boxes": 199, **{f"pseudo_class_{k}": v for k, v in mix.items()}}
        for step in (1, 2)
    ]
    pseudo, classes = make_curves(log, [f"species {index}" for index in range(200)])
    assert [name for name, _ in classes.series] == [f"species {index}" for index in range(193, 200)] + ["192 more"]
    assert sum(values[0] for _, values in classes.series) == pytest.approx(pseudo.series[0][1][0], rel=1e-3)


@pytest.mark.parametrize("values", [[0.0], [None, None], [1.0, None, 2.0], [-3.0, 1e30], [1e-12, 2e-12]], ids=str)
def test_any_losses_stay_inside_their_plot(values):
    log = [{"stage": "adapt", "step": step, "loss_class": value} for step, value in enumerate(values, 1)]
    ((_, path),) = over_steps(make_curves(log, [])[0]).paths
    numbers = np.array(path.removesuffix("h0").replace("M", "").replace("L", " ").split(), float)
    assert len(numbers) == 2 * sum(value is not None for value in values)
    assert ((numbers >= 0) & (numbers <= 100)).all()


def test_the_feature_plot_is_in_the_plane_that_diagnose_uses():
    vectors = torch.randn(30, 8, generator=torch.Generator().manual_seed(0)) * torch.arange(1, 9)
    panel, plane = feature_panel("delivered", "image", vectors[:10], vectors[10:]), Plane.fit(Moments.of(vectors))
    assert panel.explained == pytest.approx(sum(plane.shares))
    ours, theirs = torch.pdist(torch.tensor(panel.source + panel.target)), torch.pdist(plane.project(vectors).float())
    torch.testing.assert_close(ours / ours.max(), theirs / theirs.max(), atol=0.002, rtol=0)


def figures_of(true_classes, found_classes, task):
    """Each image has one box, and the model finds it."""
    size, categories = len(true_classes), tuple(Category(f"c{index}", index) for index in range(true_classes.max() + 1))
    images = ImageSet((None,) * size, ("",) * size, tuple(range(size)), np.full((size, 2), 10))
    shared = images, categories, np.arange(size + 1), np.tile([0.0, 0, 10, 10], (size, 1))
    truth = LabelledSet(*shared, true_classes, np.zeros(size, bool), task=task)
    found = Predictions(*shared, found_classes, np.linspace(0.9, 0.5, size))
    scores = (score_detections if task == "detection" else score_classes)(truth, found)
    models = {"delivered": Scored(None, {}, {"target_test": scores})}
    return make_figures(Material(None, models, {"target_test": truth}, None, 0), "target_test")


def test_the_area_under_each_curve_is_its_score_and_few_of_many_classes_have_one():
    classes = np.arange(100) % 30
    figures = figures_of(classes, np.where(np.arange(100) % 7, classes, 0), "detection")
    curved = [row for row in (figures.overall, *figures.classes) if row.precision]
    assert (len(figures.classes), len(curved)) == (30, 12)
    for row in curved:
        assert 100 * np.mean(row.precision["delivered"]) == pytest.approx(row.scores["delivered"], abs=0.1)


def test_of_many_classes_the_matrix_keeps_those_that_are_confused():
    classes = np.arange(1000) % 500
    figures = figures_of(classes, np.where(classes == 450, 333, classes), "classification")
    confusion = figures.confusion
    assert (figures.class_count, len(figures.classes), len(confusion.classes)) == (500, 300, 40)
    assert figures.classes[0].name == "c450"
    assert confusion.mistakes == [("c450", "c333", 2)]
    assert confusion.counts[confusion.classes.index("c450")][confusion.classes.index("c333")] == 2
