"""The model that a run starts from: a named one with public or local weights, or a trained one."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from acclimate.config import Config
from acclimate.data.messages import quoted
from acclimate.data.records import Category, LabelledSet
from acclimate.errors import InputError
from acclimate.job.settings import NAMED_WEIGHTS, Settings, as_json, flatten, preset, preset_names
from acclimate.models.backbone import imagenet_weights
from acclimate.models.store import (
    Architecture,
    ModelInfo,
    Origin,
    Preprocessing,
    StoredModel,
    build_detector,
    is_ours,
    load_model,
    read_safetensors,
)

# The other fields of a spec decide which weights there are, or what they mean.
_FREE_OF_WEIGHTS = (
    *("frozen_stages", "sampled_anchors", "sampled_regions", "train_candidates", "test_candidates"),
    *("proposals", "max_detections", "min_score"),
)


def is_trained(config: Config) -> bool:
    return config.model not in preset_names("models")


def stored_start(config: Config) -> StoredModel | None:
    """The model that `--model` or `--weights` names, if it is a file of ours."""
    if is_trained(config):
        return load_model(Path(config.model))
    if config.weights not in NAMED_WEIGHTS and is_ours(read_safetensors(Path(config.weights))[1]):
        return load_model(Path(config.weights))
    return None


def apply_model(settings: Settings) -> StoredModel | None:
    """Add the model's preset to the settings, and return the stored model that the run starts from, if any."""
    config = settings.config
    if config.weights == "coco":
        raise InputError("--weights coco: no model has COCO weights. Use imagenet, none or a file.")
    if config.weights not in NAMED_WEIGHTS and not Path(config.weights).exists():
        raise InputError(f"--weights: there is no {config.weights}. Use imagenet, none or a safetensors file.")
    if is_trained(config):
        if not Path(config.model).exists():
            names = ", ".join(preset_names("models"))
            raise InputError(f"--model: there is no {config.model}. Use {names}, a model file or a run folder.")
        if config.weights != "imagenet":
            raise InputError("--weights says where a named model starts. Leave it out with a trained --model.")

    stored = stored_start(config)
    if stored is not None and is_trained(config):
        settings.settle("burn_in_steps", 0, "the model is trained already")
        if settings.is_open("image_size"):
            settings.add_preset(stored.info.preprocessing.model_dump(include={"image_size", "max_side"}))
    elif stored is not None:
        if "model" in settings.given and config.model != stored.info.architecture.name:
            raise InputError(f"--weights {config.weights} is a {stored.info.architecture.name}. Leave --model out.")
        settings.derive("model", stored.info.architecture.name, "that of --weights")
    elif config.weights == "none":
        settings.add_preset({"detector.frozen_stages": 0, "optimizer.backbone_factor": 1})

    if stored is not None:
        _keep_architecture(settings, stored)
    settings.add_preset(preset("models", config.model if stored is None else stored.info.architecture.name))
    return stored


def _keep_architecture(settings: Settings, stored: StoredModel) -> None:
    spec = flatten({"detector": stored.info.architecture.spec.model_dump(mode="json")})
    settings.add_preset(spec)
    wanted = as_json(settings.config)
    for key, value in spec.items():
        if wanted[key] != value and key.removeprefix("detector.") not in _FREE_OF_WEIGHTS:
            raise InputError(f"{key} is {value} in the trained model, and its weights depend on that. Leave it out.")


def starting_model(config: Config, source: LabelledSet, stored: StoredModel | None) -> StoredModel:
    trained = stored.info if stored is not None and is_trained(config) else None
    info = ModelInfo(
        architecture=Architecture(name=trained.architecture.name if trained else config.model, spec=config.detector),
        classes=trained.classes if trained else source.categories,
        preprocessing=Preprocessing(image_size=config.image_size, max_side=config.max_side),
        origin=trained.origin if trained else Origin(method=config.method, stage="burn_in", step=0),
    )
    if stored is not None:
        detector = build_detector(info, config.seed)
        weights = stored.detector.state_dict()
        if [c.name for c in info.classes] != [c.name for c in stored.info.classes]:
            weights |= {
                name: new for name, new in detector.state_dict().items() if name.startswith(detector.class_layers)
            }
        detector.load_state_dict(weights)
    elif config.weights == "imagenet":
        detector = build_detector(info, config.seed, imagenet_weights(config.detector.backbone))
    else:
        backbone = None if config.weights == "none" else read_safetensors(Path(config.weights))[0]
        detector = build_detector(info, config.seed, backbone)
    return StoredModel(detector, info)


def in_model_classes(source: LabelledSet, classes: tuple[Category, ...]) -> LabelledSet:
    """The source, with its classes matched by name to the model's."""
    index = {category.name: number for number, category in enumerate(classes)}
    if unknown := [name for name in source.names_with_boxes() if name not in index]:
        raise InputError(
            f"The source has boxes of {quoted(unknown)}, but the model knows only {quoted(index)}. "
            "Rename or drop them with --class-map, or learn new classes by passing the model as --weights."
        )
    renumbered = np.array([index.get(name, 0) for name in source.class_names()])
    return replace(source, categories=classes, classes=renumbered[source.classes])
