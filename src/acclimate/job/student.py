"""`--student`: the settings of the smaller network, which are resolved like those of a model of its own."""

import torch

from acclimate.config import Config, Spec
from acclimate.config.flat import STUDENT_PREFIXES, as_json
from acclimate.config.presets import is_named_model
from acclimate.data.records import LabelledSet
from acclimate.errors import InputError
from acclimate.job import rules
from acclimate.job.families import classifier
from acclimate.job.settings import Settings
from acclimate.job.start import Start, apply_model

_SHARED = ("source", "task", "seed", "batch_size", "recipe", "burn_in_kind")
# What a pseudo-label misses is taught as background, so the student's must hold all that is more likely than not.
_PSEUDO_LABEL_THRESHOLD = 0.5


def begin_student(settings: Settings, device: torch.device) -> tuple[Settings, Start]:
    """All that needs no data."""
    config = settings.config
    values = as_json(config)
    shared = {key: values[key] for key in _SHARED}
    if config.weights == "none" and is_named_model(config.student["model"]):
        shared["weights"] = "none"
    if not config.burn_in_steps:
        shared["burn_in_steps"] = 0
    if config.task == "classification":
        shared["norm_statistics"] = config.norm_statistics
    own = {key: value for key, value in config.student.items() if not key.startswith("distill.")}
    student = Settings(shared | {"method": "source-only"} | own)
    try:
        return student, apply_model(student, device.type)
    except InputError as error:
        raise InputError(f"--student: {str(error).removeprefix('--model: ')}") from error


def finish_student(
    settings: Settings, student: Settings, start: Start, source: LabelledSet, device: torch.device
) -> None:
    """Write the student's settings among the run's. It sees the teacher's images, and if it can takes its anchors."""
    config, values = settings.config, as_json(settings.config)
    for key in ("image_size", "max_side", "tile"):
        student.replace_preset(key, values[key])
    spec = student.config.detector
    if start.stored is None and type(spec) is type(config.detector):
        student.add_preset({f"detector.{name}": values[f"detector.{name}"] for name in _anchors(spec)})
    rules.derive_from_source(student, source, device, start)

    resolved = {key: value for key, value in as_json(student.config).items() if key.startswith(STUDENT_PREFIXES)}
    for key, value in resolved.items():
        if not key.startswith("distill."):
            settings.replace_preset(f"student.{key}", value)
    for key in ("weights", "optimizer.learning_rate"):
        if key in student.reasons:
            settings.reasons[f"student.{key}"] = student.reasons[key]
    if student.config.micro_batch_size > config.micro_batch_size:
        settings.derive("micro_batch_size", student.config.micro_batch_size, student.reasons["micro_batch_size"])
    if not config.uda.enabled:
        _derive_terms(settings, student.config.detector)


def _anchors(spec: Spec) -> list[str]:
    return [name for name in spec.paired_fields if name not in spec.addable]


def _derive_terms(settings: Settings, spec: Spec) -> None:
    is_paired = spec.pairs_with(settings.config.detector)
    possible = spec.soft_terms if is_paired else ()
    how = "the teacher's outputs are at the same places" if is_paired else "the teacher's outputs are of another kind"
    settings.derive("student.distill.soft", list(possible), how)
    soft = settings.config.of_student.distill.soft
    settings.derive("student.distill.hard", [term for term in spec.terms if term not in soft], "the other terms")
    settings.derive("student.distill.threshold", _PSEUDO_LABEL_THRESHOLD, "missed objects are taught as background")
    distill = settings.config.of_student.distill
    if not (distill.enabled and set(distill.soft) <= set(possible) and set(distill.hard) <= set(spec.terms)):
        raise InputError(
            f"This student learns from this teacher by student.distill.hard terms among {', '.join(spec.terms)}, and "
            f"by student.distill.soft terms among {', '.join(possible) or 'none'}. Name at least one, and no others."
        )


def assistant_of(config: Config, student: Config) -> Config:
    """The student's config, with the assistant's network."""
    name = str(config.kd.assistant).removeprefix("timm:")
    own = {"source": config.source, "task": config.task, "method": "source-only", "image_size": config.image_size}
    assistant = Settings(own | {"detector.family": "classifier", "detector.backbone": name})
    try:
        classifier.prepare(assistant, "cpu")
        classifier.require_size(assistant)
    except InputError as error:
        raise InputError(f"kd.assistant: {str(error).removeprefix('--model: ')}") from error
    weights = "none" if student.weights == "none" else "imagenet"
    return student.model_copy(
        update={"model": f"timm:{name}", "weights": weights, "detector": assistant.config.detector}
    )
