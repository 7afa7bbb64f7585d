"""Every setting of a run, typed. Unknown keys are refused. Nothing here imports PyTorch."""

from acclimate.config.augment import Augment, Augmentation
from acclimate.config.base import LossTerm, Section, Side, Spec
from acclimate.config.families import SPECS, AnySpec
from acclimate.config.method import Align, Distill, Stage
from acclimate.config.rcnn import RcnnSpec
from acclimate.config.run import LAYOUT_KEYS, STAGES, STEP_KEYS, Config, Optimizer, Precision, StageName

__all__ = [
    "LAYOUT_KEYS",
    "SPECS",
    "STAGES",
    "STEP_KEYS",
    "Align",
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
