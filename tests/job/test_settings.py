"""Every setting changes what is learned, and one that would not is refused."""

import re

import pytest
import yaml
from tiny_runs import log_of, options, same_weights, skip_the_report

import acclimate
from acclimate.config import RcnnSpec
from acclimate.config.flat import KEYS
from acclimate.job.request import make_request, require_inputs

CHANGES = {
    "seed": 1,
    "burn_in_steps": 1,
    "steps": 1,
    "batch_size": 3,
    "image_size": 64,
    "max_side": 80,
    "precision": "bf16",
    "detector.backbone": "resnet10t",
    "detector.backbone_stages": 4,
    "detector.frozen_stages": 2,
    "detector.bgr": True,
    "detector.pixel_mean": [0, 0, 0],
    "detector.pixel_std": [99, 99, 99],
    "detector.pyramid_channels": 16,
    "detector.head_width": 16,
    "detector.smallest_anchor": 8,
    "detector.anchor_ratios": [1],
    "detector.sampled_anchors": 8,
    "detector.sampled_regions": 8,
    "detector.train_candidates": 2,
    "detector.test_candidates": 2,
    "detector.proposals": 5,
    "detector.max_detections": 1,
    "optimizer.name": "sgd",
    "optimizer.learning_rate": 0.002,
    "optimizer.backbone_factor": 0.5,
    "optimizer.weight_decay": 0.5,
    "optimizer.clip_norm": 0.01,
    "burn_in.source_view": [],
    "burn_in.ema_rate": 0.1,
    "burn_in.warmup_steps": 1,
    "adapt.source_view": [],
    "adapt.ema_rate": 0.1,
    "adapt.warmup_steps": 1,
    "distill.target_view": [],
    "distill.threshold": 0.99,
    "distill.hard": ["roi_box"],
    "scale.zoom": 0.5,
    "distill.soft": ["class"],
    "distill.objectness_temperature": 0.1,
    "distill.class_temperature": 0.1,
    "distill.rpn_box_threshold": 0.1,
    "augment.multi_scale": False,
    "augment.flip": False,
    "augment.blur_deviation": [3, 4],
    "augment.mask_block": 30,
    "augment.mask_share": 0.1,
    "detector.canonical_size": 20,
    "detector.conventions": "torchvision",
    "detector.rpn_convs": 2,
    "detector.head_convs": 1,
    "detector.head_layers": 1,
    "detector.train_norms": True,
    "detector.drop_path": 0.5,
    "detector.gaussian": True,
    "detector.learn_anchors": True,
    "optimizer.schedule": "cosine",
    "optimizer.layer_decay": 0.5,
    "optimizer.clip_value": 1e-6,
    "burn_in.source_pair": "weak",
    "burn_in.ema_start": 1,
    "burn_in.rate_factor": 2,
    "adapt.source_pair": "weak",
    "adapt.ema_start": 1,
    "adapt.rate_factor": 2,
    "burn_in_kind": "fixed",
    "target_share": 1,
    "align.image": "at",
    "align.instance": "aldi",
}


@pytest.mark.parametrize("key", CHANGES)
def test_each_setting_changes_the_weights(scenes, finished, tmp_path, monkeypatch, key):
    if key.startswith(("optimizer.", "burn_in", "adapt.")):  # The others also change what the report shows.
        skip_the_report(monkeypatch)
    acclimate.adapt(**options(scenes, tmp_path, set={key: CHANGES[key]}))
    assert not same_weights(tmp_path, finished)


