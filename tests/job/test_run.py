"""What a run writes, and what may and may not change its weights."""

import json
import shutil

import pytest
import torch
import yaml
from safetensors import safe_open
from safetensors.torch import load_file
from tiny_runs import log_of, options, same_weights, timeless_log

import acclimate
from acclimate.job.config_file import merge_request
from acclimate.job.request import make_request
from acclimate.job.resolve import resolve
from acclimate.training.trainer import Trainer
from acclimate.training.world import World


def test_the_folder_holds_the_documented_files(finished):
    names = {"model.safetensors", "source_only.safetensors", "summary.json", "log.jsonl", "config.yaml", "report.html"}
    assert {file.name for file in finished.iterdir()} == names | {"checkpoints"}
    summary = json.loads((finished / "summary.json").read_text())
    assert (summary["method"], summary["delivered"]["stage"], summary["delivered"]["step"]) == ("aldi++", "adapt", 2)
    assert all(0 <= score <= 100 for model in summary["scores"].values() for score in model.values())
    log = log_of(finished)
    assert [(entry["stage"], entry["step"]) for entry in log] == [
        ("burn_in", 1),
        ("burn_in", 2),
        ("adapt", 1),
        ("adapt", 2),
    ]
    assert {f"loss_soft_{term}" for term in ("objectness", "rpn_box", "class", "roi_box")} <= log[-1].keys()
    assert log[-1]["pseudo_boxes"] > 0
    with safe_open(finished / "model.safetensors", "pt") as file:
        metadata = {key: json.loads(value) for key, value in file.metadata().items()}
    assert metadata["classes"][1] == {"name": "starfish", "id": 2}
    assert metadata["origin"] == {"method": "aldi++", "stage": "adapt", "step": 2}
    assert (metadata["format_version"], metadata["preprocessing"]["image_size"]) == (3, 96)


def test_the_delivered_model_is_the_last_teacher(finished):
    state = torch.load(max((finished / "checkpoints").glob("*.pt")))["trainer"]
    delivered = load_file(finished / "model.safetensors")
    assert all(torch.equal(delivered[name], tensor) for name, tensor in state["teacher"].items())
    assert not torch.equal(delivered["head.fc1.weight"], state["student"]["head.fc1.weight"])


@pytest.mark.parametrize(
    "change",
    [{"set": {"workers": 0}}, {"set": {"workers": 3, "cache_gb": 0}}, {"set": {"checkpoint_seconds": 0}}],
    ids=str,
)
def test_layout_and_test_labels_do_not_change_the_weights(scenes, finished, tmp_path, change):
    acclimate.adapt(**options(scenes, tmp_path, **change))
    assert same_weights(tmp_path, finished)
    assert timeless_log(tmp_path) == timeless_log(finished)


def test_labels_of_the_target_are_not_used(scenes, finished, tmp_path):
    acclimate.adapt(**options(scenes, tmp_path, target=scenes / "target.json"))
    assert same_weights(tmp_path, finished)


def test_the_config_file_repeats_the_run_and_keeps_what_was_chosen_apart(finished, tmp_path):
    acclimate.adapt(config=finished / "config.yaml", out=tmp_path)
    assert same_weights(tmp_path, finished)
    assert (tmp_path / "config.yaml").read_text() == (finished / "config.yaml").read_text()
    assert acclimate.adapt(config=finished / "config.yaml", out=tmp_path, resume=True).delivered.step == 2


def test_the_twin_shares_the_burn_in_and_sees_no_target(finished, tmp_path):
    acclimate.adapt(config=finished / "config.yaml", method="source-only", out=tmp_path / "twin")
    assert same_weights(tmp_path / "twin", finished, "source_only.safetensors")
    assert not any("soft" in name for name in log_of(tmp_path / "twin")[-1])
    acclimate.train(config=finished / "config.yaml", model=finished / "source_only.safetensors", out=tmp_path / "short")
    assert same_weights(tmp_path / "short", tmp_path / "twin")


