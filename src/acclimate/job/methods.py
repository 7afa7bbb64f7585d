"""What stands behind the name of a method: a preset of ours, or a user's own file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acclimate.config.presets import flatten, method_preset, preset_names
from acclimate.errors import InputError
from acclimate.job.settings_file import read_settings
from acclimate.objectives.own import names_in


def is_own_method(method: str) -> bool:
    return method.endswith((".py", ".yaml", ".yml"))


def method_settings(method: str, run: Mapping[str, Any]) -> dict[str, Any]:
    if not is_own_method(method):
        if method not in ("auto", *preset_names("methods")):
            names = ", ".join(preset_names("methods"))
            raise InputError(f"--method '{method}': choose one of auto, {names}, or a .yaml or .py file of your own.")
        return method_preset(method, run)
    if not Path(method).is_file():
        raise InputError(f"--method {method}: no such file.")
    settings = names_in(method).get("SETTINGS", {}) if method.endswith(".py") else read_settings(Path(method))
    if not isinstance(settings, Mapping):
        raise InputError(f"{method}: a method's settings are pairs of a key and a value, as in a run's config.yaml.")
    return flatten(settings)
