"""What a call of `train` or `adapt` asks for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acclimate.config.flat import parse_assignments, to_config
from acclimate.config.recipes import recipe_data
from acclimate.data.classes import parse_class_map
from acclimate.data.reading import task_of
from acclimate.errors import InputError
from acclimate.job.config_file import merge_request
from acclimate.job.existing import require_data, require_start
from acclimate.job.settings import Settings


@dataclass(frozen=True)
class Request:
    """`given` holds the user's settings by dotted key. `started` is when the command began, on the monotonic clock.

    With `single_stage`, as in `train`, all steps go to the burn-in unless that has a length of its own.
    `typed` has the keys that the user wrote for this run, and `inherited` those that an earlier run derived.
    A comparison scores a shared start once, has reports without pictures, and at `stop_at` has a run save and stop.
    """

    given: dict[str, Any]
    out: Path
    started: float
    resume: bool = False
    overwrite: bool = False
    single_stage: bool = False
    typed: frozenset[str] = frozenset()
    inherited: frozenset[str] = frozenset()
    scores_start: bool = True
    stop_at: float = math.inf
    illustrated: bool = True


def make_request(
    out: Path | str, options: Mapping[str, Any], started: float, train_only: bool = False, any_method: bool = False
) -> Request:
    """Check all that can be checked without PyTorch or the data, so that a typing mistake is answered at once."""
    options = {key: value for key, value in options.items() if value is not None}
    resume, overwrite, file = options.pop("resume", False), options.pop("overwrite", False), options.pop("config", None)
    if resume and overwrite:
        raise InputError("--resume keeps the run in --out and --overwrite replaces it. Pass only one.")
    if "class_map" in options:
        options["class_map"] = parse_class_map(options["class_map"])
    if "student" in options:
        options["student.model"] = options.pop("student")
    options |= parse_assignments(options.pop("set", ()))
    if train_only:
        if (
            options.get("target")
            or options.get("student.model")
            or options.get("method", "source-only") != "source-only"
        ):
            raise InputError("train takes no target, no method and no student. Use adapt.")
        options |= {"method": "source-only", "target": None}

    root = options.pop("data_root", None)
    given, typed, inherited = merge_request(options, None if file is None else Path(file), any_method)
    if root is not None:
        given = _recipe_data(given, Path(root).expanduser().absolute()) | given
    if isinstance(source := given.get("source"), str) and (task := task_of(Path(source))):
        given["task"] = task
    if resume:  # The run itself can supply what is missing.
        to_config(given)
    else:
        Settings(given)
    return Request(given, Path(out).expanduser().absolute(), started, resume, overwrite, train_only, typed, inherited)


def require_inputs(request: Request) -> None:
    """The files that the user has named must be there. A resumed run may no longer need those that it started from."""
    typed = {key: value for key, value in request.given.items() if key in request.typed}
    require_data(typed)
    if not request.resume:
        require_start(to_config(request.given))


def _recipe_data(given: Mapping[str, Any], root: Path) -> dict[str, str]:
    if given.get("recipe") is None:
        raise InputError("--data-root says where the data of a --recipe is. Name the recipe, or pass --source.")
    return {key: str(path) for key, path in recipe_data(given["recipe"], root).items()}
