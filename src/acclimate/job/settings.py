"""What the user asked for, kept apart from what presets and rules fill in. Keys are dotted: `augment.flip`."""

import difflib
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import ValidationError

from acclimate.config import STEP_KEYS, Config, Section
from acclimate.data.label_files import read_yaml
from acclimate.errors import InputError

PresetKind = Literal["methods", "models"]

DATA_KEYS = ("source", "source_val", "target", "target_test")
NAMED_WEIGHTS = ("coco", "imagenet", "none")
AUTO_METHOD = "aldi++"
_PRESETS = files("acclimate") / "presets"
_SECTIONS = {name: field.default for name, field in Config.model_fields.items() if isinstance(field.default, Section)}


class _UniqueKeyLoader(yaml.SafeLoader):
    """YAML lets a repeated key replace the first, and a whole section would be lost without a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in keys[:position]:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is there twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def flatten(nested: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        is_section = key in _SECTIONS and isinstance(value, Mapping)
        flat |= {f"{key}.{inner}": v for inner, v in value.items()} if is_section else {str(key): value}
    return flat


KEYS = tuple(flatten(Config(source=Path()).model_dump()))


def to_config(flat: Mapping[str, Any]) -> Config:
    nested: dict[str, Any] = {}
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
        except yaml.YAMLError:
            raise mistake from None
    return flatten(values)


def merge_request(options: Mapping[str, Any], config_file: Path | None) -> dict[str, Any]:
    """Options over a config file, with absolute paths."""
    options = _with_absolute_paths(options, Path.cwd())
    if config_file is None:
        return options
    content = read_yaml(config_file, _UniqueKeyLoader)
    if not isinstance(content, dict):
        raise InputError(f"{config_file}: a config file holds lines of `key: value`, like a run's config.yaml.")
    stored = _with_absolute_paths(flatten(content), config_file.parent)
    try:
        to_config({"source": Path()} | stored)
    except InputError as error:
        raise InputError(f"{config_file}: {error}") from None
    superseded = _superseded(stored, options)
    return {key: value for key, value in stored.items() if not key.startswith(superseded)} | options


def _superseded(stored: Mapping[str, Any], options: Mapping[str, Any]) -> tuple[str, ...]:
    """A resolved file spells out its method, model and schedule. That must not undo an option that changes one."""

    def changes(key: str) -> bool:
        return key in stored and key in options and stored[key] != options[key]

    prefixes = []
    if "method" in stored and "method" in options:
        methods = {AUTO_METHOD if name == "auto" else name for name in (stored["method"], options["method"])}
        if len(methods) > 1:
            prefixes += [key for name in methods & set(preset_names("methods")) for key in preset("methods", name)]
    if changes("model"):
        is_named = options["model"] in preset_names("models")
        prefixes += ["detector.", "weights", "optimizer." if is_named else "burn_in_steps"]
    if changes("image_size"):
        prefixes += ["max_side"]
    if changes("steps") and stored["steps"] == 0:
        prefixes += ["burn_in_steps"]
    if options.get("minutes") is not None:
        prefixes += STEP_KEYS.values()
    return tuple(prefixes)


def _with_absolute_paths(values: Mapping[str, Any], base: Path) -> dict[str, Any]:
    names = {"model": preset_names("models"), "weights": NAMED_WEIGHTS} | dict.fromkeys(DATA_KEYS, ())
    return {
        key: str((base / Path(value).expanduser()).resolve())
        if key in names and isinstance(value, str | Path) and value not in names[key]
        else value
        for key, value in values.items()
    }


class Settings:
    """A config under construction. What the user gave beats presets, and presets beat rules."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        if "source" not in given:
            raise InputError("--source is missing. Pass the labelled images: a label file or a data set's folder.")
        self.given = dict(given)
        self.reasons: dict[str, str] = {}
        self._fixed = {key: value for key, value in given.items() if (key, value) != ("precision", "auto")}
        self._derived: dict[str, Any] = {}

        method = self.config.method
        if method != "auto" and method not in preset_names("methods"):
            raise InputError(f"--method '{method}': choose one of auto, {', '.join(preset_names('methods'))}.")
        self._fixed["method"] = AUTO_METHOD if method == "auto" else method
        self.add_preset(preset("methods", self._fixed["method"]))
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
        return "\n".join(["Derived settings (change any with --set key=value):", *lines])
