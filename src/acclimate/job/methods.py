"""What stands behind the name of a method: a preset of ours, or a user's own file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acclimate.config.presets import flatten, method_preset, preset_names
from acclimate.data.folders import similar_path
from acclimate.errors import InputError, did_you_mean
from acclimate.job.settings_file import read_settings


def is_own_method(method: str) -> bool:
    return method.endswith((".py", ".yaml", ".yml"))


def method_settings(method: str, run: Mapping[str, Any]) -> dict[str, Any]:
    if not is_own_method(method):
        if method not in (names := ("auto", *preset_names("methods"))):
            raise InputError(
                f"There is no method '{method}'.{did_you_mean(method, names)} Choose one of {', '.join(names)}, or a "
                ".yaml or .py file of your own."
            )
        return method_preset(method, run)
    if not Path(method).is_file():
        raise InputError(f"There is no method file {method}.{similar_path(Path(method)) or ' Check the path.'}")
    if method.endswith(".py"):
        from acclimate.objectives.own import names_in  # It imports PyTorch, which a mistake should not wait for.

        settings = names_in(method).get("SETTINGS", {})
    else:
        settings = read_settings(Path(method))
    if not isinstance(settings, Mapping):
        raise InputError(f"{method}: a method's settings are pairs of a key and a value, as in a run's config.yaml.")
    return flatten(settings)
