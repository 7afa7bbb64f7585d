"""From a config to a stage's objectives, and to the number of images that each takes a step."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from acclimate.config import Config, StageName
from acclimate.config.presets import is_named_model
from acclimate.models.protocol import Detector
from acclimate.objectives.alignment import Alignment
from acclimate.objectives.base import Domain, JointObjective, Objective
from acclimate.objectives.distillation import Distillation, Pupil
from acclimate.objectives.own import own_objectives
from acclimate.objectives.supervised import Supervised

Parts = list[tuple[Objective | JointObjective, int]]


def stream_sizes(config: Config, stage: StageName) -> dict[Domain, int]:
    """The images of each domain in a step. The batch counts views, so a source image with a pair counts twice."""
    views = 1 + config.stage(stage).has_second_view
    if stage == "burn_in" or not config.uses_target:
        return {"source": config.batch_size // views}
    if config.uda.enabled:
        return dict.fromkeys(("source", "target", "both"), config.batch_size // 2)
    if config.target_share == 1:
        return {"target": config.batch_size}
    source = max(1, math.floor(config.batch_size * (1 - config.target_share) / views + 0.5))
    return {"source": source, "target": config.batch_size - views * source}


def parts_of(config: Config, stage: StageName, student: Detector, pupils: Sequence[Detector] = ()) -> Parts:
    """Objectives of one domain get the same images. `pupils` are the smaller networks that the run also trains."""
    objectives = _adapting(config, student, pupils) if stage == "adapt" else _burning_in(config, pupils)
    sizes = stream_sizes(config, stage)
    return [(objective, sizes[objective.domain]) for objective in objectives if objective.domain in sizes]


def _burning_in(config: Config, pupils: Sequence[Detector]) -> list[Supervised]:
    """Of a teacher and its student, a trained one waits for the other."""
    own = _on_source(config, "burn_in")
    if not pupils:
        return own
    learners = [(own, config.model), (_for_pupil(own, pupils[-1]), config.student["model"])]
    learners += [(_for_pupil(own, assistant, "assistant"), "timm:") for assistant in pupils[:-1]]
    new = [objective for objectives, model in learners if is_named_model(model) for objective in objectives]
    return new or [objective for objectives, _ in learners for objective in objectives]


def _adapting(config: Config, student: Any, pupils: Sequence[Any]) -> list[Any]:
    alignment = Alignment(config.align, student) if config.align.enabled else None
    objectives: list[Any] = []
    if config.uda.enabled:
        from acclimate.objectives.kd_uda import KdUda

        objectives, pupil = [KdUda(config, [student, *pupils])], None
    else:
        objectives += _on_source(config, "adapt", alignment)
        objectives += _for_pupil(objectives, pupils[-1]) if pupils else []
        pupil = Pupil(pupils[-1], config.of_student.distill) if pupils else None
    if config.distill.enabled or pupil:
        objectives.append(Distillation(config.distill, config.augment, pupil, student.class_count))
    return [*objectives, *([alignment] if alignment else []), *own_objectives(config, student)]


def _on_source(config: Config, stage: StageName, alignment: Alignment | None = None) -> list[Supervised]:
    source, fixed_anchors = config.stage(stage), stage == "adapt" and bool(config.distill.probabilistic)
    objectives = [Supervised(source.source_view, config.augment, alignment, fixed_anchors=fixed_anchors)]
    if source.has_second_view:
        pair = source.source_pair
        objectives.append(
            Supervised((), config.augment, alignment, pair == "translated", f"loss_{pair}", fixed_anchors)
        )
    return objectives


def _for_pupil(objectives: list[Supervised], pupil: Detector, role: str = "student") -> list[Supervised]:
    return [
        replace(own, network=pupil, alignment=None, prefix=own.prefix.replace("loss", f"loss_{role}"))
        for own in objectives
    ]
