"""The label-free scores and the rule, on predictions that are made up."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from acclimate.data.records import Category, ImageSet, LabelledSet, Predictions
from acclimate.evaluation.detection import score_detections
from acclimate.evaluation.label_free import confidence_levels, separability, subset
from acclimate.selection.agreement import agreement
from acclimate.selection.records import Check, Choice, Survey
from acclimate.selection.rule import Judge, Reading, chosen, has_collapsed
from acclimate.selection.thresholds import class_thresholds
from acclimate.selection.wording import evidence_of, warnings_of

COUNT = 10
IMAGES = ImageSet(tuple(map(Path, "abcdefghij")), tuple("abcdefghij"), tuple(range(COUNT)), np.full((COUNT, 2), 500))
CLASSES = (Category("fish", 1), Category("crab", 2))


def found(*objects, shift=0):
    """In every image, a box for each (class, score), each at a place of its own."""
    boxes = np.array([[50.0 * place + shift, 0, 50 * place + 20 + shift, 20] for place in range(len(objects))])
    classes, scores = np.array([of[0] for of in objects], np.int64), np.array([of[1] for of in objects], float)
    columns = np.tile(boxes.reshape(-1, 4), (COUNT, 1)), np.tile(classes, COUNT), np.tile(scores, COUNT)
    return Predictions(IMAGES, CLASSES, np.arange(COUNT + 1) * len(objects), *columns)


def classes_of(answers):
    boxes, scores = np.tile([0.0, 0, 500, 500], (COUNT, 1)), np.full(COUNT, 0.95)
    return Predictions(IMAGES, CLASSES, np.arange(COUNT + 1), boxes, np.array(answers), scores)


START = found((0, 0.95), (1, 0.9))
BETTER = found((0, 0.99), (1, 0.95), (0, 0.8))


def judged(*candidates, task="detection", source_val=None, target_val=None):
    source_val, target_val = source_val or [80] * len(candidates), target_val or [None] * len(candidates)
    readings = [Reading(step, *rest) for step, rest in enumerate(zip(source_val, target_val, candidates, strict=True))]
    return Judge(task, np.ones(2), candidates[0], source_tolerance=10).checks(readings)


def test_a_model_that_keeps_the_sure_objects_and_finds_more_is_chosen():
    checks = judged(START, BETTER, BETTER)
    assert chosen(checks, "agreement").step == 2
    assert [check.per_image for check in checks] == [2, 3, 3]
    assert checks[0].consensus < checks[1].consensus == pytest.approx(100)


@pytest.mark.parametrize(
    "failed",
    [
        found(),
        found((0, 0.3), (1, 0.3)),
        found((0, 0.99)),
        found((0, 0.99), (1, 0.99), shift=12),
    ],
    ids=["silent", "unsure", "loses a class", "drifts"],
)
def test_failed_candidates_lose_even_as_the_majority(failed):
    checks = judged(START, BETTER, failed, failed, failed)
    assert chosen(checks, "agreement").step == 1
    assert [has_collapsed(checks[:length]) for length in range(1, 6)] == [False, False, False, True, True]
    assert chosen(judged(START, failed, failed), "agreement").step == 0


@pytest.mark.parametrize(
    "odd",
    [found((1, 0.99), (0, 0.99)), found((0, 0.6), (1, 0.6), *[(0, 0.99), (1, 0.99)] * 2)],
    ids=["swaps", "invents"],
)
def test_a_candidate_that_the_others_contradict_loses(odd):
    checks = judged(START, BETTER, BETTER, BETTER, odd)
    assert not checks[-1].fault
    assert chosen(checks, "agreement").step == 3


def test_a_loss_counts_from_what_the_source_only_model_had():
    readings = [Reading(step, 80, None, found((0, 0.9))) for step in range(2)]
    assert [(c.kept, c.fault) for c in Judge("detection", np.ones(2), START, 10).checks(readings)] == [(50, None)] * 2


def test_a_threshold_falls_only_for_a_class_that_is_faint():
    def thresholds(on_target, expected=30):
        return class_thresholds(np.full(2, 0.5), np.full(2, expected), on_target).tolist()

    faint = found((0, 0.9), (1, 0.25), (0, 0.3))
    assert thresholds(faint) == [0.5, 0.25]
    assert thresholds(faint, expected=6) == [0.5, 0.5]
    assert thresholds(found((1, 0.95), (1, 0.25)), expected=90) == [0.5, 0.5]
    assert thresholds(found((0, 0.9), (1, 0.1))) == [0.5, 0.5]
    second_names = replace(faint, boxes=np.tile(faint.boxes[0], (3 * COUNT, 1)))
    assert thresholds(second_names) == [0.5, 0.5]


def test_a_classifier_that_names_one_class_loses():
    start, collapsed = classes_of([0, 1] * 5), classes_of([0] * 10)
    assert chosen(judged(start, collapsed, collapsed, task="classification"), "agreement").step == 0


def test_a_fall_on_the_source_rules_a_candidate_out():
    checks = judged(START, BETTER, BETTER, source_val=[80, 75, 65])
    assert chosen(checks, "agreement").step == 1
    assert "15 points on the source" in checks[2].fault


def test_other_labels_may_overrule_the_source_only_models_answers_but_not_the_source():
    readings = [Reading(0, 80, None, START), *(Reading(n, 80, None, found((0, 0.99))) for n in (1, 2))]
    checks = Judge("detection", np.ones(2), START, 10, has_other_labels=True).checks(
        [*readings, replace(readings[-1], step=3, source_val=60)]
    )
    assert [bool(check.fault) for check in checks] == [False, False, False, True]
    choice = Choice(step=chosen(checks, "consensus").step, basis="consensus", checks=checks)
    assert choice.step == 2
    assert evidence_of(choice, None).startswith("Weak: it had lost 50%")


def test_other_labels_do_not_excuse_a_model_that_finds_nothing():
    readings = [Reading(step, 80, None, answers) for step, answers in enumerate([START, found(), found()])]
    checks = Judge("detection", np.ones(2), START, 10, has_other_labels=True).checks(readings)
    assert has_collapsed(checks) and chosen(checks, "consensus").step == 0


def test_target_labels_overrule_all_other_signs():
    assert chosen(judged(START, BETTER, found(), source_val=[80, 80, 9], target_val=[1, 2, 9]), "target_val").step == 2
    assert chosen(judged(START, BETTER, BETTER, target_val=[50, 40, 45]), "target_val").step == 0


@pytest.mark.parametrize("share", [0, 0.1, 1])
def test_agreement_is_the_ap50_that_labels_would_give(share):
    random = np.random.default_rng(0)

    def drawn(count):
        """In a corner, so that boxes of both classes compete for the same objects."""
        answers = found(*[(0, 0)] * count)
        corners, classes = random.uniform(0, 20, (COUNT * count, 2)), random.integers(2, size=COUNT * count)
        boxes = np.hstack([corners, corners + 20])
        return replace(answers, boxes=boxes, classes=classes, scores=random.random(COUNT * count))

    reference, other = drawn(5), subset(drawn(20), random.random(COUNT * 20) < share)
    truth = LabelledSet(IMAGES, CLASSES, reference.offsets, reference.boxes, reference.classes, reference.scores < 0)
    assert agreement(reference, other, "detection") == pytest.approx(score_detections(truth, other).ap50)


def test_levels_follow_the_right_answers_of_each_class():
    true = found((0, 1), (1, 1))
    truth = LabelledSet(IMAGES, CLASSES[::-1], true.offsets, true.boxes, 1 - true.classes, np.zeros(2 * COUNT, bool))
    assert confidence_levels(truth, found((0, 0.9), (1, 0.4), (1, 0.99))).tolist() == [0.9, 0.4]
    assert confidence_levels(truth, found((0, 0.7))).tolist() == [0.7, 0.7]
    assert confidence_levels(truth, found()).tolist() == [1, 1]


def test_separability_tells_a_shift_from_none():
    first, second = np.random.default_rng(0).normal(size=(2, 200, 8))
    assert 0.4 < separability(first, second) < 0.6
    assert separability(first, second + 3) > 0.95


def test_the_words_claim_no_gain_and_name_a_rollback():
    checks = [Check(step=0, source_val=80, kept=100), Check(step=50, source_val=80, kept=98)]
    checks.append(Check(step=100, source_val=80, kept=20, fault="it had lost much"))
    choice = Choice(step=50, basis="agreement", checks=checks, stopped=True)
    survey = Survey(finding="shifted", images=64, resemblance=0.2)
    assert evidence_of(choice, survey).startswith("Weak and indirect")
    assert "does not prove a gain" in evidence_of(choice, survey)
    assert warnings_of(choice, survey) == [
        "adaptation was stopped at step 100: it had lost much. The model of step 50 is delivered."
    ]
