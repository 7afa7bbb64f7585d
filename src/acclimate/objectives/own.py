"""Objectives from a user's own Python file, which `--method` names."""

import runpy
from functools import lru_cache
from pathlib import Path
from typing import Any

from acclimate.config import Config
from acclimate.errors import InputError
from acclimate.models.protocol import Detector
from acclimate.objectives.base import Objective


def own_objectives(config: Config, student: Detector) -> list[Objective]:
    """What the `objectives` function of a user's Python file adds to the adaptation stage."""
    return list(names_in(config.method)["objectives"](config, student)) if config.has_own_objectives else []


def names_in(file: str) -> dict[str, Any]:
    names = _run(file, Path(file).read_bytes())
    if not callable(names.get("objectives")):
        raise InputError(f"{file}: a method's Python file defines objectives(config, student), which returns a list.")
    return names


@lru_cache
def _run(file: str, content: bytes) -> dict[str, Any]:
    """Once for each content, so that an edit between two calls in one process counts."""
    return runpy.run_path(file)
