"""From a config to a stage's objectives, and to the number of images that each takes a step."""

import math

from acclimate.config import Config, StageName
from acclimate.models.protocol import Detector
from acclimate.objectives.alignment import Alignment
from acclimate.objectives.base import Domain, Objective
from acclimate.objectives.distillation import Distillation
from acclimate.objectives.own import own_objectives
from acclimate.objectives.supervised import Supervised

Parts = list[tuple[Objective, int]]


def stream_sizes(config: Config, stage: StageName) -> dict[Domain, int]:
    """The images of each domain in a step. The batch counts views, so a source image with a pair counts twice."""
    views = 1 + config.stage(stage).has_second_view
    if stage == "burn_in" or not config.uses_target:
        return {"source": config.batch_size // views}
    if config.target_share == 1:
        return {"target": config.batch_size}
    source = max(1, math.floor(config.batch_size * (1 - config.target_share) / views + 0.5))
    return {"source": source, "target": config.batch_size - views * source}


def parts_of(config: Config, stage: StageName, student: Detector) -> Parts:
    """Objectives of one domain get the same images."""
    source, adapting = config.stage(stage), stage == "adapt"
    alignment = Alignment(config.align, student) if adapting and config.align.enabled else None
    fixed_anchors = adapting and bool(config.distill.probabilistic)
    objectives: list[Objective] = [
        Supervised(source.source_view, config.augment, alignment, fixed_anchors=fixed_anchors)
    ]
    if source.has_second_view:
        pair = source.source_pair
        objectives.append(
            Supervised((), config.augment, alignment, pair == "translated", f"loss_{pair}", fixed_anchors)
        )
    if adapting and config.distill.enabled:
        objectives.append(Distillation(config.distill, config.augment))
    if alignment is not None:
        objectives.append(alignment)
    if adapting:
        objectives += own_objectives(config, student)
    sizes = stream_sizes(config, stage)
    return [(objective, sizes[objective.domain]) for objective in objectives if objective.domain in sizes]
