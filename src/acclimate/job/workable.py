"""Settings that are each valid, but cannot work together, are refused before the first step."""

from collections.abc import Sequence

import torch

from acclimate.config import STAGES, Config
from acclimate.data.draws import seeded
from acclimate.data.messages import quoted
from acclimate.errors import InputError
from acclimate.models.store import StoredModel
from acclimate.objectives.parts import parts_of, stream_sizes
from acclimate.training.world import World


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
