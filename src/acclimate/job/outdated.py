"""Which settings of a run's config file follow from others, and are derived again when an option changes those."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from acclimate.config import STEP_KEYS
from acclimate.config.flat import DATA_KEYS, to_config
from acclimate.config.presets import is_named_model, method_of, preset_names
from acclimate.errors import InputError
from acclimate.job.methods import method_settings

_FOLLOW_THE_SIZE = (
    *("max_side", "augment.mask_block", "scale.largest_size"),
    *("detector.smallest_anchor", "detector.backbone_stages", "detector.anchors", "detector.objectness_gain"),
)
_FOLLOW_THE_PRESET = (
    "adapt.rate_factor",
    "norm_statistics",
    "augment.smallest_",
    "augment.multi_scale",
    "optimizer.",
    "distill.threshold",
    "distill.quality_weight",
    "align.",
    "burn_in.decay_steps",
    "adapt.decay_steps",
)
_LABELS_OF_THE_TARGET = {"target_val", "target_train", "pseudo_labels"}
_DEPENDENTS = {
    "target": ("translation.source", "translation.target"),
    "source": ("translation.source", "translation.target", "image_size", "detector.anchor_ratios", *_FOLLOW_THE_SIZE),
    "image_size": ("micro_batch_size", *_FOLLOW_THE_SIZE),
    "tile": ("image_size", "micro_batch_size", *_FOLLOW_THE_SIZE),
    "batch_size": ("optimizer.learning_rate", "micro_batch_size"),
    "burn_in_kind": ("burn_in.source_view", "burn_in.ema_rate", "adapt.rate_factor", "norm_statistics"),
    "detector.backbone": ("detector.pixel_", "detector.backbone_stages"),
    "target_val": ("selection.rule",),
    "teacher": ("adapt.ema_rate",),
    "weights": ("detector.", "optimizer."),
    "optimizer.schedule": ("burn_in.decay_steps", "adapt.decay_steps"),
}


def outdated_keys(stored: Mapping[str, Any], options: Mapping[str, Any], chosen: Collection[str]) -> set[str]:
    """The keys of a run's file that would undo what the options change. `chosen` are those that the user had set."""
    changed = {key for key, value in options.items() if value != stored.get(key)}
    dependents: list[str] = []
    replaced: set[str] = set()
    trained = not is_named_model(str(options.get("model", stored.get("model", ""))))

    method, run = method_of(stored), {**stored, **options}
    gains_target = "target" in changed and stored.get("target") is None
    new_method = method_of(run if "method" in options or not gains_target else {**run, "method": None})
    of_old, of_new = method_settings(method, stored), method_settings(new_method, run)
    kind = new_kind = stored.get("burn_in_kind")
    if new_method != method or of_new != of_old:
        replaced |= {*of_old, *of_new}
        replaced |= {"method", *(["steps"] if stored.get("steps") == 0 else [])}
        dependents += ["distill.hard", "distill.soft"]
        if not to_config(of_new | {"method": new_method}).uses_target:
            replaced |= {key for key in stored if key.startswith("student.")} | _LABELS_OF_THE_TARGET
        new_kind = of_new.get("burn_in_kind") if "burn_in_kind" in replaced else kind
    if (kind == "none") != (options.get("burn_in_kind", new_kind) == "none") and not trained:
        replaced.add("burn_in_steps")
    if kind == "none" and "burn_in_steps" in changed:
        replaced.add("burn_in_kind")
    if "weights" in changed and "model" not in options and (name := _architecture(options["weights"])):
        changed |= {"model"} if name != stored.get("model") else set()
        replaced |= changed & {"model"}
    if "model" in changed:
        new = _architecture(options.get("model", options.get("weights")))
        keeps_architecture = trained and _architecture(stored.get("model")) in (new, None)
        dependents += ["detector.", "distill.hard", "distill.soft", *(() if keeps_architecture else _FOLLOW_THE_PRESET)]
        replaced |= {"weights", *([] if not trained and stored.get("burn_in_steps") else ["burn_in_steps"])}
    if changed & {"student.model", "student.weights"}:
        dependents.append("student.")
        replaced |= {"student.weights"}
        replaced |= {"burn_in_steps"} if stored.get("burn_in_steps") == 0 and "burn_in_steps" not in chosen else set()
    if stored.get("adapt.rate_factor") == 0 and (changed | replaced) & {"method", "model", "student.model"}:
        replaced |= {"steps", "adapt.rate_factor"} - set(chosen)  # AdaBN's, on a trained model.
    if (changed | replaced) & {"model", "weights", "method", "source", "image_size", "tile", "batch_size"}:
        dependents += ["student.detector.", "student.optimizer.", "student.distill."]
    if (changed | replaced) & {"norm_statistics", "burn_in_steps"}:
        dependents += ["student.norm_statistics", "student.adapt."]
    if "target" in changed:
        replaced |= _LABELS_OF_THE_TARGET
    if "target_val" in replaced and stored.get("target_val"):
        replaced.add("selection.rule")
    if "minutes" in changed:
        replaced |= set(STEP_KEYS.values())
    if "steps" in changed and stored.get("steps") == 0 and new_method == method:
        replaced.add("burn_in_steps")
    for stage, key in STEP_KEYS.items():
        if key in changed | replaced:
            dependents += [f"{stage}.ema_rate", f"{stage}.warmup_steps", f"{stage}.decay_steps"]
            dependents += ["uda.schedule_steps", "selection.every", "selection.images"] * (stage == "adapt")
    dependents += [name for key in changed | replaced - {"weights"} for name in _DEPENDENTS.get(key, ())]
    if "recipe" in changed or (stored.get("recipe") and not trained and ("model" in changed or new_method != method)):
        dependents += [key for key in stored if key not in (*DATA_KEYS, "recipe", "model", "weights", "student.model")]

    following = {key for key in stored if key.startswith(tuple(dependents)) and key not in chosen}
    return (replaced | following) - options.keys()


def _architecture(model: Any) -> str | None:
    """The name of a named model, or that which a model file of ours was trained under."""
    if is_named_model(str(model)):
        return model
    from acclimate.models.store import architecture_name

    with suppress(InputError):  # Whatever opens the file for the run says what is wrong with it.
        return architecture_name(Path(str(model)))
    return None


def keys_of_the_method(stored: Mapping[str, Any], chosen: Collection[str]) -> set[str]:
    """Those that would undo any other method. Lengths stay, since they are to be the same for all."""
    names = "auto", *preset_names("methods")
    outdated = {key for name in names for key in outdated_keys(stored, {"method": name}, chosen)}
    outdated -= {key for key in stored if key.startswith("student.") and key in ("student.model", *chosen)}
    return outdated - {key for key in STEP_KEYS.values() if stored.get(key) and not stored.get("recipe")}
