"""A named model as a run would start it."""

import time
from pathlib import Path
from typing import Any

from acclimate.job.networks import starting_model
from acclimate.job.request import make_request
from acclimate.job.resolve import Resolved, resolve
from acclimate.models.store import StoredModel
from acclimate.training.world import World


def as_started(model: str, world: World, **options: Any) -> tuple[StoredModel, Resolved]:
    """`model` is `NAME` or `NAME@WEIGHTS`. Also gives the run's settings and data."""
    name, _, weights = model.partition("@")
    request = make_request(Path(), options | {"model": name, "weights": weights or None}, time.monotonic())
    resolved = resolve(request, world)
    return starting_model(resolved.settings.config, resolved.data.source, resolved.start.stored), resolved
