"""Config files: writing a run's, and reading one beneath the options of a command."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from acclimate.config import MEASURED_KEYS, Config
from acclimate.config.flat import PATH_KEYS, as_json, to_config
from acclimate.config.presets import NAMED_WEIGHTS, flatten, is_named_model
from acclimate.data.folders import absolute
from acclimate.errors import InputError
from acclimate.job.methods import is_own_method
from acclimate.job.outdated import keys_of_the_method, outdated_keys
from acclimate.job.settings_file import read_settings
from acclimate.terminal import notify

_MODEL_SUFFIXES = (".safetensors", ".pt", ".pth", ".pkl", ".onnx")
HEADER = "# Every setting of an Acclimate run. Pass this file as --config to repeat the run.\n"
_CHOSEN_COMMENT = (
    "# The user chose these. An option that changes the run has the others that depend on it derived again.\n"
)


class Merged(NamedTuple):
    """`typed` has the keys that no run wrote, and `inherited` those that an earlier run derived."""

    given: dict[str, Any]
    typed: frozenset[str]
    inherited: frozenset[str] = frozenset()


def config_text(config: Config, given: Mapping[str, Any]) -> str:
    # With the step counts in the file, a time limit could only make a repeat differ.
    config = config.model_copy(update={"minutes": None})
    chosen = [key for key, value in as_json(config).items() if key in given and given[key] == value]
    settings = yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
    return HEADER + settings + _CHOSEN_COMMENT + yaml.safe_dump({"chosen": chosen}, default_flow_style=None)


def merge_request(options: Mapping[str, Any], file: Path | None, any_method: bool = False) -> Merged:
    """Options over a config file. Paths in the file start from its folder.

    With `any_method`, the result is to be shared by several methods, and so holds nothing of the run's own.
    """
    options = with_absolute_paths(options, Path.cwd())
    if file is None:
        return Merged(options, frozenset(options))
    stored, chosen = _read(file)
    if not chosen:  # A run lists at least its source, so this file is the user's own.
        return Merged(stored | options, frozenset(stored | options))

    for switch, key in MEASURED_KEYS.items():
        if stored.get(switch):  # They belong to that run's model and target.
            stored.pop(key, None)
    outdated = outdated_keys(stored, options, chosen) | (keys_of_the_method(stored, chosen) if any_method else set())
    if outdated:
        sections = dict.fromkeys(key.partition(".")[0] for key in stored if key in outdated)
        notify(f"The options change the run of {file}, so settings are derived again for: {', '.join(sections)}.")
        stored = {key: value for key, value in stored.items() if key not in outdated}
    return Merged(stored | options, frozenset(options), frozenset(stored.keys() - {*chosen, *options}))


def _read(file: Path) -> tuple[dict[str, Any], list[str]]:
    """The settings by dotted key, and the keys that the file lists as chosen."""
    content = read_settings(file)
    if not isinstance(content, dict) or not isinstance(chosen := content.pop("chosen", []), list):
        raise InputError(f"{file}: a config file holds lines of `key: value`, like a run's config.yaml.")
    stored = with_absolute_paths(flatten(content), file.parent)
    try:
        to_config(stored)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    return stored, [str(key) for key in chosen]


def with_absolute_paths(values: Mapping[str, Any], base: Path) -> dict[str, Any]:
    def resolved(key: str, value: Any) -> Any:
        key = key.removeprefix("student.")
        if not isinstance(value, str | Path) or key not in ("method", "model", "weights", *PATH_KEYS):
            return value
        if key == "method" and not is_own_method(str(value)):
            return value
        if key == "model" and isinstance(value, str) and _is_timm_name(value, base):
            return f"timm:{value}"
        if key == "model" and isinstance(value, str) and is_named_model(value):
            folder = absolute(base / Path(value.removeprefix("hf:")).expanduser())
            return f"hf:{folder}" if value.startswith("hf:") and value != "hf:" and folder.is_dir() else value
        return value if key == "weights" and value in NAMED_WEIGHTS else str(absolute(base / Path(value).expanduser()))

    return {key: resolved(key, value) for key, value in values.items()}


def _is_timm_name(model: str, base: Path) -> bool:
    """By its look, since timm is slow to import. A model that lies under that name comes first."""
    path = base / model
    looks_like_one = re.fullmatch(r"\w+(\.[\w-]+)?", model) and path.suffix not in _MODEL_SUFFIXES
    holds_a_model = path.is_file() or any((path / name).exists() for name in ("model.safetensors", "config.json"))
    return bool(looks_like_one) and not is_named_model(model) and not holds_a_model