def test_a_trained_model_adapts_without_a_burn_in(scenes, finished, tmp_path):
    start = finished / "source_only.safetensors"
    changes = {"model": start, "weights": None, "burn_in_steps": None, "image_size": None}
    acclimate.adapt(**options(scenes, tmp_path, set={"optimizer.backbone_factor": 1}, **changes))
    assert {entry["stage"] for entry in log_of(tmp_path)} == {"adapt"}
    assert same_weights(tmp_path, finished)


def test_classes_of_a_trained_model_are_matched_by_name(scenes, finished, tmp_path):
    labels = json.loads((scenes / "source.json").read_text())
    labels["categories"] = [category | {"id": 10 - category["id"]} for category in reversed(labels["categories"])]
    labels["annotations"] = [box | {"category_id": 10 - box["category_id"]} for box in labels["annotations"]]
    shutil.copytree(scenes / "source", tmp_path / "source")
    (tmp_path / "source.json").write_text(json.dumps(labels))
    again = {"config": finished / "config.yaml", "model": finished / "source_only.safetensors"}
    acclimate.adapt(**again, source=tmp_path / "source.json", out=tmp_path / "run")
    assert same_weights(tmp_path / "run", finished)
    with pytest.raises(acclimate.InputError, match=r"'eel'.*--weights"):
        acclimate.adapt(**again, class_map=["fish=eel"], out=tmp_path / "refused")


def test_weights_of_ours_can_learn_new_classes(scenes, finished, tmp_path):
    changes = {"weights": finished, "class_map": {"fish": "eel", "starfish": None}, "target": None, "steps": None}
    acclimate.train(**options(scenes, tmp_path, set={"optimizer.backbone_factor": 0}, **changes))
    assert [category.name for category in acclimate.load(tmp_path).classes] == ["eel", "jellyfish"]
    name = "backbone.stages.2.0.conv1.weight"
    assert torch.equal(*(load_file(run / "model.safetensors")[name] for run in (tmp_path, finished)))


def test_train_gives_all_steps_to_one_stage(scenes, tmp_path):
    summary = acclimate.train(**options(scenes, tmp_path, target=None, burn_in_steps=None, steps=3))
    assert (summary.method, summary.delivered.stage, summary.delivered.step) == ("source-only", "burn_in", 3)
    assert summary.scores["delivered"].target_test is None


def test_mean_teacher_learns_hard_objectness_and_class(scenes, tmp_path):
    acclimate.adapt(**options(scenes, tmp_path, method="mean-teacher"))
    distilled = {name for name in log_of(tmp_path)[-1] if "hard" in name or "soft" in name}
    assert distilled == {"loss_hard_objectness", "loss_hard_class"}


@pytest.fixture
def clock(monkeypatch):
    """One that only steps advance, so that no test depends on the machine's speed. They slow down after the first."""
    now, step = [0.0], Trainer.step

    def slow_step(trainer, batches):
        now[0] += 2 if now[0] < 10 else 2.5
        return step(trainer, batches)

    monkeypatch.setattr("time.monotonic", lambda: now[0])
    monkeypatch.setattr(Trainer, "step", slow_step)
    return now


def test_steps_that_do_not_fit_are_shortened_before_the_schedule_is_derived(scenes, tmp_path, clock):
    values = options(scenes, tmp_path, target=None, burn_in_steps=None, steps=20_000, minutes=0.5)
    del values["set"]["burn_in.ema_rate"]
    summary = acclimate.train(**values)
    assert clock[0] <= 30
    assert "of the 20,000" in summary.warnings[0]
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["burn_in"]["ema_rate"] < 0.5


