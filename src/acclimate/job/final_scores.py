"""What is measured of a run's saved models: their scores, their thresholds and, with a student, their sizes."""

import copy
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import torch

from acclimate.config import Config
from acclimate.data.run_data import RunData
from acclimate.evaluation.detection import best_threshold
from acclimate.job.folder import RunFolder
from acclimate.job.plan import Plan
from acclimate.job.scoring import score_model, shared_model
from acclimate.job.start import has_source_only_model
from acclimate.models.cost import flops, latency, parameters
from acclimate.models.store import rewrite_info
from acclimate.reporting.scored import Scored
from acclimate.reporting.summary import Size
from acclimate.training.world import World

MEASURING_SECONDS = 2


def score_models(plan: Plan, folder: RunFolder, data: RunData, world: World, scores_start: bool) -> dict[str, Scored]:
    """The saved files are what is scored, just as `acclimate evaluate` would score them."""
    score, scored = partial(_score_and_set_threshold, data, world), {}
    if not plan.adapted_steps:
        scored["source_only"] = scored["delivered"] = score(folder.source_only, folder.model)
    else:
        if scores_start and has_source_only_model(plan.config):
            scored["source_only"] = score(folder.source_only)
        scored["delivered"] = score(folder.model)
    if plan.config.has_student:
        scored["teacher"] = score(folder.teacher)
    return scored


def _score_and_set_threshold(data: RunData, world: World, file: Path, *copies: Path) -> Scored:
    scored = Scored(shared_model(file, world), {}, {})
    for role, truth in {"source_val": data.source_val, "target_test": data.target_test}.items():
        if truth is not None:
            title = f"Scoring {file.name} on {role}"
            scored.found[role], scored.scores[role] = score_model(scored.model, truth, world, title)
    if data.source_val is not None and data.source_val.task == "detection":
        threshold = best_threshold(data.source_val, scored.found["source_val"])
        for each in (file, *copies):
            scored.model.info = world.from_leader(partial(rewrite_info, each, threshold=threshold))
    return scored


def measure_sizes(config: Config, scored: Mapping[str, Scored], data: RunData) -> dict[str, Size]:
    """On a CPU, for the first target image or its first tile. A pruned model's teacher is the network before that."""
    if not config.has_student or data.target is None:
        return {}
    sizes, cpu = {}, torch.device("cpu")
    for role, model in (("teacher", scored["teacher"].model), ("student", scored["delivered"].model)):
        image, network = next(model.inputs(data.target.paths[:1]))[:1].to(cpu), copy.deepcopy(model.detector).to(cpu)
        name = model.info.architecture.name.removeprefix("timm:")
        sizes[role] = Size(
            name=f"{name}, pruned" if config.prunes and role == "student" else name,
            parameters=parameters(network),
            gflops=round(flops(network, image)[0] / 1e9, 4),
            latency_ms=round(1000 * latency(network, image), 2),
        )
    return sizes
