"""`auto` from a model that has learned enough to judge a target by. Like the demo, it needs ImageNet's weights."""

import json
import shutil

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from safetensors.torch import load_file
from tiny_runs import log_of, options, same_weights, timeless_log

import acclimate
from acclimate.demonstration.scenes import write_set
from acclimate.errors import Interrupted
from acclimate.job.folder import RunFolder
from acclimate.job.selecting import candidates, trial
from acclimate.job.selecting.watch import Watch
from acclimate.models.store import StoredModel, load_model
from acclimate.training.world import World


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("site"), np.random.default_rng(0)
    for name, count, murky in (("source", 60, False), ("val", 24, False), ("again", 24, False), ("target", 24, False)):
        write_set(folder / name, count, murky, random)
    for file in (folder / "target").iterdir():
        Image.open(file).point(lambda level: 60 + level // 2).save(file)
    write_set(folder / "few", 4, True, random)
    (folder / "noise").mkdir()
    for number in range(12):
        Image.fromarray(random.integers(256, size=(128, 128, 3), dtype=np.uint8)).save(
            folder / "noise" / f"{number}.png"
        )
    data = {"source": folder / "source.json", "source_val": folder / "val.json", "device": "cpu"}
    light = {"detector.proposals": 60, "detector.test_candidates": 60, "detector.sampled_regions": 32}
    acclimate.train(**data, out=folder / "start", steps=100, image_size=96, set=light)
    return folder


def adapt(site, out, set=None, **changes):
    base = {"source": site / "source.json", "source_val": site / "val.json", "target": site / "target"}
    base |= {"model": site / "start", "steps": 6, "device": "cpu", "out": out}
    return acclimate.adapt(**base | changes, set={"selection.every": 2, "adapt.ema_rate": 0.8} | (set or {}))


@pytest.fixture(scope="module")
def adapted(site):
    return adapt(site, site / "adapted", target_test=site / "few.json")


def config_of(out):
    return yaml.safe_load((out / "config.yaml").read_text())


def is_source_only(out):
    delivered, start = load_file(out / "model.safetensors"), load_file(out / "source_only.safetensors")
    return all(delivered[name].equal(start[name]) for name in start)


def test_a_run_says_what_it_delivers_and_on_what_evidence(site, adapted):
    out = site / "adapted"
    assert (adapted.method, adapted.survey.finding, adapted.selection.basis) == ("auto", "shifted", "agreement")
    assert [check.step for check in adapted.selection.checks] == [0, 2, 4, 6]
    assert acclimate.load(out).info.origin.step == adapted.delivered.step == adapted.selection.step > 0
    assert "without target labels" in adapted.text() and "does not prove a gain" in adapted.text()
    assert "The candidates" in (out / "report.html").read_text()
    assert [0.1 < threshold <= 0.5 for threshold in config_of(out)["distill"]["class_thresholds"]] == [True] * 3
    assert not list((out / "checkpoints").glob("candidate*"))


def test_its_config_repeats_it_with_no_part_for_test_labels_and_no_work_twice(site, adapted, tmp_path, monkeypatch):
    def noting(model, images, *rest, predict_on=trial.predict_on):
        tried.append((model.info.origin, model.info.preprocessing.image_size, *images.paths))
        return predict_on(model, images, *rest)

    tried = []
    monkeypatch.setattr(trial, "predict_on", noting)
    repeat = acclimate.adapt(config=site / "adapted" / "config.yaml", out=tmp_path, target_test=site / "again.json")
    assert repeat.selection == adapted.selection
    assert same_weights(tmp_path, site / "adapted")
    assert len(set(tried)) == len(tried) >= 2 * len(repeat.selection.checks)


def test_a_resumed_run_has_the_same_candidates(site, adapted, tmp_path, monkeypatch):
    def interrupted(watch, newest):
        if newest.info.origin.step == 4:
            raise Interrupted("")
        return goes_on(watch, newest)

    goes_on = Watch.goes_on
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Watch, "goes_on", interrupted)
        adapt(site, tmp_path, {"checkpoint_seconds": 0})
    for _ in range(2):  # The second time, the candidates are gone.
        assert acclimate.adapt(out=tmp_path, resume=True).selection == adapted.selection
        assert same_weights(tmp_path, site / "adapted")
        assert timeless_log(tmp_path) == timeless_log(site / "adapted")
        (tmp_path / "summary.json").unlink()


