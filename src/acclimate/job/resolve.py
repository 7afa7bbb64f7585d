"""From a request to its settings, its starting model and its data, without touching a run folder."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

from acclimate.config import Config
from acclimate.config.flat import DATA_KEYS
from acclimate.data.data_set import DataSet
from acclimate.data.messages import count
from acclimate.data.overlap import count_copies
from acclimate.data.probing import ImageProbe
from acclimate.data.run_data import RunData, read_run_data
from acclimate.job import rules
from acclimate.job.effects import require_effect
from acclimate.job.request import Request
from acclimate.job.settings import Settings
from acclimate.job.start import Start, apply_model
from acclimate.job.student import begin_student, finish_student
from acclimate.job.tiles import size_warnings
from acclimate.job.workable import require_workable
from acclimate.objectives.parts import stream_sizes
from acclimate.terminal import silence
from acclimate.training.world import World

_TOLERATED_ROUNDING = 0.08
_DATA_OPTIONS = {*DATA_KEYS, "class_map", "drop_empty_source"}


@dataclass(frozen=True)
class Resolved:
    """The step counts, and what follows from them, are still open."""

    settings: Settings
    start: Start
    data: RunData


def resolve(
    request: Request, world: World, data: RunData | None = None, before_reading: Callable[[], None] = lambda: None
) -> Resolved:
    """Reading the data is slow, so it comes after every check that can do without."""
    settings = Settings(request.given, request.inherited)
    if data is None and "task" not in request.given:
        # Nothing says which task it is. The reader's message must come before any about a model of the wrong kind.
        DataSet(settings.config.source, {}, ImageProbe(), silence).read_for("train")
    rules.derive_from_hardware(settings, world.device)
    start = apply_model(settings, world.device.type)
    student = begin_student(settings, world.device) if settings.config.has_student else None
    if request.single_stage:
        settings.as_single_stage()
    require_workable(settings.config, world)
    require_effect(settings.config, request.typed)
    before_reading()
    data = data or read_data(settings.config, world)
    rules.derive_from_source(settings, data.source, world.device, start)
    settings.warnings += size_warnings(settings.config, data.source, data.target)
    if student is not None:
        finish_student(settings, *student, data.source, world.device)
    _warn_of_rounding(settings)
    _warn_of_leaks(settings, data)
    return Resolved(settings, start, data)


def read_data(config: Config, world: World) -> RunData:
    """A recipe names the target's labels for every method, but they are opened only for one that trains on them."""
    options = config.model_dump(include=_DATA_OPTIONS - ({"target_labels"} if config.labels == "source" else set()))
    threshold = config.distill.outside_threshold
    return read_run_data(**options, outside_threshold=threshold, seed=config.seed, notify=world.notify)


def _warn_of_leaks(settings: Settings, data: RunData) -> None:
    config = settings.config
    sets = {"--target-train": data.target_train, "--target-val": data.target_val if config.target_val else None}
    if config.uses_outside_labels and config.pseudo_labels == config.target_test:
        settings.warnings.append("--pseudo-labels are those of --target-test, so scores on it are an upper bound.")
    for (used, first), (scored, second) in combinations((sets | {"--target-test": data.target_test}).items(), 2):
        if not (config.steps and first and second):
            continue
        if shared := count_copies(second.images.paths, first.images.paths, data.image_facts):
            settings.warnings.append(
                f"{scored} shares {count(shared, 'image')} with {used}, so scores on it are an upper bound."
            )


def _warn_of_rounding(settings: Settings) -> None:
    config = settings.config
    share = stream_sizes(config, "adapt").get("target", 0) / config.batch_size
    if (
        config.steps
        and config.uses_target
        and not config.uda.enabled
        and abs(share - config.target_share) > _TOLERATED_ROUNDING
    ):
        settings.warnings.append(
            f"in a batch of {config.batch_size}, the target's share is {share:.0%} and not {config.target_share:.0%}. "
            "A multiple of 12 divides exactly for every named method."
        )
