"""The data files that stand behind the names of methods and models."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import yaml

from acclimate.config import Config, Section

PresetKind = Literal["auto", "methods", "models", "prefixes"]

# These bring a whole trained detector, and not only a backbone.
PUBLISHED_WEIGHTS = ("coco", "repository")
NAMED_WEIGHTS = ("auto", *PUBLISHED_WEIGHTS, "imagenet", "none")
SECTIONS = frozenset(name for name, field in Config.model_fields.items() if isinstance(field.default, Section)) | {
    "student"
}
_PRESETS = files("acclimate") / "presets"


def flatten(nested: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        is_section = key in SECTIONS and isinstance(value, Mapping)
        if key == "student" and value is not None:  # Its name alone, or settings with sections of their own.
            value, is_section = flatten(value if is_section else {"model": value}), True
        flat |= {f"{key}.{inner}": v for inner, v in value.items()} if is_section else {str(key): value}
    return flat


@cache
def _read(kind: PresetKind, name: str) -> dict[str, Any]:
    return yaml.safe_load((_PRESETS / kind / f"{name}.yaml").read_bytes())


def preset_names(kind: PresetKind) -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in (_PRESETS / kind).iterdir())


def preset(kind: PresetKind, name: str) -> dict[str, Any]:
    return flatten(deepcopy(_read(kind, name)))


def method_of(run: Mapping[str, Any]) -> str:
    """Unless it names one, a run has `auto`, or with a recipe the method of that recipe's paper."""
    if run.get("method") or not run.get("recipe"):
        return run.get("method") or "auto"
    if run.get("task") != "classification":
        return "aldi++"
    return "kd-uda" if run.get("student.model") else "mmd"


def method_preset(name: str, run: Mapping[str, Any]) -> dict[str, Any]:
    """What `auto` is made of depends on the `run`'s settings."""
    if name != "auto":
        return preset("methods", name)
    if run.get("task") != "classification":
        return preset("auto", "detector")
    return preset("auto", "classifier-with-student" if run.get("student.model") else "classifier")


def is_named_model(model: str) -> bool:
    """Any other model is the path of a trained one."""
    prefix, colon, _ = model.partition(":")
    return prefix in preset_names("prefixes") if colon else model in preset_names("models")


@dataclass(frozen=True)
class BaseRate:
    """The learning rate that suits an optimiser at one batch size."""

    optimizer: str
    rate: float
    batch_size: int


@dataclass(frozen=True)
class ModelPreset:
    """`weights` is where the model starts by default."""

    weights: str
    settings: dict[str, Any]
    base_rate: BaseRate


def model_preset(name: str, weights: str = "auto") -> ModelPreset:
    """A file holds settings, `weights`, `base_rate` and, under `with_weights`, what differs for another start.

    The file of a prefix, as in `rcnn:NAME`, also says under `name_sets` which setting NAME is.
    """
    prefix, colon, argument = name.partition(":")
    values = preset("prefixes", prefix) if colon else preset("models", name)
    if colon:
        values[values.pop("name_sets")] = argument
    default, variants = values.pop("weights"), values.pop("with_weights", {})
    values |= flatten(variants.get(default if weights == "auto" else weights, {}))
    return ModelPreset(default, values, BaseRate(values["optimizer.name"], **values.pop("base_rate")))
