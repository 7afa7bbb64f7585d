"""Whole runs of the DETR family on tiny checkpoints, and what a wrong `hf:NAME` gives."""

import json
import shutil
import sys

import huggingface_hub
import numpy as np
import pytest
import torch
import yaml
from detr_checkpoints import published, save_checkpoint
from families.detr import NETWORKS
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors.torch import load_file, save_file
from tiny_runs import log_of, options, same_weights

import acclimate
from acclimate.errors import InputError
from acclimate.job.facts import BoxFacts
from acclimate.job.families import detr
from acclimate.job.selecting import likeness, trial
from acclimate.job.settings import Settings
from acclimate.job.start import apply_model


def run_options(scenes, out, model, set=None, **changes):
    base = options(scenes, out, model=model, **{"weights": None, "burn_in_steps": 1, "steps": 1} | changes)
    return base | {"set": {"distill.threshold": 0.005} | (set or {})}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint")
    save_checkpoint("detr", folder)
    return folder


@pytest.fixture
def checkpoint(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "checkpoint")


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_a_checkpoint_adapts_and_the_result_needs_it_no_more(scenes, checkpoint, tmp_path):
    run, again = tmp_path / "run", tmp_path / "again"
    acclimate.adapt(**run_options(scenes, run, f"hf:{checkpoint}"))
    last = log_of(run)[-1]
    assert last["pseudo_boxes"] > 0 and all(last[f"loss_hard_{term}"] > 0 for term in ("class", "box", "giou"))
    acclimate.adapt(config=run / "config.yaml", out=again)
    assert same_weights(run, again)

    shutil.rmtree(checkpoint)
    acclimate.train(config=run / "config.yaml", model=run / "source_only.safetensors", out=tmp_path / "twin")
    assert not same_weights(run, tmp_path / "twin")
    assert len(acclimate.load(run).predict(np.zeros((50, 80, 3), np.uint8), threshold=0)[0]) > 0


@pytest.mark.parametrize("tile", [None, 96])
def test_the_default_method_surveys_has_detrs_terms_and_selects(scenes, saved, tmp_path, monkeypatch, tile):
    # An untrained model would end the survey at its first question.
    monkeypatch.setattr(trial, "confidence_levels", lambda truth, found: np.full(3, 0.01))
    monkeypatch.setattr(likeness, "_LEAST_SOURCE_SCORE", 0)
    monkeypatch.setattr(likeness, "_FEWEST_TO_SEPARATE", 2)
    summary = acclimate.adapt(**run_options(scenes, tmp_path, f"hf:{saved}", method=None, steps=2, tile=tile))
    assert summary.survey.finding in ("shifted", "same") and summary.selection.checks[0].kept == 100
    assert all(log_of(tmp_path)[-1][f"loss_hard_{term}"] > 0 for term in ("class", "box", "giou"))
    assert [check.step for check in summary.selection.checks] == [0, 2]


def test_the_preset_takes_changes_to_its_network(scenes, tmp_path):
    small = {key: value for key, value in NETWORKS["deformable"].items() if key not in ("model_type", "backbone")}
    changes = {"detector.network": small, "detector.backbone": "test_resnet"}
    acclimate.adapt(**run_options(scenes, tmp_path, "deformable-detr", changes, weights="none"))
    network = yaml.safe_load((tmp_path / "config.yaml").read_text())["detector"]["network"]
    assert (network["model_type"], network["decoder_layers"]) == ("deformable_detr", 2)
    assert network["backbone_config"]["backbone"] == "test_resnet"
    assert all(entry["gradient_norm"] > 0 for entry in log_of(tmp_path))


def test_a_crowd_gets_more_queries_or_a_warning(saved):
    def derived(model, new_detector):
        settings = Settings({"source": "unused", "method": "source-only", "model": model, "weights": "none"})
        apply_model(settings, "cpu")
        detr.derive(settings, BoxFacts(np.ones((1, 2)), crowd=400), new_detector)
        return settings.config.detector.queries, settings.config.detector.max_detections, settings.warnings

    assert derived("deformable-detr", new_detector=True) == (800, 800, [])
    queries, _, warnings = derived(f"hf:{saved}", new_detector=False)
    assert queries is None and "can find only 12" in warnings[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "yolos"}, "'yolos' is not supported. Use one of detr"),
        ({"model_type": "deformable_detr", "two_stage": True, "with_box_refine": True}, "two-stage"),
        ({"d_model": "wide"}, "transformers refuses this configuration"),
        ({"backbone_config": {"model_type": "timm_backbone", "backbone": "local-dir:x"}}, "timm has no backbone"),
        ({"id2label": {"1": "one"}}, "must number the classes from 0"),
        ({"decoder_layers": 3}, "missing: 'model.decoder.layers.2"),
        ({"decoder_layers": 1}, "unexpected: 'model.decoder.layers.1"),
        ({"num_queries": 13}, "of another shape: 'model.query_position_embeddings"),
    ],
)
def test_a_wrong_configuration_is_refused(checkpoint, change, message):
    edit(checkpoint / "config.json", **change)
    with pytest.raises(InputError, match=message):
        published(checkpoint)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", None, "has no config.json"),
        ("config.json", b"{", "not a JSON object"),
        ("model.safetensors", None, "could not read its weights"),
        ("model.safetensors", b"cut short", "could not read its weights"),
    ],
)
def test_a_missing_or_damaged_file_is_refused(checkpoint, file, content, message):
    (checkpoint / file).unlink()
    if content:
        (checkpoint / file).write_bytes(content)
    with pytest.raises(InputError, match=message):
        published(checkpoint)


def test_missing_class_weights_are_not_made_up(checkpoint):
    file = checkpoint / "model.safetensors"
    save_file({key: tensor for key, tensor in load_file(file).items() if "classifier" not in key}, file)
    with pytest.raises(InputError, match=r"missing: 'class_labels_classifier\.bias"):
        published(checkpoint)


class _Trap:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return open, (str(self.file), "w")


def test_no_code_of_a_repository_runs(checkpoint):
    sign, weights = checkpoint / "ran", load_file(checkpoint / "model.safetensors")
    (checkpoint / "own.py").write_text(f"open({str(sign)!r}, 'w')")
    edit(checkpoint / "config.json", auto_map={"AutoModelForObjectDetection": "own.Model", "AutoConfig": "own.Config"})
    (checkpoint / "model.safetensors").unlink()
    torch.save(weights, checkpoint / "pytorch_model.bin")
    assert "auto_map" not in published(checkpoint).info.architecture.spec.network
    torch.save(weights | {"trap": _Trap(sign)}, checkpoint / "pytorch_model.bin")
    with pytest.raises(InputError, match="could not read its weights"):
        published(checkpoint)
    assert not sign.exists()


def test_a_failed_download_names_the_remedy(monkeypatch):
    def unreachable(*_):
        raise LocalEntryNotFoundError("no connection")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    with pytest.raises(InputError, match=r"(?s)hf:some/name is not a folder.*no connection.*hf:FOLDER"):
        published("some/name")


def test_without_transformers_the_remedy_is_named(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match="pip install transformers scipy"):
        published(saved)
