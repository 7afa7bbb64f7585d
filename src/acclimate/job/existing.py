"""Paths that lead nowhere are refused by the name of their option. Nothing here imports PyTorch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acclimate.config import Config, Task
from acclimate.config.flat import DATA_KEYS, option_of
from acclimate.config.presets import NAMED_WEIGHTS, is_named_model, preset_names
from acclimate.data.folders import similar_path
from acclimate.errors import InputError, did_you_mean


def require_data(given: Mapping[str, Any]) -> None:
    for role in DATA_KEYS:
        if given.get(role) is not None and not (path := Path(given[role])).exists():
            hint = similar_path(path) or " Check the path."
            raise InputError(f"{option_of(role)} {path}: there is no such file or folder.{hint}")


def require_start(config: Config) -> None:
    """What is not a name has been made an absolute path, but may have been meant as a name."""
    weights, model = Path(config.weights), Path(config.model)
    if config.weights not in NAMED_WEIGHTS and not weights.exists():
        hint = did_you_mean(weights.name, NAMED_WEIGHTS) or similar_path(weights)
        raise InputError(f"--weights: there is no {weights}.{hint} Use coco, imagenet, none or a file.")
    if not is_named_model(config.model) and not model.exists():
        hint = did_you_mean(model.name, preset_names("models")) or similar_path(model)
        raise InputError(
            f"--model: '{model.name}' is neither a model's name nor in {model.parent}.{hint} "
            f"Use {kinds_of_model(config.task)}."
        )


def kinds_of_model(task: Task) -> str:
    names = [*preset_names("models"), "rcnn:TIMM_NAME", "hf:REPOSITORY"] if task == "detection" else ["a timm name"]
    return ", ".join([*names, "a model file or a run folder"])
