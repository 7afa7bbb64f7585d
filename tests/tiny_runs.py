"""Tiny runs of the whole product."""

import json
import os

import torch
from safetensors.torch import load_file

import acclimate

# A low threshold, so that an untrained teacher gives pseudo-boxes.
TINY = {
    "detector.backbone": "test_resnet",
    "detector.pyramid_channels": 32,
    "detector.head_width": 32,
    "detector.sampled_regions": 16,
    "detector.train_candidates": 40,
    "detector.test_candidates": 40,
    "detector.proposals": 30,
    "distill.threshold": 0.2,
    "burn_in.ema_rate": 0.7,
    "adapt.ema_rate": 0.7,
    "burn_in.warmup_steps": 3,
    "adapt.warmup_steps": 3,
}


def options(scenes, out, set=None, **changes):
    base = {"source": scenes / "source.json", "source_val": scenes / "val.json", "target": scenes / "target"}
    base |= {"model": "rcnn-small", "weights": "none", "device": "cpu", "precision": "fp32", "image_size": 96}
    base |= {"batch_size": 4, "burn_in_steps": 2, "steps": 2, "out": out}
    # It has no selection, which would add to the time of every run. `method=None` gives the default.
    base |= {"method": "aldi++"} if changes.get("target", True) else {}
    values = {key: value for key, value in (base | changes).items() if value is not None}
    return values | {"set": {key: v for key, v in TINY.items() if not key.startswith(_idle(values))} | (set or {})}


def _idle(values):
    """The sections of `TINY` that a run would refuse, as having no effect."""
    method = values.get("method", "auto" if "target" in values else "source-only")
    second_stage = values.get("steps") != 0 and ("target" in values or {"steps", "burn_in_steps"} <= values.keys())
    has_no_burn_in = values.get("burn_in_steps") == 0 or (
        "burn_in_steps" not in values and (method in ("sada", "umt", "mic") or os.path.sep in str(values.get("model")))
    )
    has_threshold = second_stage and method not in ("source-only", "oracle", "oracle-pooled", "sada", "pt")
    return ("burn_in.",) * has_no_burn_in + ("adapt.",) * (not second_stage) + ("distill.",) * (not has_threshold)


def skip_the_report(monkeypatch):
    """With the sizes of a student, it takes a quarter of a tiny run."""
    monkeypatch.setattr("acclimate.job.run.write_report", lambda *_: None)
    monkeypatch.setattr("acclimate.job.run.measure_sizes", lambda *_: {})


def arguments(command, values):
    tokens = [command]
    for key, value in values.items():
        flag = "--" + key.replace("_", "-")
        if key == "set":
            tokens += [flag, *(f"{name}={json.dumps(setting)}" for name, setting in value.items())]
        else:
            tokens += [flag] if value is True else [flag, str(value)]
    return tokens


def log_of(out):
    file = out / "log.jsonl"
    return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []


def reached(out, stage, step):
    return lambda: any(entry["stage"] == stage and entry["step"] >= step for entry in log_of(out))


def timeless_log(out):
    return [{key: value for key, value in entry.items() if key not in ("seconds", "waited")} for entry in log_of(out)]


def same_weights(first, second, name="model.safetensors"):
    ours, theirs = load_file(first / name), load_file(second / name)
    return ours.keys() == theirs.keys() and all(torch.equal(ours[key], theirs[key]) for key in ours)


def label_with_own_boxes(run, images, file):
    """Every third box that the model finds. An untrained model scores 0 on real labels, whatever else goes wrong."""
    acclimate.predict(run, images, out=file, threshold=0, device="cpu")
    labels = json.loads(file.read_text())
    file.write_text(json.dumps(labels | {"info": {}, "annotations": labels["annotations"][::3]}))
    return file
