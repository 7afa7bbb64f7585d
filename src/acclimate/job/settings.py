"""What the user asked for, kept apart from what presets and rules fill in. Keys are dotted: `augment.flip`."""

from collections.abc import Mapping
from typing import Any

from acclimate.config import SPECS, Config, Spec
from acclimate.config.flat import as_json, to_config
from acclimate.config.presets import method_named, preset, preset_names
from acclimate.errors import InputError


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

    def replace_preset(self, key: str, value: Any) -> None:
        self._fixed[key] = value
        self.reasons.pop(key, None)

    def spec_of(self, preset: Mapping[str, Any]) -> type[Spec]:
        """The kind of detector that a model's preset brings."""
        family = preset["detector.family"]
        if self.given.get("detector.family", family) != family:
            raise InputError(f"detector.family follows from --model, for which it is {family}. Leave it out.")
        return SPECS[family]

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
