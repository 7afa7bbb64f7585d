"""What the user asked for, kept apart from what presets and rules fill in. Keys are dotted: `augment.flip`."""

import difflib
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import ValidationError

from acclimate.config import Config, Section
from acclimate.errors import InputError

PresetKind = Literal["methods", "models"]

DATA_KEYS = ("source", "source_val", "target", "target_test")
NAMED_WEIGHTS = ("coco", "imagenet", "none")
_PRESETS = files("acclimate") / "presets"
_SECTIONS = {name: field.default for name, field in Config.model_fields.items() if isinstance(field.default, Section)}


def flatten(nested: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        is_section = key in _SECTIONS and isinstance(value, Mapping)
        flat |= {f"{key}.{inner}": v for inner, v in value.items()} if is_section else {str(key): value}
    return flat


KEYS = tuple(flatten(Config(source=Path()).model_dump()))


def to_config(flat: Mapping[str, Any]) -> Config:
    """The source may be missing, as in a config file or a request to resume. `Settings` is what insists on it."""
    nested: dict[str, Any] = {"source": Path()}
    for key, value in flat.items():
        if key not in KEYS:
            close = difflib.get_close_matches(key, KEYS, n=1) or [known for known in KEYS if key in known]
            hint = f"Did you mean {close[0]}?" if close else "A run's config.yaml lists them all."
            raise InputError(f"There is no setting '{key}'. {hint}")
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    try:
        return Config.model_validate(nested)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))} is {e['input']!r}. {e['msg']}." for e in error.errors())
        raise InputError("The setting " + " The setting ".join(problems)) from None


def as_json(config: Config) -> dict[str, Any]:
    return flatten(config.model_dump(mode="json"))


def method_named(name: str) -> str:
    return "aldi++" if name == "auto" else name


def preset_names(kind: PresetKind) -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in (_PRESETS / kind).iterdir())


def preset(kind: PresetKind, name: str) -> dict[str, Any]:
    return flatten(yaml.safe_load((_PRESETS / kind / f"{name}.yaml").read_bytes()))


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
        except (yaml.YAMLError, ValueError):
            raise mistake from None
    return flatten(values)


class Settings:
    """A config under construction. What the user gave beats presets, and presets beat rules."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        if "source" not in given:
            raise InputError("--source is missing. Pass the labelled images: a label file or a data set's folder.")
        self.given = dict(given)
        self.reasons: dict[str, str] = {}
        self.warnings: list[str] = []
        self._fixed = {key: value for key, value in given.items() if (key, value) != ("precision", "auto")}
        self._derived: dict[str, Any] = {}

        method = self.config.method
        if method != "auto" and method not in preset_names("methods"):
            raise InputError(f"--method '{method}': choose one of auto, {', '.join(preset_names('methods'))}.")
        self._fixed["method"] = method_named(method)
        self.add_preset(preset("methods", self._fixed["method"]))
        if self.config.distill.enabled == (method == "source-only"):
            raise InputError(
                f"The method {method} contradicts distill.hard and distill.soft: source-only has no such terms, and "
                "the others need some. Choose the method with --method, or mend those settings."
            )
        if self.config.distill.enabled and self.config.target is None:
            raise InputError("--target is missing. Pass the folder of unlabelled images to adapt to.")

    @property
    def config(self) -> Config:
        return to_config(self._derived | self._fixed)

    def add_preset(self, values: Mapping[str, Any]) -> None:
        self._fixed = {**values, **self._fixed}

    def is_open(self, key: str) -> bool:
        return key not in self._fixed

    def derive(self, key: str, value: Any, reason: str) -> None:
        if self.is_open(key):
            self._derived[key], self.reasons[key] = value, reason

    def settle(self, key: str, value: Any, reason: str) -> None:
        """Like `derive`, but over a preset, and safe from later rules."""
        if key not in self.given:
            self.overrule(key, value, reason)

    def overrule(self, key: str, value: Any, reason: str) -> None:
        self._fixed[key], self.reasons[key] = value, reason

    def as_single_stage(self) -> None:
        """Give all steps to one stage, unless both have a length."""
        if self.is_open("burn_in_steps") and not self.is_open("steps"):
            self._fixed["burn_in_steps"] = self._fixed.pop("steps")
        if self.config.burn_in_steps:
            self.add_preset({"steps": 0})

    def explanation(self) -> str:
        values = as_json(self.config)
        lines = (f"  {f'{key} = {values[key]}':<42} {reason}" for key, reason in self.reasons.items())
        warnings = (f"Warning: {warning}" for warning in self.warnings)
        return "\n".join(["Derived settings (change any with --set key=value):", *lines, *warnings])
