import json
from pathlib import Path

import numpy as np
import pytest

from acclimate.data.records import Category, ImageSet, LabelledSet, Predictions
from acclimate.evaluation.classification import ClassAccuracy, score_classes


def categories(names):
    return tuple(Category(name, number) for number, name in enumerate(names))


def labelled(names, true):
    count = len(true)
    images = ImageSet((Path("a"),) * count, ("a",) * count, tuple(range(count)), np.ones((count, 2), int))
    columns = np.ones((count, 4)), np.array([names.index(name) for name in true]), np.zeros(count, bool)
    return LabelledSet(images, categories(names), np.arange(count + 1), *columns, "classification")


def predicted(truth, names, answers):
    """Each image's answers map class names to scores."""
    rows = [(names.index(name), score) for answer in answers for name, score in answer.items()]
    offsets = np.cumsum([0, *map(len, answers)])
    classes, scores = np.array([row[0] for row in rows], int), np.array([row[1] for row in rows])
    return Predictions(truth.images, categories(names), offsets, np.ones((len(rows), 4)), classes, scores)


def test_classes_are_matched_by_name_and_one_that_the_model_lacks_is_wrong():
    truth = labelled(["cat", "dog", "owl", "unused"], ["cat", "cat", "cat", "dog", "owl"])
    answers = [{name: 1} for name in ("cat", "cat", "fox", "dog", "cat")]
    scores = score_classes(truth, predicted(truth, ["fox", "dog", "never", "cat"], answers))
    assert (scores.top1, scores.mean_per_class) == (60, pytest.approx(500 / 9))
    assert scores.per_class["owl"] == ClassAccuracy(0, 0, 1)
    assert scores.classes == ("cat", "dog", "owl", "unused", "fox")
    assert scores.confusion.tolist() == [[2, 0, 0, 0, 1], [0, 1, 0, 0, 0], [1, 0, 0, 0, 0], [0] * 5, [0] * 5]
    shown = json.loads(json.dumps(scores.as_dict()))
    assert (shown["top1"], shown["per_class"]["unused"]) == (60, {"top1": None, "correct": 0, "images": 0})
    lines = [" ".join(line.split()) for line in scores.text().splitlines()]
    assert {"66.7 2 3 cat (1 taken for fox)", "- 0 0 unused", "60.0 3 5 (all)"} <= set(lines)


def test_the_best_row_of_an_image_counts_and_no_row_is_wrong():
    truth = labelled(["cat", "dog"], ["cat", "dog", "dog", "cat"])
    answers = [{"dog": 0.2, "cat": 0.8}, {}, {"cat": 0.6, "dog": 0.4}, {}]
    scores = score_classes(truth, predicted(truth, ["cat", "dog"], answers))
    assert (scores.top1, scores.confusion.tolist()) == (25, [[1, 0], [1, 0]])
    assert score_classes(truth, predicted(truth, [], [{}] * 4)).top1 == 0
