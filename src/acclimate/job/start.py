"""The model that a run starts from: a named one with public or local weights, or a trained one."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acclimate.config import SPECS, Config, Task
from acclimate.config.flat import as_json
from acclimate.config.presets import NAMED_WEIGHTS, BaseRate, flatten, is_named_model, model_preset, preset_names
from acclimate.config.recipes import recipe_settings
from acclimate.errors import InputError, did_you_mean
from acclimate.importing.checkpoint import import_checkpoint
from acclimate.job.existing import kinds_of_model, require_start
from acclimate.job.families import FAMILIES, PUBLISHERS
from acclimate.job.settings import Settings
from acclimate.job.terms import fit_method
from acclimate.models.store import StoredModel, load_model, saved_by_us, tensor_names


@dataclass(frozen=True)
class Start:
    """`stored` is the whole detector that a run starts from, if there is one."""

    stored: StoredModel | None
    base_rate: BaseRate


def is_trained(config: Config) -> bool:
    return not is_named_model(config.model)


def has_source_only_model(config: Config) -> bool:
    """Without a burn-in, a named model has not learned the classes yet, and its score would flatter any method."""
    return config.burn_in_steps > 0 or is_trained(config.of_delivered)


def stored_start(config: Config) -> StoredModel | None:
    """The whole detector that `--model` or `--weights` names, if they name one."""
    if is_trained(config):
        return load_model(Path(config.model))
    if config.weights in NAMED_WEIGHTS:
        return PUBLISHERS[config.weights].published(config) if config.weights in PUBLISHERS else None
    file = Path(config.weights)
    try:
        is_ours = saved_by_us(file)
    except InputError:
        if file.is_dir() or file.suffix == ".safetensors":
            raise
        return import_checkpoint(file)
    if is_ours:
        return load_model(file)
    is_whole_detector = any("roi_heads." in name for name in tensor_names(file))
    return import_checkpoint(file) if is_whole_detector else None


def apply_model(settings: Settings, device_type: str) -> Start:
    """Add all that follows from `--model` and `--weights` to the settings."""
    config = settings.config
    _require_usable(config)
    stored = None if config.weights in PUBLISHERS else stored_start(config)
    name = config.model if stored is None else stored.info.architecture.name
    if stored is None:
        _choose_weights(settings)
    elif is_trained(config):
        if not is_named_model(config.student.get("model", "")) or config.kd.order == "prune":
            settings.settle("burn_in_steps", 0, "the model is trained already")
        if config.uda.loss == "adabn" and not config.has_student:
            settings.settle("adapt.rate_factor", 0, "AdaBN keeps the weights of a trained model")
            settings.add_preset({"steps": 1})
        if settings.is_open("image_size"):
            settings.add_preset(stored.info.preprocessing.model_dump(include={"image_size", "max_side"}))
        settings.add_preset({"tile": stored.info.preprocessing.tile})
    elif "model" in settings.given and config.model != name:
        raise InputError(f"--weights {config.weights} is a {name}. Leave --model out.")
    else:
        settings.derive("model", name, "that of --weights")

    preset = model_preset(name, settings.config.weights if stored is None else _like_weights(stored, config))
    _require_task(config, name, SPECS[preset.settings["detector.family"]].task)
    has_stages = "frozen_stages" in settings.spec_of(preset.settings).model_fields
    if settings.config.weights == "none":
        settings.add_preset({"optimizer.backbone_factor": 1} | ({"detector.frozen_stages": 0} if has_stages else {}))
    settings.add_preset(preset.settings)
    _apply_recipe(settings, name, stored)
    fit_method(settings)
    if stored is None:
        FAMILIES[settings.config.detector.family].prepare(settings, device_type)
        stored = stored_start(settings.config) if settings.config.weights in PUBLISHERS else None
    if stored is not None:
        _keep_architecture(settings, stored)
    elif not settings.config.burn_in_steps:
        _adapt_an_untrained_model(settings, preset.settings)
    return Start(stored, preset.base_rate)


def _apply_recipe(settings: Settings, model: str, stored: StoredModel | None) -> None:
    config = settings.config
    if config.recipe is not None:
        weights = config.weights if config.weights in NAMED_WEIGHTS else "auto" if stored else "imagenet"
        of_method = settings.of_method | {"burn_in_kind": config.burn_in_kind}
        values = recipe_settings(config.recipe, model, config.method, weights, of_method)
        if "steps" in settings.given and not config.uses_target:  # As in `train`, where they are all the steps.
            values.pop("burn_in_steps", None)
        settings.add_recipe(values | ({"burn_in_steps": 0} if is_trained(config) else {}))


def _adapt_an_untrained_model(settings: Settings, preset: Mapping[str, Any]) -> None:
    """What protects a trained network during adaptation would only hold a new one back."""
    if "adapt.rate_factor" in preset.keys() - settings.of_method.keys():
        settings.settle("adapt.rate_factor", 1, "there is no burn-in to protect")
    if settings.config.detector.has_training_norms:
        settings.derive("norm_statistics", "source", "there is no burn-in whose statistics could be kept")


def _require_usable(config: Config) -> None:
    require_start(config)
    if is_trained(config):
        if (Path(config.model) / "config.json").is_file():
            raise InputError(f"--model: {config.model} looks like transformers' folder. Write hf:{config.model}.")
        if config.weights not in ("auto", "imagenet"):  # The config.yaml of a format 1 run has the latter.
            raise InputError("--weights says where a named model starts. Leave it out with a trained --model.")


def _require_task(config: Config, name: str, task: Task) -> None:
    if task == config.task:
        return
    if task == "detection":
        raise InputError(
            f"--model: {name} is a detector, but the source's labels are classes of whole images. Pass labels with "
            "boxes, or name a classifier such as resnet18."
        )
    asked = config.model.removeprefix("timm:")
    raise InputError(
        f"--model: there is no detector '{asked}'.{did_you_mean(asked, preset_names('models'))} A timm name alone "
        "stands for a classifier, whose source has a class for each image. "
        f"For boxes, use {kinds_of_model(config.task)}."
    )


def _choose_weights(settings: Settings) -> None:
    config = settings.config
    best = model_preset(config.model).weights
    if config.weights in PUBLISHERS and best not in PUBLISHERS:
        raise InputError(f"--weights {config.weights}: {config.model} has none. Use imagenet, none or a file.")
    if config.weights in ("auto", *PUBLISHERS) and config.weights != best:
        settings.overrule("weights", best, "the best public weights that the model has")


def _like_weights(stored: StoredModel, config: Config) -> str:
    """A local copy of the public weights is trained from as they are."""
    return "auto" if stored.info.origin.stage == "imported" and not is_trained(config) else "file"


def _keep_architecture(settings: Settings, stored: StoredModel) -> None:
    spec, wanted = stored.info.architecture.spec, as_json(settings.config)
    for key, value in flatten({"detector": spec.model_dump(mode="json")}).items():
        is_free = key.removeprefix("detector.") in spec.free_of_weights
        if key.removeprefix("detector.") in spec.addable and wanted[key] and not is_trained(settings.config):
            continue
        if key in settings.given:
            if wanted[key] != value and not is_free:
                raise InputError(
                    f"{key} is {value} in the trained model, and its weights depend on that. Leave it out."
                )
        # A foreign checkpoint does not say how it is to be trained, and the preset does.
        elif settings.is_open(key) or not (is_free and stored.info.origin.stage == "imported"):
            settings.replace_preset(key, value)
