"""Settings by dotted key, such as `augment.flip`: their way to a config and back."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from acclimate.config import SPECS, Config
from acclimate.config.presets import flatten, is_named_model, model_preset
from acclimate.errors import InputError, did_you_mean
from acclimate.options import RunOptions

DATA_KEYS = (
    *("source", "source_val", "target", "target_test", "target_labels"),
    *("target_val", "target_train", "pseudo_labels"),
)
PATH_KEYS = (*DATA_KEYS, "translation.source", "translation.target")
_TARGET_KEYS = ("target", "target_share", "teacher", "target_val", "pseudo_labels")
_TARGET_SECTIONS = ("distill.", "align.", "uda.", "kd.", "student.", "translation.", "scale.", "selection.")
_KNOWN_ELSEWHERE_AS = {"lr": "optimizer.learning_rate", "epochs": "steps", "iterations": "steps", "imgsz": "image_size"}
_SPEC_KEYS = {family: [f"detector.{name}" for name in spec.model_fields] for family, spec in SPECS.items()}
KEYS = tuple(
    dict.fromkeys([*flatten(Config(source=Path()).model_dump()), *(k for keys in _SPEC_KEYS.values() for k in keys)])
)

# The settings that a student has of its own, after `student.`.
STUDENT_PREFIXES = (
    *("model", "weights", "detector.", "optimizer.", "norm_statistics", "adapt.rate_factor"),
    *("distill.hard", "distill.soft", "distill.threshold"),
)
_STUDENT_KEYS = tuple(f"student.{key}" for key in KEYS if key.startswith(STUDENT_PREFIXES))


def option_of(key: str) -> str:
    return f"--{key.replace('_', '-')}"


def label_of(key: str) -> str:
    """What a message calls a setting at the start of a sentence: by its option, if it has one."""
    has_option = key in (*RunOptions.__annotations__, *DATA_KEYS) and not key.startswith(STUDENT_PREFIXES)
    return option_of(key) if has_option else f"The setting {key}"


def _family_of(flat: Mapping[str, Any]) -> str:
    """Until a model's preset names it, the likeliest family that has all the detector's settings."""
    asked = {key for key in flat if key.startswith("detector.")}
    named = (
        model_preset(model).settings if isinstance(model := flat.get("model"), str) and is_named_model(model) else {}
    )
    likely = sorted(SPECS, key=lambda name: name != named.get("detector.family"))
    family = flat.get("detector.family", max(likely, key=lambda name: len(asked.intersection(_SPEC_KEYS[name]))))
    if family not in list(SPECS):
        raise InputError(f"The setting detector.family is {family!r}. It follows from --model: leave it out.")
    if foreign := sorted(asked.difference(_SPEC_KEYS[family])):
        raise InputError(f"The setting {foreign[0]} has no effect on a detector of the {family} family. Leave it out.")
    return family


def to_config(flat: Mapping[str, Any]) -> Config:
    """The source may be missing, as in a config file or a request to resume. `Settings` is what insists on it."""
    nested: dict[str, Any] = {"source": Path()}
    for key, value in flat.items():
        if key not in KEYS and key not in _STUDENT_KEYS:
            raise InputError(f"There is no setting '{key}'.{_hint(key)}")
        section, dot, name = key.partition(".")
        (nested.setdefault(section, {}) if dot else nested)[name or section] = value
    if student := {key: value for key, value in nested.pop("student", {}).items() if (key, value) != ("model", None)}:
        try:
            nested["student"] = checked(student)
        except InputError as error:
            raise InputError(str(error).replace("The setting ", "The setting student.")) from None
    family = nested.setdefault("detector", {})["family"] = _family_of(flat)
    try:
        return Config.model_validate(nested)
    except ValidationError as error:
        places = [(".".join(str(part) for part in e["loc"] if part != family), e) for e in error.errors()]
        raise InputError(" ".join(worded(label_of(place), problem) for place, problem in places)) from None


def _hint(unknown: str) -> str:
    keys = KEYS + _STUDENT_KEYS
    ending_so = [key for key in keys if key.endswith(f".{unknown}")]
    if meant := _KNOWN_ELSEWHERE_AS.get(unknown.rpartition(".")[2]) or next(iter(ending_so), None):
        return f" Did you mean {meant}?"
    containing = (f" Did you mean {key}?" for key in keys if unknown in key)
    return did_you_mean(unknown, keys) or next(containing, " A run's config.yaml lists them all.")


def worded(label: str, problem: ErrorDetails) -> str:
    """One of pydantic's objections to a value."""
    objection = problem["msg"].replace("Input should", "It should").removeprefix("Value error, ")
    return f"{label} is {problem['input']!r}. {objection[0].upper()}{objection[1:]}."


def as_json(config: Config) -> dict[str, Any]:
    return flatten(config.model_dump(mode="json"))


def checked(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The same settings, with their values as `as_json` gives them."""
    values = as_json(to_config(flat))
    return {key: values[key] for key in flat if key in values}


def without_target(values: Mapping[str, Any]) -> dict[str, Any]:
    """Without the target, and without all that says how it is learned from."""
    return {key: v for key, v in values.items() if key not in _TARGET_KEYS and not key.startswith(_TARGET_SECTIONS)}


def parse_assignments(items: Iterable[str] | Mapping[str, Any]) -> dict[str, Any]:
    """`--set key=value`, whose values are YAML. Python callers may pass a mapping."""
    if isinstance(items, Mapping):
        return flatten(items)
    values = {}
    for item in [items] if isinstance(items, str) else items:
        key, equals, text = item.partition("=")
        mistake = InputError(f"--set '{item}': write key=value, such as augment.multi_scale=false.")
        if not equals:
            raise mistake
        try:
            values[key.strip()] = yaml.safe_load(text)
        except yaml.YAMLError, ValueError:
            raise mistake from None
    return flatten(values)
