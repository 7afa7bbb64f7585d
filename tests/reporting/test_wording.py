"""What the page's first section claims."""

import html
import re

import pytest

from acclimate.config.flat import to_config
from acclimate.reporting.evidence import Evidence
from acclimate.reporting.outcome import Outcome
from acclimate.reporting.rendering import render
from acclimate.reporting.summary import Summary

ADAPTING = {"target": "new", "method": "aldi++", "distill.soft": ["class"]}
TESTED = ADAPTING | {"target_test": "test.json"}


def words(settings, scores, stage="adapt", **more):
    """`scores` has, by model, those on source validation and on the target."""
    scores = {name: dict(zip(("source_val", "target_test"), of, strict=True)) for name, of in scores.items()}
    delivered = {"stage": stage, "step": 7, "rule": "the last teacher"}
    summary = Summary(method="m", seconds=1, delivered=delivered, scores=scores, **{"warnings": []} | more)
    page = render(Outcome(to_config(settings), summary, Evidence(stage=stage, step=7), summary.warnings, []), "run")
    return " ".join(html.unescape(re.sub("<.*?>", " ", page[page.index("<main>") : page.index("</main>")])).split())


def test_a_rise_over_the_burn_in_is_not_called_a_gain_from_adaptation():
    text = words(TESTED, {"source_only": (90, 50), "delivered": (91, 70)})
    assert "scores 70.0 AP50 on the target" in text
    assert "20.0 points more than before" in text
    assert "not the gain from adaptation alone" in text
    assert "Adaptation gained" not in text


@pytest.mark.parametrize(("twin", "claim"), [(60, "gained 10.0 points"), (75, "lost 5.0 points"), (70, "made no")])
def test_the_gain_from_adaptation_is_that_over_the_twin(twin, claim):
    assert f"Adaptation {claim}" in words(TESTED, {"source_only": (90, 50), "twin": (90, twin), "delivered": (91, 70)})


def test_a_loss_is_told_with_the_file_that_did_better():
    text = words(TESTED, {"source_only": (90, 50), "delivered": (91, 40)}, warnings=["it <fell>."])
    assert "10.0 points less than before" in text
    assert "it did better than the delivered one" in text
    assert "Warning: it <fell>." in text


def test_without_target_labels_the_target_is_not_measured():
    text = words(ADAPTING, {"source_only": (90, None), "delivered": (95, None)})
    assert "Accuracy on the target was not measured" in text
    assert "Measured on the source only" in text
    assert "Target test" not in text


def test_without_a_burn_in_nothing_is_compared():
    text = words(TESTED | {"burn_in_steps": 0}, {"source_only": (None, None), "delivered": (95, 60)})
    assert "no gain or loss" in text
    assert "source_only.safetensors" not in text


def test_plain_training_has_one_model_and_no_adaptation():
    text = words({"steps": 0}, {"source_only": (80, None), "delivered": (80, None)}, stage="burn_in")
    assert "80.0 AP50 on source images that it did not train on" in text
    assert "before" not in text


def test_a_summary_can_be_read_like_its_file():
    delivered = {"stage": "adapt", "step": 7, "rule": "the last teacher"}
    summary = Summary(method="m", seconds=1, delivered=delivered, scores={"delivered": {"source_val": 80}}, warnings=[])
    assert summary["scores"]["delivered"] == {"source_val": 80, "target_test": None}


def test_an_oracle_is_called_an_upper_bound():
    settings = {"labels": "target", "target_test": "test.json"}
    assert "trained on target labels" in words(settings, {"source_only": (50, 90), "delivered": (50, 95)})


def test_a_student_stands_beside_its_teacher():
    sizes = {
        "teacher": {"name": "large", "parameters": 25_000_000, "gflops": 8.2, "latency_ms": 40},
        "student": {"name": "small", "parameters": 11_000_000, "gflops": 3.6, "latency_ms": 15},
    }
    scores = {"source_only": (80, 50), "delivered": (85, 70), "teacher": (90, 75)}
    text = words(TESTED | {"student.model": "rcnn-small"}, scores, sizes=sizes)
    assert "It is the student" in text
    assert "Network large small Parameters 25.0 million 11.0 million GFLOPs 8.20 3.60" in text
    assert "CPU latency 40.0 ms 15.0 ms Target test 75.0 70.0" in text
