"""The table of training steps, from the logs of short runs."""

import shutil
from collections.abc import Callable, Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path
from statistics import mean
from typing import Any

import yaml

from common.measuring import logged_steps
from common.printing import print_header, print_row, with_ratio
from common.workbench import SMALL, Call, Workbench

DEFAULT = "default"
_OTHER_DETECTORS = ("rcnn-dinov2-s", "yolov5n", "deformable-detr")
_CLASSIFIER, _TEACHER = "resnet18", "resnet50"
_FAMILY_METHOD = "aldi++"

Case = Callable[[Workbench], Call]


def _method_presets() -> dict[str, dict[str, Any]]:
    """Without the oracles, whose step is that of source-only."""
    found = sorted(files("acclimate").joinpath("presets", "methods").iterdir(), key=lambda file: file.name)
    presets = {file.name.removesuffix(".yaml"): yaml.safe_load(file.read_text()) for file in found}
    return {name: preset for name, preset in presets.items() if "labels" not in preset}


def _method(method: str, is_translated: bool, bench: Workbench) -> Call:
    """Where a method needs translations, each domain's images stand in for those of the other."""
    shape = bench.shape(SMALL)
    copies = {"translation.source": str(bench.pictures(shape, 1)), "translation.target": str(bench.pictures(shape, 0))}
    return bench.adapting_detector(shape, bench.folder / "step", copies if is_translated else {}, method=method)


def _family(model: str, bench: Workbench) -> Call:
    """An untrained teacher gives pseudo-boxes only without a threshold."""
    shape, out = bench.shape(SMALL), bench.folder / "step"
    return bench.adapting_detector(shape, out, {"distill.threshold": 0}, model=model, method=_FAMILY_METHOD)


def _classifier(method: str, has_student: bool, bench: Workbench) -> Call:
    models = {"model": _TEACHER, "student": _CLASSIFIER} if has_student else {"model": _CLASSIFIER}
    source, target = bench.classified(0), bench.classified(1)
    return bench.adapting(source, target, bench.folder / "step", {}, method=method, image_size=64, **models)


def step_cases() -> dict[tuple[str, str], Case]:
    """By model and method. The default detector's `auto` is not among them: it is measured on every input."""
    presets, cases = _method_presets(), dict[tuple[str, str], Case]()
    for method, preset in presets.items():
        if "uda" not in preset:
            is_translated = preset.get("distill", {}).get("teacher_view") == "translated"
            cases[DEFAULT, method] = partial(_method, method, is_translated)
    for model in _OTHER_DETECTORS:
        cases[model, _FAMILY_METHOD] = partial(_family, model)
    for method in ("source-only", "auto", *(name for name, preset in presets.items() if "uda" in preset)):
        has_student = "kd" in presets.get(method, {})
        model = f"{_TEACHER} to {_CLASSIFIER}" if has_student else _CLASSIFIER
        cases[model, method] = partial(_classifier, method, has_student)
    return cases


def print_steps(bench: Workbench, inputs: Sequence[str], cases: dict[tuple[str, str], Case]) -> None:
    """`inputs` are those of the default run."""
    print_header("Model", "Method", "Input", "Step, s", "Waiting for data", "Pseudo-boxes an image", labels=3)
    small = None
    for name in inputs:
        seconds = _print_step(bench.finished_run(bench.shape(name)), (DEFAULT, "auto", name), small)
        small = small or seconds
    for (model, method), case in cases.items():
        call = case(bench)
        call.in_python()
        _print_step(call.options["out"], (model, method, SMALL), None)
        shutil.rmtree(call.options["out"])


def _print_step(run: Path, labels: Sequence[str], small: float | None) -> float:
    """The mean of the second stage's steps after the first, since some methods have phases."""
    steps = [entry for entry in logged_steps(run) if entry["stage"] == "adapt"][1:]
    means = {key: mean(step[key] for step in steps) for key in ("seconds", "waited", "pseudo_boxes") if key in steps[0]}
    waiting = f"{means['waited'] / means['seconds']:.1%}" if "waited" in means else ""
    pseudo_boxes = f"{means['pseudo_boxes']:,.0f}" if "pseudo_boxes" in means else ""
    print_row(*labels, with_ratio(means["seconds"], small, 3), waiting, pseudo_boxes)
    return means["seconds"]
