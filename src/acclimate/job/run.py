"""One run from its request to its summary, in each of the job's processes."""

import errno
from contextlib import ExitStack

from acclimate.errors import AcclimateError, InputError
from acclimate.hardware import choose_device, reusing_freed_memory
from acclimate.job.conclusion import summarise, write_summary
from acclimate.job.final_scores import measure_sizes, score_models
from acclimate.job.folder import RunFolder
from acclimate.job.preparing import Prepared, begin, resume
from acclimate.job.reporting import write_report
from acclimate.job.reporting_again import report_again
from acclimate.job.request import Request
from acclimate.job.resolve import read_data
from acclimate.job.resuming import require_same_data, resumed_config
from acclimate.job.stages import Stages
from acclimate.reporting.summary import Summary
from acclimate.training.signals import deferred_signals
from acclimate.training.world import World, joined_world


def run(request: Request) -> Summary:
    try:
        with joined_world(choose_device(request.given.get("device", "auto"))) as world, ExitStack() as held:
            return _begin_or_resume(request, RunFolder(request.out), world, held)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise AcclimateError(
            f"The disk that holds {request.out} is full ({error.strerror}). What was saved before is whole: "
            "make room, and go on with --resume."
        ) from error


def _begin_or_resume(request: Request, folder: RunFolder, world: World, held: ExitStack) -> Summary:
    """`held` keeps the folder's lock until the run has ended."""

    def lock() -> None:
        world.from_leader(lambda: held.enter_context(folder.locked()))

    plan = world.from_leader(folder.read_plan) if request.resume else None
    if plan is None:
        if request.resume and "source" not in request.given:
            raise InputError(f"{folder.path} holds no run to resume. Check --out, or pass --source to start one.")
        return _carry_out(begin(request, folder, world, lock), request, folder, world)

    lock()
    config = world.from_leader(lambda: resumed_config(plan, request.given, folder))
    data = read_data(config, world)
    require_same_data(plan, data, config, folder)
    if not world.from_leader(folder.is_finished):
        prepared = resume(plan.model_copy(update={"config": config}), data, folder, world)
        return _carry_out(prepared, request, folder, world)

    world.notify(f"{folder.path} has finished already.")
    if world.leads and not folder.report.exists():
        report_again(folder, {}, config.device)
    return world.from_leader(folder.read_summary)


def _carry_out(prepared: Prepared, request: Request, folder: RunFolder, world: World) -> Summary:
    data = prepared.data
    with reusing_freed_memory(), deferred_signals() as signalled:
        stages = Stages(prepared, request, folder, world, signalled)
        stages.run()
    plan = stages.plan
    with reusing_freed_memory():  # Anew, so that what training has freed goes back first.
        scored = score_models(plan, folder, data, world, request.scores_start)

        def conclude() -> Summary:
            sizes = measure_sizes(plan.config, scored, data)
            summary = summarise(plan, scored, sizes, stages.seconds, folder)
            write_summary(summary, folder)
            write_report(folder, plan, summary, data, prepared.feed, scored, request.illustrated)
            return summary

        return world.from_leader(conclude)
