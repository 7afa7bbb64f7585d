"""Whole runs of the methods that need more than a loss: translations, target labels, a user's file."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from tiny_runs import log_of, options, same_weights

import acclimate
from acclimate.demonstration.scenes import write_set
from acclimate.training.trainer import Trainer

GUIDE = Path(__file__).parents[2] / "docs" / "adding-a-method.md"


def example(language, folder):
    code = re.search(f"```{language}\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1]
    file = folder / code.split()[1]
    file.write_text(code)
    return file


def test_the_guides_settings_file(scenes, tmp_path):
    summary = acclimate.adapt(**options(scenes, tmp_path / "run", method=example("yaml", tmp_path)))
    assert summary.method == "soft-and-aligned.yaml"
    assert {"loss_soft_class", "loss_align_image_target"} <= log_of(tmp_path / "run")[-1].keys()


def test_the_guides_objective_trains_and_resumes(scenes, finished, tmp_path, monkeypatch):
    values = options(scenes, tmp_path / "run", method=example("python", tmp_path), set={"checkpoint_seconds": 0})
    acclimate.adapt(**values)
    assert {"loss_mimic", "likeness", "loss_soft_class"} <= log_of(tmp_path / "run")[-1].keys()
    assert not same_weights(tmp_path / "run", finished)

    def step(trainer, batches, real=Trainer.step):
        if (trainer.stage, trainer.steps_done) == ("adapt", 1):
            raise KeyboardInterrupt
        return real(trainer, batches)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", step)
        acclimate.adapt(**values | {"out": tmp_path / "stopped"})
    code = values["method"].read_text()
    values["method"].write_text(code.replace("0.1 *", "0.2 *"))
    with pytest.raises(acclimate.InputError, match="files of method have changed"):
        acclimate.adapt(out=tmp_path / "stopped", resume=True)
    values["method"].write_text(code)
    acclimate.adapt(out=tmp_path / "stopped", resume=True)
    assert same_weights(tmp_path / "stopped", tmp_path / "run")


def test_umt_translates_if_needed_and_else_takes_folders(scenes, tmp_path):
    quick = {"translation.steps": 1, "translation.fid_network": "none"}
    summary = acclimate.adapt(**options(scenes, tmp_path / "own", method="umt", burn_in_steps=None, set=quick))
    assert "loss_translated_class" in log_of(tmp_path / "own")[-1]
    assert summary.scores["source_only"].source_val is None
    made = yaml.safe_load((tmp_path / "own" / "config.yaml").read_text())["translation"]

    def run(name, source, target):
        folders = {"translation.source": source, "translation.target": target}
        acclimate.adapt(**options(scenes, tmp_path / name, method="umt", burn_in_steps=None, set=folders))
        assert not (tmp_path / name / "translation").exists()
        return same_weights(tmp_path / name, tmp_path / "own")

    assert run("same", *(shutil.copytree(made[domain], tmp_path / domain) for domain in ("source", "target")))
    assert not run("untranslated", *(shutil.copytree(scenes / d, tmp_path / "plain" / d) for d in ("source", "target")))


def test_a_runs_own_translation_serves_other_seeds_survives_overwriting_and_moves_with_it(scenes, tmp_path):
    write_set(tmp_path / "source", 20, False, np.random.default_rng(0))  # Enough for some to be held out.
    quick = {"translation.steps": 1, "translation.fid_network": "none"}
    changes = {"source": tmp_path / "source.json", "source_val": None, "burn_in_steps": None, "steps": 1}
    values = options(scenes, tmp_path / "run", method="umt", set=quick, **changes)
    acclimate.adapt(**values)
    acclimate.adapt(config=tmp_path / "run" / "config.yaml", seed=1, out=tmp_path / "other")
    record = tmp_path / "run" / "translation" / "translation.json"
    written = record.stat().st_mtime_ns
    acclimate.adapt(**values, overwrite=True)
    assert record.stat().st_mtime_ns == written
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    (moved / "summary.json").unlink()
    assert acclimate.adapt(out=moved, resume=True).method == "umt"


def test_the_oracles_train_on_the_targets_labels_and_say_so(scenes, tmp_path):
    def run(name, method, labels):
        values = options(scenes, tmp_path / name, method=method, target=None, target_labels=labels, steps=0)
        return acclimate.adapt(**values)

    assert "trained on target labels" in run("alone", "oracle", scenes / "target.json").text()
    run("pooled", "oracle-pooled", scenes / "target.json")
    run("on-source", "oracle", scenes / "source.json")
    run("plain", "source-only", None)
    assert same_weights(tmp_path / "on-source", tmp_path / "plain")
    pairs = ("alone", "plain"), ("pooled", "plain"), ("pooled", "alone")
    assert not any(same_weights(tmp_path / first, tmp_path / second) for first, second in pairs)
