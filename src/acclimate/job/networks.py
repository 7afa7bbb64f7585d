"""The networks that a run trains, built from its resolved settings."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from acclimate.config import Config, StageName
from acclimate.data.messages import quoted
from acclimate.data.records import Category, LabelledSet
from acclimate.errors import InputError
from acclimate.job.start import is_trained, stored_start
from acclimate.job.student import assistant_of
from acclimate.models.backbones.pretrained import imagenet_weights
from acclimate.models.families import build_detector
from acclimate.models.info import Architecture, ModelInfo, Origin, Preprocessing
from acclimate.models.protocol import Detector
from acclimate.models.store import StoredModel, read_safetensors
from acclimate.training.building import build_trainer
from acclimate.training.trainer import Trainer
from acclimate.training.world import World


def learners_of(config: Config) -> list[Config]:
    """A config for each network that the run trains, from the largest to the smallest."""
    if not config.has_student or config.prunes:
        return [config]
    student = config.of_student
    if config.uda.enabled and config.kd.order != "kd-then-uda":
        taught = {"rate_factor": student.adapt.rate_factor * config.kd.rate_factor, "decay_steps": None}
        student = student.model_copy(update={"adapt": student.adapt.model_copy(update=taught)})
    return [config, student] if config.kd.assistant is None else [config, assistant_of(config, student), student]


def starting_models(config: Config, source: LabelledSet, stored: StoredModel | None) -> list[StoredModel]:
    """For `learners_of`. `stored` is what the largest starts from, and all have its classes."""
    models = [starting_model(config, source, stored)]
    classes = models[0].info.classes
    for own in learners_of(config)[1:]:
        model = starting_model(own, source, stored_start(own), classes)
        if is_trained(own) and [c.name for c in model.info.classes] != [c.name for c in classes]:
            raise InputError(
                f"--student {own.model} has other classes than the teacher. To start from its weights all the same, "
                f"pass --student {model.info.architecture.name} --set student.weights={own.model}"
            )
        models.append(model)
    return models


def trainer_for(networks: Sequence[Detector], config: Config, stage: StageName, world: World) -> Trainer:
    pupils = list(zip(networks, learners_of(config), strict=True))[1:]
    return build_trainer(networks[0], config, stage, world, pupils)


def starting_model(
    config: Config, source: LabelledSet, stored: StoredModel | None, classes: tuple[Category, ...] | None = None
) -> StoredModel:
    """A new model has the source's classes, unless it is given others."""
    trained = stored.info if stored is not None and is_trained(config) else None
    sizes = config.model_dump(include={"image_size", "max_side", "tile"})
    keeps_sizes = trained is not None and trained.preprocessing.model_dump(include=set(sizes)) == sizes
    source_side = int(np.median(source.images.sizes.min(1)))
    crop: dict[str, Any] = {"crop_share": config.crop_share, "canvas": "exact"} if config.crop_share else {}
    info = ModelInfo(
        architecture=Architecture(name=trained.architecture.name if trained else config.model, spec=config.detector),
        classes=trained.classes if trained else classes or source.categories,
        preprocessing=trained.preprocessing if trained and keeps_sizes else Preprocessing(**sizes, **crop),
        origin=trained.origin if trained else Origin(method=config.method_name, stage="burn_in", step=0),
        source_side=source_side,
        precision=config.precision,
    )
    spec, count = config.detector, len(info.classes)
    if stored is not None:
        detector = build_detector(spec, count, config.seed)
        detector.take_weights(stored.detector, _same_classes(info.classes, stored.info.classes))
    elif config.weights == "none":
        detector = build_detector(spec, count, config.seed)
    elif spec.backbone is None:
        raise InputError(
            f"--weights {config.weights}: name a timm network in detector.backbone, or use --weights none."
        )
    elif config.weights == "imagenet":
        detector = build_detector(spec, count, config.seed, imagenet_weights(spec.backbone))
    else:
        detector = build_detector(spec, count, config.seed, read_safetensors(Path(config.weights))[0])
    return StoredModel(detector, info)


def _same_classes(ours: tuple[Category, ...], theirs: tuple[Category, ...]) -> list[int | None]:
    """For each of our classes, the index of theirs with the same name; failing that, the same but for case and `_`."""

    def loosely(name: str) -> str:
        return name.casefold().replace("_", " ")

    exact = {category.name: index for index, category in enumerate(theirs)}
    loose = {loosely(name): index for name, index in exact.items()}
    return [exact.get(category.name, loose.get(loosely(category.name))) for category in ours]


def in_model_classes(source: LabelledSet, classes: tuple[Category, ...], role: str = "The source") -> LabelledSet:
    """A labelled set, with its classes matched by name to the model's."""
    index = {category.name: number for number, category in enumerate(classes)}
    if unknown := [name for name in source.names_with_boxes() if name not in index]:
        raise InputError(
            f"{role} has {source.label_noun} of {quoted(unknown)}, but the model knows only {quoted(index)}. "
            "Rename or drop them with --class-map, or learn new classes by passing the model as --weights."
        )
    renumbered = np.array([index.get(name, 0) for name in source.class_names()])
    return replace(source, categories=classes, classes=renumbered[source.classes])
