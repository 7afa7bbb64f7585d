import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from found_files import write_found
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from acclimate.data.records import Category, ImageSet, LabelledSet, Predictions, group_by_image
from acclimate.data.writing import write_coco
from acclimate.evaluation.detection import ClassScores, best_threshold, score_detections

CATEGORIES = (Category("owl", 3), Category("bat", 1), Category("moth", 7))


def record(kind, ids, owners, boxes, classes, last_column, categories=CATEGORIES):
    names = tuple(f"{image_id}.jpg" for image_id in ids)
    images = ImageSet(tuple(map(Path, names)), names, tuple(ids), np.full((len(ids), 2), 2000))
    order, offsets = group_by_image(np.array(owners, np.int64), len(ids))
    columns = np.array(boxes, float).reshape(-1, 4), np.array(classes, np.int64), np.array(last_column)
    return kind(images, categories, offsets, *(column[order] for column in columns))


def grid(count):
    return [[10 * index, 0, 10 * index + 8, 8] for index in range(count)]


def perfect(truth):
    return Predictions(
        truth.images, truth.categories, truth.offsets, truth.boxes, truth.classes, np.ones(len(truth.boxes))
    )


@pytest.mark.parametrize("step", [1, 10], ids=["fine", "coarse"])
@pytest.mark.parametrize("seed", range(4))
def test_equal_to_pycocotools_with_crowds_ties_and_surplus_detections(tmp_path, seed, step):
    """On a coarse grid, many overlaps equal each other or a limit."""
    random = np.random.default_rng(seed)
    ids = (random.permutation(8) * 3 + 1).tolist()
    corners = random.integers(0, 100 // step**2 + 2, (60, 2)) * step
    boxes = np.hstack([corners, corners + random.integers(20, 60, (60, 2)) // step * step])
    owners, classes = random.integers(0, 7, 60), random.integers(0, 2, 60)
    truth = record(LabelledSet, ids, owners, boxes, classes, random.random(60) < 0.15)
    picks = np.concatenate([random.integers(0, 60, 150), np.zeros(130, int)])
    found = record(
        Predictions,
        ids,
        np.where(random.random(280) < 0.1, 7, owners[picks]),
        boxes[picks] + (random.integers(-7, 8, (280, 4)) / step).round() * step,
        np.where(random.random(280) < 0.1, 2, classes[picks]),
        random.random(280).round(1),
    )
    write_coco(truth, tmp_path / "truth.json")
    write_found(found, tmp_path / "found.json")
    reference = COCOeval(COCO(tmp_path / "truth.json"), COCO(tmp_path / "found.json"), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()

    scores = score_detections(truth, found, threshold=0.5)
    assert (scores.ap, scores.ap50) == pytest.approx(tuple(100 * reference.stats[:2]), abs=1e-9)
    assert scores.per_class["bat"].ap50 == pytest.approx(100 * reference.eval["precision"][0, :, 0, 0, -1].mean())
    hits = false_alarms = 0
    for result in reference.evalImgs:
        if result is not None and result["aRng"] == reference.params.areaRng[0]:
            counted = (np.array(result["dtScores"]) >= 0.5) & ~result["dtIgnore"][0].astype(bool)
            hits += (counted & (result["dtMatches"][0] > 0)).sum()
            false_alarms += (counted & (result["dtMatches"][0] == 0)).sum()
    assert scores.precision == pytest.approx(100 * hits / (hits + false_alarms))
    assert scores.recall == pytest.approx(100 * hits / (~truth.ignored).sum())


def test_each_of_many_classes_scores_as_it_does_alone():
    random, categories = np.random.default_rng(0), tuple(Category(str(index), index) for index in range(40))
    owners, classes = random.integers(0, 3, 150), random.integers(1, 40, 150)
    truth = record(LabelledSet, [1, 2, 3], owners, grid(150), classes, random.random(150) < 0.2, categories)
    boxes = grid(150) + random.integers(-2, 3, (150, 4))
    found = record(Predictions, [1, 2, 3], owners, boxes, classes, random.random(150), categories)
    together, hits = score_detections(truth, found, 0), 0
    for index in np.flatnonzero(truth.boxes_per_class()):
        is_own = truth.classes == index
        columns = truth.owners()[is_own], truth.boxes[is_own], [0] * is_own.sum(), truth.ignored[is_own]
        alone = score_detections(record(LabelledSet, [1, 2, 3], *columns, categories[index : index + 1]), found, 0)
        assert together.per_class[str(index)] == alone.per_class[str(index)]
        hits += alone.recall * alone.per_class[str(index)].boxes
    assert 0 < together.recall == pytest.approx(hits / (~truth.ignored).sum())


@pytest.mark.parametrize("ids", [(0, 1), ("007", "7"), ("a", 5)])
def test_any_ids_score_perfectly(ids):
    truth = record(LabelledSet, ids, [0, 1], grid(2), [0, 0], [False, False], (Category("owl", 0),))
    assert score_detections(truth, perfect(truth)).ap == pytest.approx(100)


def test_more_than_a_hundred_objects_in_an_image():
    truth = record(LabelledSet, [1], [0] * 150, grid(150), [0] * 150, [False] * 150)
    scores = score_detections(truth, perfect(truth), 0.5)
    assert (scores.ap, scores.recall) == pytest.approx((100, 100))


def test_a_box_without_area_or_inside_out_is_a_false_alarm():
    truth = record(LabelledSet, [1], [0, 0], grid(2), [0, 0], [False, True])
    boxes = [[8, 8, 0, 0], [4, 4, 4, 4], [14, 4, 14, 4], grid(1)[0]]
    assert score_detections(truth, record(Predictions, [1], [0] * 4, boxes, [0] * 4, [0.9] * 4), 0.5).precision == 25


def test_no_predictions_score_zero():
    truth = record(LabelledSet, [1], [0], grid(1), [0], [False])
    scores = score_detections(truth, record(Predictions, [1], [], [], [], []), 0.5)
    assert (scores.ap50, scores.ap, scores.precision, scores.recall, scores.f1) == (0, 0, 0, 0, 0)


def test_classes_are_matched_by_name():
    truth = record(LabelledSet, [1], [0, 0], grid(2), [0, 1], [False, False])
    found = replace(perfect(truth), categories=(Category("fox", 3), Category("owl", 1)), classes=np.array([1, 0]))
    scores = score_detections(truth, found)
    assert scores.ap50 == pytest.approx(50)
    assert scores.per_class["bat"] == ClassScores(0, 0, 1)
    assert json.loads(json.dumps(scores.as_dict()))["per_class"]["moth"] == {"ap50": None, "ap": None, "boxes": 0}


def test_the_threshold_sets_precision_and_recall_but_not_ap():
    truth = record(LabelledSet, [1], [0] * 4, grid(4), [0] * 4, [False, False, False, True])
    boxes = [grid(9)[index] for index in (0, 8, 3, 3, 1)]
    found = record(Predictions, [1], [0] * 5, boxes, [0] * 5, [0.9, 0.5, 0.7, 0.7, 0.2])
    scores = score_detections(truth, found, 0.5)
    assert (scores.precision, scores.recall, scores.f1) == pytest.approx((50, 100 / 3, 40))
    assert scores.ap50 == score_detections(truth, found).ap50


def test_the_count_error_does_not_let_one_image_make_up_for_another():
    truth = record(LabelledSet, [1, 2, 3], [0, 0, 0, 1], grid(4), [0] * 4, [False, False, False, True])
    boxes = [grid(9)[index] for index in (0, 1, 3, 7, 8)]
    found = record(Predictions, [1, 2, 3], [0, 0, 1, 2, 2], boxes, [0] * 5, [0.9, 0.2, 0.9, 0.9, 0.9])
    assert score_detections(truth, found, 0.5).count_error == pytest.approx((2 + 0 + 2) / 3)


@pytest.mark.parametrize("seed", range(3))
def test_no_threshold_has_a_better_f1_than_the_best(seed):
    random = np.random.default_rng(seed)
    truth = record(LabelledSet, [1], [0] * 20, grid(20), [0] * 20, random.random(20) < 0.2)
    boxes = np.array(grid(30))[random.integers(0, 30, 40)]
    found = record(Predictions, [1], [0] * 40, boxes, [0] * 40, random.random(40).round(1))
    best = max(score_detections(truth, found, score).f1 for score in set(found.scores))
    assert score_detections(truth, found, best_threshold(truth, found)).f1 == pytest.approx(best)


@pytest.mark.parametrize(
    ("places", "scores", "expected"),
    [([0, 1], [1, 0.98], 0.49), ([0, 1, 5], [0.99, 0.9, 0.5], 0.7), ([5], [0.9], 0.5), ([], [], 0.5)],
)
def test_the_best_threshold_lies_in_the_middle_of_its_plateau(places, scores, expected):
    truth = record(LabelledSet, [1], [0, 0], grid(2), [0, 0], [False, False])
    zeros = [0] * len(places)
    assert best_threshold(truth, record(Predictions, [1], zeros, np.array(grid(6))[places], zeros, scores)) == expected
