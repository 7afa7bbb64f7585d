"""One run from its request to its summary, in each of the job's processes."""

import errno
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acclimate.config import STAGES, Config, StageName
from acclimate.config.flat import as_json, to_config
from acclimate.data.run_data import RunData, read_run_data
from acclimate.errors import AcclimateError, InputError
from acclimate.hardware import choose_device
from acclimate.job import rules
from acclimate.job.budget import plan_minutes
from acclimate.job.conclusion import score_models, summarise, write_results
from acclimate.job.folder import Plan, RunFolder
from acclimate.job.request import Request
from acclimate.job.resuming import require_same_data, resumed_config
from acclimate.job.settings import Settings
from acclimate.job.stages import Stages
from acclimate.job.start import apply_model, in_model_classes, starting_model, stored_start
from acclimate.models.protocol import Detector
from acclimate.models.store import load_model
from acclimate.objectives.method import parts_of
from acclimate.report.summary import Summary
from acclimate.training.checkpoints import Checkpoints
from acclimate.training.feed import Feed
from acclimate.training.loop import Deadline
from acclimate.training.world import World, joined_world


@dataclass(frozen=True)
class _Prepared:
    plan: Plan
    data: RunData
    feed: Feed
    detector: Detector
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
            data = _read_data(config, world)
            require_same_data(plan, data, config, folder)
            if world.from_leader(folder.is_finished):
                world.notify(f"{folder.path} has finished already.")
                return world.from_leader(lambda: Summary.model_validate_json(folder.summary.read_bytes()))
            prepared = _resume(plan.model_copy(update={"config": config}), data, folder, world)

        stages = Stages(prepared.plan, folder, world, prepared.checkpoint, request.started)
        stages.run(prepared.detector, prepared.feed, prepared.deadlines)
        scores = score_models(stages.plan.config, folder, prepared.data, world)
        summary = world.from_leader(lambda: summarise(stages.plan, scores, stages.seconds, folder))
        world.from_leader(lambda: write_results(summary, stages.plan, folder))
        return summary


def _begin(request: Request, folder: RunFolder, world: World, lock: Callable[[], None]) -> _Prepared:
    """Nothing in the folder changes until all the input has passed its checks."""
    settings = Settings(request.given)
    rules.derive_from_hardware(settings, world.device)
    start = apply_model(settings, world.device.type)
    if request.single_stage:
        settings.as_single_stage()
    _require_workable(settings.config, world)
    inputs = {f"--{key}": Path(settings.given[key]) for key in ("model", "weights") if key in settings.given}
    world.from_leader(lambda: folder.require_free(request.overwrite, inputs))

    data = _read_data(settings.config, world)
    rules.derive_from_source(settings, data.source, world.device, start)
    model = starting_model(settings.config, data.source, start.stored)
    feed = Feed(in_model_classes(data.source, model.info.classes), data.target, settings.config)

    lock()
    deadlines = {}
    if settings.config.minutes is None:
        rules.derive_steps(settings, data.source, world.device)
    else:
        deadlines = plan_minutes(settings, model, data, feed, world, request.started)
    rules.derive_schedule(settings)
    world.notify(settings.explanation())

    config, values = settings.config, as_json(to_config(settings.given))
    given = {key: values[key] for key in settings.given}
    plan = Plan(
        given=given,
        config=config,
        reasons=settings.reasons,
        model=model.info,
        data=data.fingerprints(),
        warnings=settings.warnings,
    )
    world.from_leader(lambda: folder.begin(plan, request.overwrite))
    return _Prepared(plan, data, feed, model.detector, deadlines)


def _resume(plan: Plan, data: RunData, folder: RunFolder, world: World) -> _Prepared:
    """A resumed run keeps to the plan's step counts, however long they take."""
    config = plan.config
    _require_workable(config, world)
    checkpoint = world.from_leader(lambda: Checkpoints(folder.checkpoints).newest(world.notify))
    if checkpoint is None:
        world.notify("There is no checkpoint yet, so the run starts from its first step.")
        detector = starting_model(config, data.source, stored_start(config)).detector
    else:
        world.notify(f"Resuming after {checkpoint['stage']} step {checkpoint['trainer']['steps_done']}.")
        detector = plan.model.build()
        if checkpoint["stage"] == "adapt":  # It is scored at the end, when a fault in it would come too late.
            world.from_leader(lambda: load_model(folder.source_only).info)
    world.from_leader(lambda: folder.write_plan(plan))
    feed = Feed(in_model_classes(data.source, plan.model.classes), data.target, config)
    return _Prepared(plan, data, feed, detector, {}, checkpoint)


def _read_data(config: Config, world: World) -> RunData:
    options = config.model_dump(include={"source", "source_val", "target", "target_test", "class_map", "seed"})
    return read_run_data(**options, notify=world.notify)


def _require_workable(config: Config, world: World) -> None:
    stages = [stage for stage in STAGES if config.steps_of(stage)]
    if not stages:
        raise InputError("There is nothing to train: give --steps or --burn-in-steps a number above 0.")
    least = world.size * max(len(parts_of(config, stage)) for stage in stages)
    if config.batch_size < least:
        raise InputError(
            f"--batch-size {config.batch_size} is too small: each device needs an image of each domain that is "
            f"trained on. Use at least {least}."
        )
