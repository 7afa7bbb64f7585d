"""Every setting of a run, typed. Unknown keys are refused. Nothing here imports PyTorch."""

from acclimate.config.base import LossTerm, Section, Side, Spec
from acclimate.config.families import SPECS, AnySpec
from acclimate.config.rcnn import RcnnSpec
from acclimate.config.run import (
    LAYOUT_KEYS,
    STAGES,
    STEP_KEYS,
    Augment,
    Augmentation,
    Config,
    Distill,
    Optimizer,
    Precision,
    Stage,
    StageName,
)

__all__ = [
    "LAYOUT_KEYS",
    "SPECS",
    "STAGES",
    "STEP_KEYS",
    "AnySpec",
    "Augment",
    "Augmentation",
    "Config",
    "Distill",
    "LossTerm",
    "Optimizer",
    "Precision",
    "RcnnSpec",
    "Section",
    "Side",
    "Spec",
    "Stage",
    "StageName",
]
