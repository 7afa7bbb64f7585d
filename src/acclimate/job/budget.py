"""Fitting a run into `--minutes`: time a few steps, plan the stages, and give each a deadline."""

import copy
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from acclimate.config import STAGES, STEP_KEYS, Config, StageName
from acclimate.data.run_data import RunData
from acclimate.deploy.model import Model
from acclimate.errors import InputError
from acclimate.hardware import reusing_freed_memory
from acclimate.job.final_scores import MEASURING_SECONDS
from acclimate.job.networks import starting_models, trainer_for
from acclimate.job.reporting import report_seconds
from acclimate.job.resolve import Resolved
from acclimate.job.schedule import panel_size
from acclimate.job.selecting.panel import Panel
from acclimate.job.settings import Settings
from acclimate.job.start import has_source_only_model
from acclimate.job.supply import build_feed
from acclimate.models.cost import parameters
from acclimate.models.store import StoredModel
from acclimate.training.feed import Feed
from acclimate.training.loop import Deadline
from acclimate.training.trainer import Trainer
from acclimate.training.world import World

# Hard pseudo-labels go on gaining for long, and selection makes that safe.
_ADAPTING_SHARE, _SHARE_WITH_SELECTION = 0.4, 0.65
_MEASURED_STEPS, _MEASURED_IMAGES = 5, 16
_MEASURING_SHARE = 0.01
# For writing the summary and leaving the interpreter; and for saving a model, loading it and storing its threshold.
_CLOSING_SECONDS, _FILE_SECONDS_A_PARAMETER = 3, 1e-7
_SCORING_MARGIN = _FIXED_MARGIN = 1.3


def plan_minutes(
    settings: Settings, models: Sequence[StoredModel], data: RunData, feed: Feed, world: World, started: float
) -> dict[StageName, Deadline]:
    """Derive the step counts that are open. The schedule does not rest on them, so a stage may end at any step."""
    config = settings.config
    assert config.minutes is not None
    budget = 60 * config.minutes
    stages = [stage for stage in STAGES if config.steps_of(stage)]
    world.notify("Timing a few steps, to plan the schedule.")
    step_seconds = {
        stage: _time_step(models, config, stage, feed, world, _MEASURING_SHARE * budget) for stage in stages
    }
    most_steps = budget / min(step_seconds.values())
    closing = _CLOSING_SECONDS + _SCORING_MARGIN * _time_closing(models, config, data, world, most_steps)
    # The processes must agree on the plan, and it must suit the slowest.
    timings = world.gather((step_seconds, budget - closing - (time.monotonic() - started)))
    step_seconds = {stage: max(seconds[stage] for seconds, _ in timings) for stage in stages}
    available = min(left for _, left in timings)
    if available < 2 * sum(step_seconds.values()):
        raise InputError(
            f"--minutes {config.minutes:g} leaves no time to train: starting and scoring take {budget - available:.0f} "
            f"seconds, and a step {max(step_seconds.values()):.1f}. Give more minutes, or a smaller --image-size."
        )

    deadlines = _share_out(settings, step_seconds, available)
    # About half of the closing is for the adapted model.
    return {stage: replace(deadline, closing=closing / 2) for stage, deadline in deadlines.items()}


def time_run(resolved: Resolved, world: World, seconds: float) -> tuple[dict[StageName, float], float]:
    """Seconds for a step of each stage, each timed for about `seconds`, and seconds for scoring one model."""
    config, data = resolved.settings.config, resolved.data
    models = starting_models(config, data.source, resolved.start.stored)
    feed = build_feed(config, data, models[0].info.classes)
    steps = {
        stage: _time_step(models, config, stage, feed, world, seconds) for stage in STAGES if config.steps_of(stage)
    }
    return steps, _image_seconds(models[0], data, world) * _scored_images(data) / world.size