def test_every_setting_is_tried_somewhere():
    elsewhere = {"source", "source_val", "target", "target_test", "class_map", "method", "model", "weights", "minutes"}
    elsewhere |= {"device", "devices", "micro_batch_size", "workers", "cache_gb", "checkpoint_seconds"}
    elsewhere |= {
        *("target_labels", "target_val", "target_train", "pseudo_labels"),
        "labels",
        "teacher",
        "recipe",
        "task",
        "tile",
        "drop_empty_source",
        "evaluate_every",
        "norm_statistics",
    }
    sections = {
        "detector": "family stride_in_1x1 min_score backbone_options attention_window checkpointing head_norm",
        "optimizer": "nesterov decay_norms",
        "burn_in": "decay_steps",
        "adapt": "decay_steps",
        "distill": "teacher_view probabilistic quality_weight calibrate class_thresholds outside_threshold",
        "scale": "measure largest_size",
        "selection": "rule every images",
        "align": "consistency image_weight instance_weight level",
        "augment": "window_sides smallest_scale smallest_window smallest_area",
    }
    elsewhere |= {f"{section}.{name}" for section, names in sections.items() for name in names.split()}
    # The other families, and translation, have tests of their own.
    keys = {key for key in KEYS if not key.startswith(("detector.", "translation.", "uda.", "kd."))}
    assert keys | {f"detector.{name}" for name in RcnnSpec.model_fields} == CHANGES.keys() | elsewhere


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("source-only", {"distill.threshold": 0.5}, "distill.threshold would have no effect"),
        ("mean-teacher", {"distill.class_temperature": 2}, "distill.soft has no class term"),
        ("mean-teacher", {"augment.mask_share": 0.2}, "no view is masked"),
        ("aldi++", {"distill.quality_weight": True}, "distill.hard has no class term"),
        ("aldi++", {"align.image_weight": 1}, "align.image is none"),
        ("aldi++", {"align.image": "aldi", "align.consistency": True}, "SADA's two discriminators"),
        ("aldi++", {"align.image": "aldi", "align.level": 5}, "maps 0 to 4"),
        ("aldi++", {"translation.steps": 5}, "no view is translated"),
        ("aldi++", {"teacher": "frozen"}, "adapt.ema_rate would have no effect"),
        ("aldi++", {"burn_in_kind": "none"}, "contradicts --burn-in-steps"),
        ("aldi++", {"norm_statistics": "source"}, "no batch norms that train"),
        ("aldi++", {"evaluate_every": 1}, "no --target-test"),
        ("aldi++", {"target_labels": __file__}, "--target-labels .* for the oracle methods"),
        ("aldi++", {"labels": "target"}, "would train aldi.. on target labels"),
        ("aldi++", {"distill.hard": ["giou"]}, "this detector has only objectness"),
        ("aldi++", {"distill.probabilistic": ["class"]}, "detector.gaussian"),
        ("aldi++", {"target_share": 0.01}, "Use at least 5"),
        ("mean-teacher", {"adapt.source_pair": "weak"}, "is the weak view too"),
        ("aldi++", {"augment.multi_scale": False, "augment.smallest_scale": 0.5}, "multi_scale is off"),
        ("sada", {"teacher": "frozen", "adapt.ema_rate": 0}, "nothing is learned from a teacher"),
        ("aldi++", {"pseudo_labels": __file__}, "distill.hard has no terms"),
        ("aldi++", {"selection.every": 5}, "selection.rule is last"),
        ("aldi++", {"selection.rule": "target-val"}, "--target-val is missing"),
        ("aldi++", {"distill.class_thresholds": [0.5], "distill.threshold": 0.8}, "one for each class"),
        ("auto", {"distill.outside_threshold": 0.5}, "no --pseudo-labels"),
        ("auto", {"scale.zoom": 2, "scale.measure": True}, "scale.measure finds it"),
        ("sada", {"target_share": 1}, "both domains"),
        ("oracle", {}, "--target-labels is missing"),
        ("source-only", {"align.image": "at"}, "contradicts"),
    ],
)
def test_refusals_leave_no_run(scenes, tmp_path, method, settings, message):
    with pytest.raises(acclimate.InputError, match=message):
        acclimate.adapt(**options(scenes, tmp_path / "run", method=method, set=settings))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        ("yolov5n", {"set": {"detector.proposals": 5}}, "detector.proposals has no effect on a detector of the yolo"),
        ("yolov5n", {"set": {"align.instance": "aldi"}}, "needs a detector with regions"),
        ("yolov5n", {"method": "pt"}, "pt sets detector.gaussian"),
        ("yolov5n", {"weights": "coco"}, "yolov5n has none"),
        ("rcnn:resnet17", {}, "timm has no model"),
        ("rcnn:", {}, "timm has no model"),
        ("rcnn:resnet18.nonsense", {}, "no weights called"),
        ("yolov6", {}, "rcnn:TIMM_NAME"),
    ],
)
def test_mistakes_about_the_model(scenes, tmp_path, model, changes, message):
    with pytest.raises(acclimate.InputError, match=message):
        acclimate.adapt(**options(scenes, tmp_path, model=model) | {"set": {}} | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "ALDI++"}, "Did you mean aldi++?"),
        ({"method": "mine.py"}, "no method file"),
        ({"recipe": "cityscapes-fogy"}, "Did you mean cityscapes-foggy?"),
        ({"model": "rcnn-smal"}, "Did you mean rcnn-small?"),
        ({"model": "rcnn_small"}, "Did you mean rcnn-small?"),
        ({"weights": "imagnet"}, "Did you mean imagenet?"),
        ({"set": {"lr": 0.1}}, "Did you mean optimizer.learning_rate?"),
        ({"set": {"flip": False}}, "Did you mean augment.flip?"),
        ({"minutes": -1.0}, "--minutes is -1.0. It should be greater than 0."),
        ({"set": {"augment.window_sides": [9, 8]}}, "window_sides is [9, 8]. Give the smaller side first."),
    ],
)
def test_a_slip_is_answered_with_what_was_probably_meant(scenes, tmp_path, changes, message):
    with pytest.raises(acclimate.InputError, match=re.escape(message)):
        acclimate.adapt(**options(scenes, tmp_path, **changes))


