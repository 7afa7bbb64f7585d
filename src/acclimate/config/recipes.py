"""The two papers' benchmarks: where their data lies, and the settings of each published run."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from itertools import permutations
from pathlib import Path
from typing import Any

import yaml

from acclimate.config import Config
from acclimate.config.presets import flatten, is_named_model, model_preset, preset, preset_names
from acclimate.errors import InputError, did_you_mean

_FOLDER = files("acclimate") / "presets" / "recipes"
_SHARED, _SHARED_BY_CLASSIFIERS = "_shared", "_kd-uda"
_ONLY_FOR_ORACLES = "target_labels"


def recipe_names() -> list[str]:
    """A file with `domains` has a task for each two of them."""
    names = []
    for stem in sorted(file.name.removesuffix(".yaml") for file in _FOLDER.iterdir() if not file.name.startswith("_")):
        tasks = [f"{stem}:{source}-{target}" for source, target in permutations(_load(stem).get("domains", ()), 2)]
        names += tasks or [stem]
    return names


def recipe_settings(
    name: str, model: str, method: str, weights: str, of_method: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """By dotted key. `of_method` holds the method's settings, where they are not those of its preset."""
    own, shared = _recipe(name), _load(_SHARED)
    if of_method is None:
        of_method = preset("methods", method) if method in preset_names("methods") else {}
    run = {
        "model": model,
        "method": "aldi++" if method == "auto" else method,  # It has no published run, and that is the nearest.
        "weights": _kind_of_weights(model, weights),
        "burn_in_kind": of_method.get("burn_in_kind", Config.model_fields["burn_in_kind"].default),
    }
    if "steps" in own:
        has_one_stage = method in ("source-only", "oracle", "oracle-pooled")
        lengths = {"burn_in_steps": own["steps"], "steps": 0} if has_one_stage else {"steps": own["steps"]}
        return _matching(_load(_SHARED_BY_CLASSIFIERS)["settings"], run) | lengths
    general = {key: value for key, value in _matching(shared["before"], run).items() if key not in of_method}
    return general | _matching([*own["settings"], *shared["after"]], run)


def recipe_data(name: str, root: Path) -> dict[str, Path]:
    """The recipe's sets under a data folder, by their keys in a config. Only `target_labels` may be missing."""
    sets = _recipe(name)["data"]
    if not root.is_dir():
        raise InputError(f"--data-root {root}: there is no such folder. Pass the one that holds the data sets.")
    found, problems = {}, []
    for key, layouts in sets.items():
        if complete := [paths for paths in layouts if all((root / path).exists() for path in paths)]:
            found[key] = root / complete[0][0]
        elif key != _ONLY_FOR_ORACLES:
            lacking = (" and ".join(path for path in paths if not (root / path).exists()) for paths in layouts)
            problems.append(f"for {key}: {'; or '.join(lacking)}")
    if problems:
        raise InputError("\n  ".join([f"--data-root {root} lacks data of {name}. Unpack or link it there:", *problems]))
    return found


def _recipe(name: str) -> dict[str, Any]:
    if name not in (names := recipe_names()):
        raise InputError(f"There is no --recipe '{name}'.{did_you_mean(name, names)} Choose one of {', '.join(names)}.")
    stem, colon, task = name.partition(":")
    if not colon:
        return _load(name)
    source, target = (_load(stem)["domains"][domain] for domain in task.split("-"))
    of_target = dict.fromkeys(("target", "target_test", "target_labels"), target["layouts"])
    return {"steps": source["steps"], "data": {"source": source["layouts"], **of_target}}


@cache
def _load(name: str) -> dict[str, Any]:
    return yaml.safe_load((_FOLDER / f"{name}.yaml").read_bytes())


def _kind_of_weights(model: str, weights: str) -> str:
    """No weights are nearest to ImageNet's, and a file is taken for a copy of the model's usual ones."""
    if weights in ("imagenet", "none"):
        return "imagenet"
    return model_preset(model).weights if is_named_model(model) else weights


def _matching(entries: list[dict[str, Any]], run: Mapping[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for entry in entries:
        conditions = entry.get("when", {}).items()
        if all(run[fact] in ([wanted] if isinstance(wanted, str) else wanted) for fact, wanted in conditions):
            values |= flatten(entry["set"])
    return values