def _share_out(settings: Settings, step_seconds: dict[StageName, float], available: float) -> dict[StageName, Deadline]:
    """Stages of a given length come first. The others share what is left."""
    config = settings.config
    adapting = _SHARE_WITH_SELECTION if config.selection.enabled else _ADAPTING_SHARE
    shares: dict[StageName, float] = {"burn_in": 1 - adapting, "adapt": adapting}
    estimated = [stage for stage in step_seconds if settings.is_open(STEP_KEYS[stage])]
    seconds = {s: _FIXED_MARGIN * config.steps_of(s) * each for s, each in step_seconds.items() if s not in estimated}
    if sum(seconds.values()) > available - 2 * sum(step_seconds[stage] for stage in estimated):
        # Shortened now and not only by the deadline, so that the EMA rate and the warm-up suit the real length.
        shrink = available * (1 - sum(shares[stage] for stage in estimated)) / sum(seconds.values())
        for stage in seconds:
            seconds[stage] *= shrink
            asked, fitting = config.steps_of(stage), max(1, int(seconds[stage] / step_seconds[stage]))
            if fitting < asked:
                settings.overrule(STEP_KEYS[stage], fitting, "as many as fit in --minutes")
                settings.warnings.append(f"only {fitting:,} of the {asked:,} {stage} steps fit in --minutes.")
    spare = (available - sum(seconds.values())) / (sum(shares[stage] for stage in estimated) or 1)
    for stage in estimated:
        seconds[stage] = spare * shares[stage]
        reason = f"about: {seconds[stage]:.0f} s of --minutes at {step_seconds[stage]:.2f} s a step"
        settings.derive(STEP_KEYS[stage], max(1, int(seconds[stage] / step_seconds[stage])), reason)

    deadlines, end = {}, time.monotonic() + available
    for stage in reversed(step_seconds):
        deadlines[stage] = Deadline(end, stage in estimated)
        # A burn-in of a given length may run into the time of an adaptation that has none.
        end -= seconds[stage] / 2 if estimated == [stage] else seconds[stage]
    return deadlines


def _time_step(
    models: Sequence[StoredModel], config: Config, stage: StageName, feed: Feed, world: World, seconds: float
) -> float:
    """On copies, so that the run itself is the same with and without the measurement. The mean over equal phases."""
    trainer = trainer_for([copy.deepcopy(model.detector) for model in models], config, stage, world)
    phases = config.kd.phases if stage == "adapt" and len(models) > 1 else 1
    total = 0.0
    for phase in range(phases):
        trainer.steps_done = -(-phase * (config.uda.schedule_steps or config.steps) // phases)
        total += _median_step(trainer, feed, seconds / phases)
    return total / phases


def _median_step(trainer: Trainer, feed: Feed, seconds: float) -> float:
    ends: list[float] = []  # The first step warms the caches, and is not counted.
    with reusing_freed_memory(), feed.batches(trainer) as batches:
        while len(ends) < 2 or not trainer.world.any(len(ends) > _MEASURED_STEPS or ends[-1] - ends[0] > seconds)[0]:
            _ = trainer.step(next(batches)).values  # Reading them waits for a GPU to finish the step.
            ends.append(time.monotonic())
    durations = sorted(after - before for before, after in pairwise(ends))
    return durations[(len(durations) - 1) // 2]


def _time_closing(models: Sequence[StoredModel], config: Config, data: RunData, world: World, steps: float) -> float:
    """Seconds for all that follows the last step and grows with the data or the model."""
    each = [_image_seconds(model, data, world) for model in [models[0], *[models[-1]] * config.has_student]]
    scores_start = config.steps > 0 and has_source_only_model(config)
    seconds = (sum(each) + scores_start * each[-1]) * _scored_images(data) / world.size
    seconds += report_seconds(config, steps, each[-1])
    seconds += _FILE_SECONDS_A_PARAMETER * sum(parameters(model.detector) for model in models)
    if config.steps and config.selection.enabled:
        # The last check, and one that may begin just before the deadline.
        seconds += 2 * each[-1] * _checked_images(config, data, steps) / world.size
    if config.uda.loss == "adabn" and data.target is not None:
        seconds += sum(each) * len(data.target)
    return seconds + config.has_student * (MEASURING_SECONDS + 4 * sum(each))


def _checked_images(config: Config, data: RunData, steps: float) -> int:
    images = config.selection.images or panel_size(config, steps)
    return len(Panel.of(config.with_values({"selection.images": images}), data))


def _scored_images(data: RunData) -> int:
    return sum(len(scored) for scored in (data.source_val, data.target_test) if scored is not None)


def _image_seconds(model: StoredModel, data: RunData, world: World) -> float:
    """To predict on one of the images that are scored, or else of the source."""
    sets = [scored for scored in (data.source_val, data.target_test) if scored is not None] or [data.source]
    paths = [path for scored in sets for path in scored.images.paths]
    paths = paths[:: -(-len(paths) // _MEASURED_IMAGES)]
    predictor = Model(model, world.device)
    if world.device.type == "cuda":  # Its first pass loads kernels, which takes far longer than these few images.
        predictor.predict(paths)
    start = time.monotonic()
    predictor.predict(paths)
    return (time.monotonic() - start) / len(paths)
