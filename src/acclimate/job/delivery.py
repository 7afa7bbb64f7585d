"""Writing a run's model files, each with the stage and the step that it comes from."""

import random
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from acclimate.config import Config, StageName
from acclimate.data.batch import Images
from acclimate.data.records import ImageSet
from acclimate.deploy.model import Model
from acclimate.files import atomic_write
from acclimate.job.folder import RunFolder
from acclimate.job.plan import Plan
from acclimate.models.info import ModelInfo, Origin
from acclimate.models.protocol import Detector
from acclimate.models.store import StoredModel, save_model
from acclimate.objectives.norms import estimate_statistics
from acclimate.training.trainer import state_name

_IMAGES_FOR_STATISTICS = 16


def unadapted(network: Detector, info: ModelInfo, config: Config, steps: int) -> StoredModel:
    """After that many steps on labels alone. With none, it is what the run started from."""
    method = "source-only" if config.labels == "source" else config.method_name
    origin = Origin(method=method, stage="burn_in", step=steps) if steps else info.origin
    return StoredModel(network, info.model_copy(update={"origin": origin}))


def adapted(network: Detector, info: ModelInfo, config: Config, step: int) -> StoredModel:
    changes: dict[str, object] = {"origin": Origin(method=config.method_name, stage="adapt", step=step)}
    if config.prunes:
        changes["architecture"] = info.architecture.model_copy(update={"spec": network.spec})
    if (sizes := config.sizes_in("adapt")) != config.sizes_in("burn_in"):
        changes["preprocessing"] = info.preprocessing.model_copy(update=sizes)
    return StoredModel(network, info.model_copy(update=changes))


def as_saved(network: Detector, info: ModelInfo, config: Config, stage: StageName, step: int) -> StoredModel:
    return (adapted if stage == "adapt" else unadapted)(network, info, config, step)


def delivered_so_far(plan: Plan, checkpoint: Mapping[str, Any]) -> StoredModel:
    """The average of the smallest network, as an unfinished run last saved it."""
    network, state = plan.models[-1].build(), checkpoint["trainer"]
    network.load_state_dict(state[state_name("teacher", len(plan.pupils))])
    return as_saved(network.eval(), plan.models[-1], plan.config, checkpoint["stage"], state["steps_done"])


def deliver_unadapted(networks: Sequence[Detector], plan: Plan, folder: RunFolder) -> None:
    steps = plan.source_only_steps
    if len(networks) > 1:
        save_model(unadapted(networks[0], plan.model, plan.config, steps), folder.teacher)
    if plan.spends_adaptation_on_source:  # Otherwise the burn-in's file is this model already.
        save_model(unadapted(networks[-1], plan.models[-1], plan.config, steps), folder.source_only)
    _copy(folder.source_only, folder.model)


def deliver_adapted(
    networks: Sequence[Detector], plan: Plan, folder: RunFolder, target: ImageSet | None, device: torch.device
) -> None:
    """`networks` are those of the last step. The smallest gives way to the candidate that the plan has chosen."""
    config = plan.config
    last_step = plan.choice.checks[-1].step if plan.choice else config.steps
    files = ({0: folder.teacher} if len(networks) > 1 else {}) | ({} if plan.choice else {-1: folder.model})
    for place, file in files.items():
        model = adapted(networks[place], plan.models[place], config, last_step)
        if config.uda.loss == "adabn" and target is not None:
            _take_statistics(model, target, config, device)
        save_model(model, file)
    if plan.choice:
        _copy(folder.candidate(plan.choice.step), folder.model)


def _copy(file: Path, to: Path) -> None:
    with atomic_write(to) as temporary:
        shutil.copyfile(file, temporary)


def _take_statistics(model: StoredModel, target: ImageSet, config: Config, device: torch.device) -> None:
    # Shuffled, since a folder may hold one class after another, and a norm sees only the variance within a batch.
    paths = random.Random(config.seed).sample(target.paths, len(target))
    predictor, size = Model(model, device), max(_IMAGES_FOR_STATISTICS, config.batch_size // 2)
    groups = (paths[start : start + size] for start in range(0, len(paths), size))
    estimate_statistics(model.detector, (Images.joined(list(predictor.inputs(group))) for group in groups))
