"""Each row with each seed, resolved as `adapt` would resolve it, but for the lengths of its stages."""

import copy
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from acclimate.comparison.folder import Lengths
from acclimate.comparison.request import Request
from acclimate.comparison.rows import Row, naming, trains_student_alone
from acclimate.comparison.runs import Inputs
from acclimate.config import STEP_KEYS, Config
from acclimate.config.flat import DATA_KEYS, to_config, without_target
from acclimate.config.presets import is_named_model
from acclimate.hardware import choose_device
from acclimate.job import request as job
from acclimate.job.methods import method_settings
from acclimate.job.resolve import resolve
from acclimate.job.schedule import derive_schedule, derive_steps
from acclimate.job.settings import Settings
from acclimate.job.start import is_trained
from acclimate.training.world import World

_DECIDE_THE_DATA = (*DATA_KEYS, "class_map", "drop_empty_source", "distill.outside_threshold", "recipe", "seed", "task")
_OF_THE_PAIR = ("student.", "kd.", "weights", "detector.")


@dataclass(frozen=True, eq=False)
class Draft:
    """`world` stands for the devices that the row trains on."""

    row: Row
    settings: Settings
    inputs: Inputs
    world: World
    makes_up_for_burn_in: bool

    def config(self, lengths: Lengths) -> Config:
        """Steps that a sweep, the user or a recipe gives stand. A row without a burn-in gets its steps on top."""
        settings = copy.deepcopy(self.settings)
        for key, steps in lengths:
            settings.derive(key, steps, "as in all rows")
        if self.makes_up_for_burn_in:
            settings.overrule("steps", settings.config.steps + lengths.burn_in_steps, "with those of the burn-in")
        derive_schedule(settings)
        return settings.config


def drafts_of(request: Request) -> list[Draft]:
    """Seed by seed, which is the order of training: a comparison that is cut short has whole seeds."""
    for row in request.rows:  # What needs no data is refused first.
        with naming(row):
            Settings(_given(request.shared, row))
    known: dict[str, Inputs] = {}
    drafts = []
    for seed in request.seeds:
        for row in request.rows:
            with naming(row):
                drafts.append(_draft(request, row, seed, known))
    return drafts


def usual_lengths(request: Request, first: Draft) -> Lengths:
    """Those of `adapt`, for a method with a burn-in."""
    config = first.settings.config
    given = {"burn_in_steps": 0} if is_trained(config) and is_trained(config.of_delivered) else {}
    given |= {key: request.shared[key] for key in STEP_KEYS.values() if key in request.shared}
    settings = Settings({"source": config.source, "method": "source-only", "batch_size": config.batch_size, **given})
    derive_steps(settings, first.inputs.data.source, first.world.device)
    return Lengths(burn_in_steps=settings.config.burn_in_steps, steps=settings.config.steps)


def _draft(request: Request, row: Row, seed: int, known: dict[str, Inputs]) -> Draft:
    given = _given(request.shared, row) | {"seed": seed}
    layout = to_config(given)
    world = World(choose_device(layout.device), size=layout.devices)
    asked = job.Request(given, request.folder.runs, request.started)
    key = json.dumps([given.get(name) for name in _DECIDE_THE_DATA], default=str)
    if key not in known:  # Target labels are read only for an oracle.
        reader = {name: given[name] for name in (*_DECIDE_THE_DATA, "model", "weights") if name in given}
        reader["method"] = "oracle" if given.get("target_labels") else "source-only"
        known[key] = Inputs(resolve(replace(asked, given=reader), World(world.device)).data)
    inputs = known[key]
    settings = resolve(asked, world, inputs.data).settings
    of_recipe = settings.config.recipe is not None and "burn_in_steps" not in request.shared
    has_own_length = of_recipe or "burn_in_steps" in row.changes or not ("steps" in given or settings.is_open("steps"))
    makes_up = settings.config.burn_in_kind == "none" and not has_own_length
    return Draft(row, settings, inputs, world, makes_up)


def _given(shared: Mapping[str, Any], row: Row) -> dict[str, Any]:
    """Without the settings that would turn the row's method into another, or that it would refuse."""
    given = {**shared, **row.changes, "method": row.method}
    of_method = method_settings(row.method, given)
    if given.get("student.model") and trains_student_alone(row.method, given):
        own = {key.removeprefix("student."): value for key, value in given.items() if key.startswith("student.")}
        own = {"weights": "none"} | own if given.get("weights") == "none" and is_named_model(own["model"]) else own
        given = {key: value for key, value in given.items() if not key.startswith(_OF_THE_PAIR)} | own
    if not to_config(of_method | {"method": row.method}).uses_target:
        given = without_target(given) | {"target": given.get("target")}
    config = to_config(of_method | given)
    refused = {"burn_in_steps": config.burn_in_kind == "none", "adapt.ema_rate": config.teacher != "ema"}
    return {key: value for key, value in given.items() if key in row.changes or not refused.get(key)}
