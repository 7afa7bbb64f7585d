"""Fitting a run into `--minutes`: time a few steps, plan the stages, and give each a deadline."""

import copy
import time
from itertools import pairwise

from acclimate.config import STAGES, STEP_KEYS, Config, StageName
from acclimate.data.run_data import RunData
from acclimate.deploy.model import Model
from acclimate.errors import InputError
from acclimate.hardware import reusing_freed_memory
from acclimate.job.resolve import Resolved
from acclimate.job.settings import Settings
from acclimate.job.start import starting_model
from acclimate.job.supply import build_feed
from acclimate.models.store import StoredModel
from acclimate.training.feed import Feed, build_trainer
from acclimate.training.loop import Deadline
from acclimate.training.world import World

_TIME_SHARES: dict[StageName, float] = {"burn_in": 0.6, "adapt": 0.4}
_MEASURED_STEPS, _MEASURED_IMAGES = 5, 8
_MEASURING_SHARE = 0.01
# For saving the models, writing the summary and leaving the interpreter.
_CLOSING_SECONDS = 3
_SCORING_MARGIN = _FIXED_MARGIN = 1.3


def plan_minutes(
    settings: Settings, model: StoredModel, data: RunData, feed: Feed, world: World, started: float
) -> dict[StageName, Deadline]:
    """Derive the step counts that are open. The schedule does not rest on them, so a stage may end at any step."""
    config = settings.config
    assert config.minutes is not None
    budget = 60 * config.minutes
    stages = [stage for stage in STAGES if config.steps_of(stage)]
    world.notify("Timing a few steps, to plan the schedule.")
    step_seconds = {stage: _time_step(model, config, stage, feed, world, _MEASURING_SHARE * budget) for stage in stages}
    closing = _CLOSING_SECONDS + _SCORING_MARGIN * _time_scoring(model, data, world) * (1 + (config.steps > 0))
    # The processes must agree on the plan, and it must suit the slowest.
    timings = world.gather((step_seconds, budget - closing - (time.monotonic() - started)))
    step_seconds = {stage: max(seconds[stage] for seconds, _ in timings) for stage in stages}
    available = min(left for _, left in timings)
    if available < 2 * sum(step_seconds.values()):
        raise InputError(
            f"--minutes {config.minutes:g} leaves no time to train: starting and scoring take {budget - available:.0f} "
            f"seconds, and a step {max(step_seconds.values()):.1f}. Give more minutes, or a smaller --image-size."
        )

    return _share_out(settings, step_seconds, available)


def time_run(resolved: Resolved, world: World, seconds: float) -> tuple[dict[StageName, float], float]:
    """Seconds for a step of each stage, each timed for about `seconds`, and seconds for scoring one model."""
    config, data = resolved.settings.config, resolved.data
    model = starting_model(config, data.source, resolved.start.stored)
    feed = build_feed(config, data, model.info.classes)
    steps = {
        stage: _time_step(model, config, stage, feed, world, seconds) for stage in STAGES if config.steps_of(stage)
    }
    return steps, _time_scoring(model, data, world)


def _share_out(settings: Settings, step_seconds: dict[StageName, float], available: float) -> dict[StageName, Deadline]:
    """Stages of a given length come first. The others share what is left."""
    config = settings.config
    estimated = [stage for stage in step_seconds if settings.is_open(STEP_KEYS[stage])]
    seconds = {s: _FIXED_MARGIN * config.steps_of(s) * each for s, each in step_seconds.items() if s not in estimated}
    if sum(seconds.values()) > available - 2 * sum(step_seconds[stage] for stage in estimated):
        # Shortened now and not only by the deadline, so that the EMA rate and the warm-up suit the real length.
        shrink = available * (1 - sum(_TIME_SHARES[stage] for stage in estimated)) / sum(seconds.values())
        for stage in seconds:
            seconds[stage] *= shrink
            asked, fitting = config.steps_of(stage), max(1, int(seconds[stage] / step_seconds[stage]))
            if fitting < asked:
                settings.overrule(STEP_KEYS[stage], fitting, "as many as fit in --minutes")
                settings.warnings.append(f"only {fitting:,} of the {asked:,} {stage} steps fit in --minutes.")
    spare = (available - sum(seconds.values())) / (sum(_TIME_SHARES[stage] for stage in estimated) or 1)
    for stage in estimated:
        seconds[stage] = spare * _TIME_SHARES[stage]
        reason = f"about: {seconds[stage]:.0f} s of --minutes at {step_seconds[stage]:.2f} s a step"
        settings.derive(STEP_KEYS[stage], max(1, int(seconds[stage] / step_seconds[stage])), reason)

    deadlines, end = {}, time.monotonic() + available
    for stage in reversed(step_seconds):
        deadlines[stage] = Deadline(end, stage in estimated)
        # A burn-in of a given length may run into the time of an adaptation that has none.
        end -= seconds[stage] / 2 if estimated == [stage] else seconds[stage]
    return deadlines


def _time_step(model: StoredModel, config: Config, stage: StageName, feed: Feed, world: World, seconds: float) -> float:
    """On a copy, so that the run itself is the same with and without the measurement."""
    trainer = build_trainer(copy.deepcopy(model.detector), config, stage, world)
    ends: list[float] = []  # The first step warms the caches, and is not counted.
    with reusing_freed_memory(), feed.batches(trainer) as batches:
        while len(ends) < 2 or not world.any(len(ends) > _MEASURED_STEPS or ends[-1] - ends[0] > seconds)[0]:
            trainer.step(next(batches))
            ends.append(time.monotonic())
    durations = sorted(after - before for before, after in pairwise(ends))
    return durations[(len(durations) - 1) // 2]


def _time_scoring(model: StoredModel, data: RunData, world: World) -> float:
    """Seconds for one model on this process's share of the scored sets."""
    predictor, total = Model(model, world.device), 0.0
    for scored in (data.source_val, data.target_test):
        if scored is not None:
            paths = scored.images.paths[:: -(-len(scored) // _MEASURED_IMAGES)]
            start = time.monotonic()
            predictor.predict(paths)
            total += (time.monotonic() - start) * len(scored) / len(paths) / world.size
    return total