def test_a_run_that_has_chosen_needs_no_checkpoint(site, adapted, tmp_path):
    out = shutil.copytree(site / "adapted", tmp_path / "run")
    for file in (out / "summary.json", *(out / "checkpoints").glob("*.pt")):
        file.unlink()
    assert acclimate.adapt(out=out, resume=True).scores == adapted.scores
    assert log_of(out) == log_of(site / "adapted")


@pytest.mark.parametrize(("room", "saved"), [(5e8, [2]), (0, [2, 4])])
def test_a_candidate_is_written_only_if_it_is_chosen_or_memory_is_short(finished, tmp_path, monkeypatch, room, saved):
    monkeypatch.setattr(candidates, "_MOST_UNSAVED_PARAMETERS", room)
    folder, model = RunFolder(tmp_path), load_model(finished)
    kept = candidates.Candidates(folder, World(torch.device("cpu")))
    kept.add(model)
    next(model.detector.parameters()).data.add_(1)
    later = model.info.model_copy(update={"origin": model.info.origin.model_copy(update={"step": 4})})
    kept.add(StoredModel(model.detector, later))
    kept.save(only=2)
    assert folder.candidates() == [folder.candidate(step) for step in saved]
    folder.candidate(2).rename(folder.model)
    assert same_weights(tmp_path, finished)


def test_a_collapse_is_stopped_and_rolled_back(site, tmp_path):
    summary = adapt(site, tmp_path, {"optimizer.learning_rate": 0.3, "adapt.warmup_steps": 0}, steps=40)
    assert (summary.delivered.stage, len(log_of(tmp_path))) == ("burn_in", 4)
    assert is_source_only(tmp_path) and summary.scores["delivered"] == summary.scores["source_only"]
    assert "stopped at step 4" in summary.warnings[0]
    assert config_of(tmp_path)["steps"] == 40
    assert not acclimate.report(tmp_path).gaps and "ruled out" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("target", "words"), [("noise", "unrelated"), ("source", "copies")])
def test_with_nothing_to_adapt_to_a_given_model_stays_as_it_is(site, tmp_path, target, words):
    summary = adapt(site, tmp_path, target=site / target)
    assert same_weights(tmp_path, site / "start") and not log_of(tmp_path)
    assert summary.survey.finding == words and words in summary.warnings[0]


def test_with_nothing_to_adapt_to_a_new_model_goes_on_with_the_source(scenes, tmp_path):
    summary = acclimate.adapt(**options(scenes, tmp_path / "auto", method=None, target=scenes / "source"))
    acclimate.adapt(**options(scenes, tmp_path / "twin", method="source-only"))
    assert (summary.delivered.stage, summary.delivered.step) == ("burn_in", 4)
    assert same_weights(tmp_path / "auto", tmp_path / "twin") and is_source_only(tmp_path / "auto")


def test_a_target_like_the_source_is_judged_by_source_validation(site, tmp_path, monkeypatch):
    # Among 24 images of each, chance alone often passes the usual limit, so rounding would decide.
    monkeypatch.setattr("acclimate.job.selecting.likeness._MOST_SEPARABLE", 0.8)
    summary = adapt(site, tmp_path, {"selection.images": 24}, target=site / "again", steps=2)
    assert (summary.survey.finding, summary.selection.basis) == ("same", "source_val")
    assert summary.scores["delivered"].source_val >= summary.scores["source_only"].source_val - 0.5
    assert "no shift" in summary.warnings[0]


