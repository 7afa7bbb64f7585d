"""All that comes before a run's first step, or before the first after an interruption."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acclimate.config import StageName
from acclimate.config.flat import as_json, checked
from acclimate.data.run_data import RunData
from acclimate.job.budget import plan_minutes
from acclimate.job.fingerprints import fingerprints
from acclimate.job.folder import RunFolder
from acclimate.job.networks import starting_models
from acclimate.job.plan import Plan
from acclimate.job.request import Request
from acclimate.job.resolve import resolve
from acclimate.job.schedule import derive_schedule, derive_steps
from acclimate.job.settings import Settings
from acclimate.job.start import stored_start
from acclimate.job.supply import build_feed, translate_if_needed
from acclimate.job.workable import require_objectives, require_workable
from acclimate.models.protocol import Detector
from acclimate.models.store import load_model
from acclimate.training.checkpoints import Checkpoints
from acclimate.training.feed import Feed
from acclimate.training.loop import Deadline
from acclimate.training.world import World

_STARTS = ("model", "weights", "student.model", "student.weights")


@dataclass(frozen=True)
class Prepared:
    """`networks` go from the largest to the smallest. With a `checkpoint`, their weights are still to come from it."""

    plan: Plan
    data: RunData
    feed: Feed
    networks: list[Detector]
    deadlines: dict[StageName, Deadline]
    checkpoint: dict[str, Any] | None = None


def begin(request: Request, folder: RunFolder, world: World, lock: Callable[[], None]) -> Prepared:
    """Nothing in the folder changes until all the input has passed its checks."""
    inputs = {f"--{key.removesuffix('.model')}": Path(request.given[key]) for key in _STARTS if key in request.given}

    def require_free() -> None:
        world.from_leader(lambda: folder.require_free(request.overwrite, inputs))

    resolved = resolve(request, world, before_reading=require_free)
    settings, data = resolved.settings, resolved.data
    models = starting_models(settings.config, data.source, resolved.start.stored)
    require_objectives(settings.config, models)

    lock()
    translate_if_needed(settings, data, folder, world, request.overwrite)
    feed = build_feed(settings.config, data, models[0].info.classes)
    deadlines = {}
    if settings.config.minutes is None:
        derive_steps(settings, data.source, world.device)
    else:
        deadlines = plan_minutes(settings, models, data, feed, world, request.started)
    derive_schedule(settings)
    if explanation := settings.explanation():
        world.notify(explanation)

    plan = Plan(
        given=_users_own(settings),
        config=settings.config,
        reasons=settings.reasons,
        model=models[0].info,
        pupils=tuple(model.info for model in models[1:]),
        data=fingerprints(settings.config, data),
        warnings=settings.warnings,
    )
    world.from_leader(lambda: folder.begin(plan, request.overwrite))
    return Prepared(plan, data, feed, [model.detector for model in models], deadlines)


def _users_own(settings: Settings) -> dict[str, Any]:
    """What an earlier run had derived is left out, unless this one has changed it: a resume may ask for it again."""
    asked, settled = checked(settings.given), as_json(settings.config)
    return {key: value for key, value in asked.items() if key in settings.chosen or value != settled.get(key)}


def resume(plan: Plan, data: RunData, folder: RunFolder, world: World) -> Prepared:
    """A resumed run keeps to the plan's step counts, however long they take."""
    config = plan.config
    require_workable(config, world)
    checkpoint = world.from_leader(lambda: Checkpoints(folder.checkpoints).newest(world.notify))
    networks: list[Detector] = []
    if plan.choice:
        world.notify("Resuming after the choice of the model.")
    elif checkpoint is None:
        world.notify("There is no checkpoint yet, so the run starts from its first step.")
        networks = [model.detector for model in starting_models(config, data.source, stored_start(config))]
    else:
        world.notify(f"Resuming after {checkpoint['stage']} step {checkpoint['trainer']['steps_done']}.")
        networks = [model.build() for model in plan.models]
        if checkpoint["stage"] == "adapt":  # It is scored at the end, when a fault in it would come too late.
            world.from_leader(lambda: load_model(folder.source_only).info)
    world.from_leader(lambda: folder.write_plan(plan))
    feed = build_feed(config, data, plan.model.classes)
    return Prepared(plan, data, feed, networks, {}, checkpoint)
