"""A real run folder of release 0.1.0, in format 1, must go on working. CONTRIBUTING.md says how it was written."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import load_file
from tiny_runs import log_of

import acclimate
from acclimate.config.presets import flatten

STORED = Path(__file__).with_name("release-0.1.0")
FOUND = json.loads((STORED / "predictions.json").read_text())["annotations"]
SCORES = json.loads((STORED / "scores.json").read_text())
SUMMARY = json.loads((STORED / "run" / "summary.json").read_text())


@pytest.fixture
def run(tmp_path):
    """A copy beside its data, as if it had been written there."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    for file in (tmp_path / "run" / "config.yaml", tmp_path / "run" / "checkpoints" / "plan.json"):
        file.write_text(file.read_text().replace("/original", str(tmp_path)))
    return tmp_path / "run"


def columns(annotations):
    return np.array([[box["image_id"], box["category_id"], 100 * box["score"], *box["bbox"]] for box in annotations])


def distance(first, second):
    ours, theirs = load_file(first), load_file(second)
    return torch.stack([(ours[name] - theirs[name]).norm() for name in theirs]).norm()


def test_its_model_finds_what_it_found(tmp_path):
    out = tmp_path / "found.json"
    acclimate.predict(STORED / "run" / "model.safetensors", STORED / "source.json", out=out, threshold=0, device="cpu")
    np.testing.assert_allclose(columns(json.loads(out.read_text())["annotations"]), columns(FOUND), atol=0.02)


@pytest.mark.parametrize("what", [{"model": STORED / "run"}, {"predictions": STORED / "predictions.json"}], ids=min)
def test_it_scores_what_it_scored(what):
    scores = acclimate.evaluate(STORED / "source.json", **what)
    assert (scores.ap50, scores.ap) == pytest.approx((SCORES["ap50"], SCORES["ap"]), abs=0.05)


def test_its_report_is_made_again_after_the_data_has_moved(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    source, target = STORED / "source.json", STORED / "target.json"
    report = acclimate.report(run, source=source, source_val=source, target=STORED / "target", target_test=target)
    assert (report.finished, report.gaps) == (True, [])
    page = report.path.read_text()
    assert "Before and after" in page
    assert f"{SUMMARY['scores']['delivered']['source_val']:.1f}" in page


def test_its_config_starts_a_run_with_the_same_settings(run, tmp_path):
    acclimate.adapt(config=run / "config.yaml", burn_in_steps=1, steps=1, out=tmp_path / "again")
    then, now = (flatten(yaml.safe_load((out / "config.yaml").read_text())) for out in (run, tmp_path / "again"))
    of_the_length = {"burn_in_steps", "steps", "burn_in.ema_rate", "burn_in.warmup_steps", "adapt.ema_rate"}
    assert {key for key in then if then[key] != now[key]} <= {"chosen", *of_the_length}
    assert log_of(tmp_path / "again")[-1].keys() >= log_of(run)[-1].keys()


def test_it_resumes_from_its_checkpoint_to_the_same_model(run):
    for name in ("model.safetensors", "summary.json", "report.html"):
        (run / name).unlink()
    summary = acclimate.adapt(out=run, resume=True)
    assert summary.delivered.step == SUMMARY["delivered"]["step"]
    assert log_of(run)[:-2] == log_of(STORED / "run")[:-2]
    finished = STORED / "run" / "model.safetensors"
    assert distance(run / "model.safetensors", finished) < 0.05 * distance(run / "source_only.safetensors", finished)