def test_a_missing_file_is_named_by_its_option(scenes, tmp_path):
    values = options(scenes, tmp_path, source_val=scenes / "val.jsno")
    with pytest.raises(acclimate.InputError, match=r"--source-val .* Did you mean val\.json"):
        require_inputs(make_request(values.pop("out"), values, 0))


def test_scoring_along_the_way_changes_nothing(scenes, finished, tmp_path):
    values = options(scenes, tmp_path, target_test=scenes / "test.json", set={"evaluate_every": 2})
    summary = acclimate.adapt(**values)
    assert same_weights(tmp_path, finished)
    assert ["target_test" in entry for entry in log_of(tmp_path)] == [False, True, False, True]
    assert log_of(tmp_path)[-1]["target_test"] == summary.scores["delivered"].target_test


def test_another_kind_of_burn_in_replaces_what_a_runs_file_had_derived(finished, tmp_path):
    acclimate.adapt(config=finished / "config.yaml", method="sada", out=tmp_path / "sada")
    assert {entry["stage"] for entry in log_of(tmp_path / "sada")} == {"adapt"}
    acclimate.adapt(config=tmp_path / "sada" / "config.yaml", method="at", out=tmp_path / "at")
    config = yaml.safe_load((tmp_path / "at" / "config.yaml").read_text())
    assert (config["burn_in_steps"], config["burn_in"]["source_view"], config["align"]["instance"]) == (2, [], "none")


def test_another_architecture_brings_its_own_recipe_to_a_runs_file(scenes, finished, tmp_path):
    def settings_of(name, **changes):
        acclimate.adapt(config=tmp_path / "yolo" / "config.yaml", out=tmp_path / name, **changes)
        config = yaml.safe_load((tmp_path / name / "config.yaml").read_text())
        return config["detector"]["family"], config["adapt"]["rate_factor"], config["optimizer"]["learning_rate"]

    acclimate.adapt(**options(scenes, tmp_path / "yolo", model="yolov5n") | {"set": {}})
    assert settings_of("trained", model=finished) == settings_of("weights", weights=finished) == ("rcnn", 1, 0.001)