def test_small_objects_are_enlarged(site, tmp_path):
    (tmp_path / "far").mkdir()
    tiles = [np.asarray(Image.open(file)) for file in sorted((site / "again").iterdir())]
    for number in range(6):
        rows = (np.hstack(tiles[start : start + 2]) for start in (4 * number, 4 * number + 2))
        Image.fromarray(np.vstack(list(rows))).save(tmp_path / "far" / f"{number}.png")
    adapt(site, tmp_path / "run", target=tmp_path / "far", steps=2)
    zoom = config_of(tmp_path / "run")["scale"]["zoom"]
    assert zoom in (1.41, 2)
    assert acclimate.load(tmp_path / "run").info.preprocessing.image_size == 32 * round(3 * zoom)


def test_target_labels_choose_when_they_are_given_for_that(site, tmp_path):
    summary = adapt(site, tmp_path, target_val=site / "few.json", target_test=site / "few.json", method="aldi++")
    assert summary.scores["delivered"].target_test >= max(c.target_val for c in summary.selection.checks) - 0.5
    assert "on the target labels" in summary.delivered.rule and "few images" in summary.delivered.evidence
    assert "upper bound" in summary.warnings[0]


@pytest.mark.parametrize(("option", "labels"), [("target_train", "few.json"), ("pseudo_labels", "target.json")])
def test_other_labels_are_learned_from_and_named(site, adapted, tmp_path, option, labels):
    summary = adapt(site, tmp_path / "run", **{option: site / labels})
    assert not same_weights(tmp_path / "run", site / "adapted") and not is_source_only(tmp_path / "run")
    assert option.replace("_", "-") in summary.delivered.rule


def test_outside_labels_are_taught_where_the_teacher_finds_nothing(scenes, tmp_path):
    def taught(name, **labels):
        acclimate.adapt(**options(scenes, tmp_path / name, {"distill.threshold": 1}, method=None, **labels))
        return sum(entry.get("pseudo_boxes", 0) for entry in log_of(tmp_path / name))

    assert taught("alone") == 0 < taught("helped", pseudo_labels=scenes / "target.json")


def test_changed_pseudo_labels_are_refused_on_resuming(scenes, tmp_path):
    file = shutil.copy(scenes / "target.json", tmp_path)
    acclimate.adapt(**options(scenes, tmp_path / "run", method=None, pseudo_labels=file))
    labels = json.loads((scenes / "target.json").read_text())
    (tmp_path / "target.json").write_text(json.dumps(labels | {"annotations": labels["annotations"][1:]}))
    with pytest.raises(acclimate.InputError, match="--pseudo-labels"):
        acclimate.adapt(out=tmp_path / "run", resume=True)


def test_labels_of_the_target_stay_with_that_target_and_out_of_the_baseline(scenes, tmp_path):
    labels = {"target_val": scenes / "test.json", "target_train": scenes / "val.json"}
    acclimate.adapt(**options(scenes, tmp_path / "run", method=None, pseudo_labels=scenes / "target.json", **labels))
    acclimate.train(config=tmp_path / "run" / "config.yaml", out=tmp_path / "alone")
    acclimate.adapt(config=tmp_path / "run" / "config.yaml", out=tmp_path / "other", target=scenes / "test")
    for name, rule in (("alone", "last"), ("other", "label-free")):
        config = config_of(tmp_path / name)
        assert [config[key] for key in (*labels, "pseudo_labels")] == [None] * 3
        assert config["selection"]["rule"] == rule


def test_target_labels_of_other_classes_cannot_choose(scenes, tmp_path):
    labels = json.loads((scenes / "test.json").read_text())
    labels["categories"] = [category | {"name": category["name"].upper()} for category in labels["categories"]]
    shutil.copytree(scenes / "test", tmp_path / "test")
    (tmp_path / "test.json").write_text(json.dumps(labels))
    with pytest.raises(acclimate.InputError, match="the source has none of them"):
        acclimate.adapt(**options(scenes, tmp_path / "run", target_val=tmp_path / "test.json"))


def test_with_tiles_each_counts_as_an_image_of_the_sample(site, tmp_path):
    summary = adapt(site, tmp_path, {"selection.images": 16}, tile=96, steps=2)
    assert (summary.survey.finding, summary.survey.images) == ("shifted", 4)
    assert [check.step for check in summary.selection.checks] == [0, 2]
    assert acclimate.load(tmp_path).info.preprocessing.tile == 96
