"""From a stage's settings and networks to its trainer."""

from collections.abc import Sequence

import torch

from acclimate.config import Config, StageName
from acclimate.data.draws import seeded
from acclimate.models.protocol import Detector
from acclimate.objectives.method import Method
from acclimate.objectives.parts import parts_of
from acclimate.training.trainer import Trainer
from acclimate.training.world import World


def build_trainer(
    student: Detector, config: Config, stage: StageName, world: World, pupils: Sequence[tuple[Detector, Config]] = ()
) -> Trainer:
    """`pupils` are the smaller networks, each with its own settings."""
    smaller = [network.to(world.device) for network, _ in pupils]
    with seeded(torch.device("cpu"), config.seed, stage):
        parts = parts_of(config, stage, student, smaller)
    frozen = stage == "adapt" and config.teacher == "frozen"
    method = Method(student.to(world.device), config.stage(stage).ema_rate, parts, frozen, smaller)
    return Trainer(method.to(world.device), [config, *(own for _, own in pupils)], stage, world)
