"""One run from its request to its summary, in each of the job's processes."""

import errno
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from acclimate.config import StageName
from acclimate.config.flat import as_json, to_config
from acclimate.data.run_data import RunData
from acclimate.errors import AcclimateError, InputError
from acclimate.hardware import choose_device
from acclimate.job import rules
from acclimate.job.budget import plan_minutes
from acclimate.job.conclusion import score_models, summarise, write_summary
from acclimate.job.fingerprints import fingerprints
from acclimate.job.folder import Plan, RunFolder
from acclimate.job.networks import starting_models
from acclimate.job.reporting import write_report
from acclimate.job.reporting_again import report_again
from acclimate.job.request import Request
from acclimate.job.resolve import read_data, require_objectives, require_workable, resolve
from acclimate.job.resuming import require_same_data, resumed_config
from acclimate.job.sizes import measure_sizes
from acclimate.job.stages import Stages
from acclimate.job.start import stored_start
from acclimate.job.supply import build_feed, translate_if_needed
from acclimate.models.protocol import Detector
from acclimate.models.store import load_model
from acclimate.reporting.summary import Summary
from acclimate.training.checkpoints import Checkpoints
from acclimate.training.feed import Feed
from acclimate.training.loop import Deadline
from acclimate.training.world import World, joined_world

_STARTS = ("model", "weights", "student.model", "student.weights")


@dataclass(frozen=True)
class _Prepared:
    plan: Plan
    data: RunData
    feed: Feed
    networks: list[Detector]
    deadlines: dict[StageName, Deadline]
    checkpoint: dict[str, Any] | None = None


def run(request: Request) -> Summary:
    try:
        return _run(request)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise AcclimateError(
            f"The disk that holds {request.out} is full ({error.strerror}). What was saved before is whole: "
            "make room, and go on with --resume."
        ) from error


def _run(request: Request) -> Summary:
    folder = RunFolder(request.out)
    with joined_world(choose_device(request.given.get("device", "auto"))) as world, ExitStack() as held:

        def lock() -> None:
            world.from_leader(lambda: held.enter_context(folder.locked()))

        plan = world.from_leader(folder.read_plan) if request.resume else None
        if plan is None:
            if request.resume and "source" not in request.given:
                raise InputError(f"{folder.path} holds no run to resume. Check --out, or pass --source to start one.")
            prepared = _begin(request, folder, world, lock)
        else:
            lock()
            config = world.from_leader(lambda: resumed_config(plan, request.given, folder))
            data = read_data(config, world)
            require_same_data(plan, data, config, folder)
            if world.from_leader(folder.is_finished):
                world.notify(f"{folder.path} has finished already.")
                if world.leads and not folder.report.exists():
                    report_again(folder, {}, config.device)
                return world.from_leader(lambda: Summary.model_validate_json(folder.summary.read_bytes()))
            prepared = _resume(plan.model_copy(update={"config": config}), data, folder, world)

        stages = Stages(prepared.plan, folder, world, prepared.checkpoint, request.started, prepared.data)
        stages.run(prepared.networks, prepared.feed, prepared.deadlines, request.stop_at)
        scored = score_models(stages.plan, folder, prepared.data, world, request.scores_start)
        sizes = world.from_leader(lambda: measure_sizes(stages.plan, folder, prepared.data))
        summary = world.from_leader(lambda: summarise(stages.plan, scored, sizes, stages.seconds, folder))
        world.from_leader(lambda: write_summary(summary, folder))
        material = prepared.data, prepared.feed, scored, request.illustrated
        world.from_leader(lambda: write_report(folder, stages.plan, summary, *material))
        return summary


def _begin(request: Request, folder: RunFolder, world: World, lock: Callable[[], None]) -> _Prepared:
    """Nothing in the folder changes until all the input has passed its checks."""
    inputs = {f"--{key.removesuffix('.model')}": Path(request.given[key]) for key in _STARTS if key in request.given}
    require_free = partial(world.from_leader, partial(folder.require_free, request.overwrite, inputs))
    resolved = resolve(request, world, before_reading=require_free)
    settings, data = resolved.settings, resolved.data
    models = starting_models(settings.config, data.source, resolved.start.stored)
    require_objectives(settings.config, models)

    lock()
    translate_if_needed(settings, data, folder, world, request.overwrite)
    feed = build_feed(settings.config, data, models[0].info.classes)
    deadlines = {}
    if settings.config.minutes is None:
        rules.derive_steps(settings, data.source, world.device)
    else:
        deadlines = plan_minutes(settings, models, data, feed, world, request.started)
    rules.derive_schedule(settings)
    if explanation := settings.explanation():
        world.notify(explanation)

    config, values = settings.config, as_json(to_config(settings.given))
    given = {key: values[key] for key in settings.given if key in values}
    plan = Plan(
        given=given,
        config=config,
        reasons=settings.reasons,
        model=models[0].info,
        pupils=tuple(model.info for model in models[1:]),
        data=fingerprints(config, data),
        warnings=settings.warnings,
    )
    world.from_leader(lambda: folder.begin(plan, request.overwrite))
    return _Prepared(plan, data, feed, [model.detector for model in models], deadlines)


def _resume(plan: Plan, data: RunData, folder: RunFolder, world: World) -> _Prepared:
    """A resumed run keeps to the plan's step counts, however long they take."""
    config = plan.config
    require_workable(config, world)
    checkpoint = world.from_leader(lambda: Checkpoints(folder.checkpoints).newest(world.notify))
    if checkpoint is None:
        world.notify("There is no checkpoint yet, so the run starts from its first step.")
        networks = [model.detector for model in starting_models(config, data.source, stored_start(config))]
    else:
        world.notify(f"Resuming after {checkpoint['stage']} step {checkpoint['trainer']['steps_done']}.")
        networks = [model.build() for model in plan.models]
        if checkpoint["stage"] == "adapt":  # It is scored at the end, when a fault in it would come too late.
            world.from_leader(lambda: load_model(folder.source_only).info)
    world.from_leader(lambda: folder.write_plan(plan))
    feed = build_feed(config, data, plan.model.classes)
    return _Prepared(plan, data, feed, networks, {}, checkpoint)