@pytest.mark.parametrize("lengths", [{"burn_in_steps": 5, "steps": None}, {"burn_in_steps": None, "steps": 5}], ids=str)
def test_a_given_length_is_kept_within_a_time_limit(scenes, tmp_path, clock, lengths):
    acclimate.adapt(**options(scenes, tmp_path, minutes=0.7, **lengths))
    config = yaml.safe_load((tmp_path / "config.yaml").read_text())
    assert clock[0] <= 42
    assert all(config[key] == length for key, length in lengths.items() if length)


def test_a_time_limit_saves_step_counts_that_repeat_the_run(scenes, tmp_path, clock):
    acclimate.adapt(**options(scenes, tmp_path / "timed", minutes=0.6, steps=None, burn_in_steps=None))
    assert 36 - 7 <= clock[0] <= 36
    config = yaml.safe_load((tmp_path / "timed" / "config.yaml").read_text())
    assert min(config["burn_in_steps"], config["steps"]) > 1
    assert config["burn_in_steps"] + config["steps"] == len(log_of(tmp_path / "timed"))
    acclimate.adapt(config=tmp_path / "timed" / "config.yaml", out=tmp_path / "again")
    assert same_weights(tmp_path / "again", tmp_path / "timed")


def test_a_train_runs_config_can_be_adapted_from(scenes, tmp_path):
    values = options(scenes, tmp_path / "train", target=None, burn_in_steps=None)
    values["set"] = {key: value for key, value in values["set"].items() if key.startswith("detector.")}
    acclimate.train(**values)
    summary = acclimate.adapt(config=tmp_path / "train" / "config.yaml", target=scenes / "target", out=tmp_path / "run")
    assert (summary.method, summary.delivered.stage, summary.delivered.step) == ("auto", "adapt", 2)
    assert same_weights(tmp_path / "run", tmp_path / "train", "source_only.safetensors")
    assert yaml.safe_load((tmp_path / "run" / "config.yaml").read_text())["adapt"]["ema_rate"] < 0.5


@pytest.mark.parametrize(
    ("chosen", "changes", "largest"), [(False, {}, 640), (True, {}, 96), (False, {"image_size": 64}, 64)]
)
def test_only_a_size_that_the_user_chose_limits_enlargement(finished, tmp_path, chosen, changes, largest):
    stored = yaml.safe_load((finished / "config.yaml").read_text())
    stored["chosen"] = [key for key in stored["chosen"] if key != "image_size" or chosen]
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(stored))
    request = make_request(tmp_path, {"config": tmp_path / "config.yaml", "method": "auto", **changes}, 0)
    assert resolve(request, World(torch.device("cpu"))).settings.config.scale.largest_size == largest


def test_options_never_drop_what_the_user_wrote(tmp_path):
    (tmp_path / "mine.yaml").write_text("source: a.json\nmodel: rcnn-r50\noptimizer: {learning_rate: 5e-5}\n")
    merged = merge_request({"model": "rcnn-small"}, tmp_path / "mine.yaml").given
    assert merged == {"source": str(tmp_path / "a.json"), "model": "rcnn-small", "optimizer.learning_rate": "5e-5"}


def test_a_linked_label_file_is_read_where_the_link_is(scenes, finished, tmp_path):
    (tmp_path / "blobs").mkdir()
    shutil.copytree(scenes / "source", tmp_path / "source")
    (tmp_path / "source.json").symlink_to(shutil.copy(scenes / "source.json", tmp_path / "blobs" / "0f3a"))
    acclimate.adapt(**options(scenes, tmp_path / "run", source=tmp_path / "source.json"))
    assert same_weights(tmp_path / "run", finished)


def test_boxes_that_resizing_makes_tiny_are_warned_of(scenes, tmp_path):
    labels = json.loads((scenes / "source.json").read_text())
    labels["annotations"] = [box | {"bbox": [*box["bbox"][:2], 4, 4]} for box in labels["annotations"]]
    (scenes / "specks.json").write_text(json.dumps(labels))
    summary = acclimate.adapt(**options(scenes, tmp_path, source=scenes / "specks.json"))
    assert "under 3.0 px" in summary.warnings[0]
