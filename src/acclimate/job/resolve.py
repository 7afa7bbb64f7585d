"""From a request to its settings, its starting model and its data, without touching a run folder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import torch

from acclimate.config import STAGES, Config
from acclimate.config.flat import DATA_KEYS
from acclimate.data.data_set import DataSet
from acclimate.data.draws import seeded
from acclimate.data.messages import count, quoted
from acclimate.data.overlap import count_copies
from acclimate.data.probing import ImageProbe
from acclimate.data.pseudo_labels import read_pseudo_labels
from acclimate.data.run_data import RunData, read_run_data
from acclimate.errors import InputError
from acclimate.job import rules
from acclimate.job.effects import require_effect
from acclimate.job.request import Request
from acclimate.job.settings import Settings
from acclimate.job.start import Start, apply_model
from acclimate.job.student import begin_student, finish_student
from acclimate.job.tiles import size_warnings
from acclimate.models.store import StoredModel
from acclimate.objectives.parts import parts_of, stream_sizes
from acclimate.terminal import silence
from acclimate.training.world import World

_TOLERATED_ROUNDING = 0.08
_DATA_OPTIONS = {*DATA_KEYS, "class_map", "drop_empty_source"} - {"pseudo_labels"}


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
    settings = Settings(request.given)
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
    data = read_run_data(**options, seed=config.seed, notify=world.notify)
    if config.pseudo_labels is None or data.target is None:
        return data
    how = config.class_map, config.distill.outside_threshold, world.notify
    return replace(data, pseudo_labels=read_pseudo_labels(config.pseudo_labels, data.target, data.source, *how))


def require_workable(config: Config, world: World) -> None:
    stages = [stage for stage in STAGES if config.steps_of(stage)]
    if not stages:
        raise InputError("There is nothing to train: give --steps or --burn-in-steps a number above 0.")
    if config.distill.probabilistic and not getattr(config.detector, "gaussian", False):
        raise InputError(
            "The probabilistic terms need a Faster R-CNN with detector.gaussian. To add that to a trained model, "
            "pass it as --weights and not as --model."
        )
    if config.align.enabled and config.target_share == 1:
        raise InputError("Alignment needs images of both domains. Lower target_share.")
    _require_workable_classifier(config)
    _require_workable_selection(config)

    # A classifier's last maps may be a single pixel, of which a batch norm needs two.
    least_images = 1 + (config.task == "classification" and config.detector.has_training_norms)

    def fills_every_device(batch_size: int) -> bool:
        sized = config.model_copy(update={"batch_size": batch_size})
        return all(
            size >= least_images * world.size for stage in stages for size in stream_sizes(sized, stage).values()
        )

    if not fills_every_device(config.batch_size):
        least = next(filter(fills_every_device, range(config.batch_size, 100_000)), None)
        raise InputError(
            f"--batch-size {config.batch_size} is too small: each device needs "
            f"{'two images' if least_images > 1 else 'an image'} of each domain that is trained on. "
            + (f"Use at least {least}." if least else "Bring target_share nearer to a half.")
        )


def _require_workable_classifier(config: Config) -> None:
    kd, spec = config.kd, config.detector
    if (spec.task == "classification") != (config.augment.smallest_area is not None):
        raise InputError("augment.smallest_area makes the square views of classifiers, and is for them alone.")
    if config.uda.loss == "adabn" and not spec.has_training_norms:
        raise InputError(f"AdaBN renews the statistics of batch norms, and {spec.backbone} has none. Try mmd.")
    if config.has_student and kd.order == "uda-then-kd" and kd.loss in ("overhaul", "rkd"):
        raise InputError(
            f"With kd.loss={kd.loss} only labels teach the student's last layer, and uda-then-kd gives it none. "
            "Use kl, ce or mse."
        )
    if config.has_student and config.steps < (phases := kd.phases if config.uda.enabled else 1):
        raise InputError(f"The student learns while the model adapts. Give --steps at least {phases}.")
    if config.prunes and getattr(spec, "pruned", None):
        raise InputError(f"--model {config.model} is pruned already. Prune the model that it came from.")


def _require_workable_selection(config: Config) -> None:
    if config.selection.rule == "target-val" and config.target_val is None:
        raise InputError("--target-val is missing. selection.rule=target-val chooses by labelled target images.")
    if config.selection.enabled and (config.prunes or config.uda.loss == "adabn"):
        raise InputError(
            "Pruning and AdaBN have their model only at the end, so there are no candidates to choose among. "
            "Leave --target-val out, or pass --set selection.rule=last."
        )
    if config.target_train and (config.adapt.source_pair == "translated" or config.target_share == 1):
        raise InputError("--target-train joins the source's images, which this method translates or leaves out.")


def require_objectives(config: Config, models: Sequence[StoredModel]) -> None:
    """A mistake in them must not wait for the end of the burn-in."""
    first, *pupils = (model.detector for model in models)
    names = [category.name for category in models[0].info.classes]
    if not config.distill.calibrate and len(config.distill.class_thresholds) not in (0, len(names)):
        raise InputError(f"distill.class_thresholds needs one for each class, in this order: {quoted(names)}.")
    with seeded(torch.device("cpu")):
        domains = {objective.domain for objective, _ in parts_of(config, "adapt", first, pupils)}
    if config.uses_target and not domains & {"target", "both"}:
        raise InputError(f"{config.method}: no objective has the domain 'target', so nothing would be adapted.")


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
