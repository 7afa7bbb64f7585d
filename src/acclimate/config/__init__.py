"""Every setting of a run, typed. Unknown keys are refused. Nothing here imports PyTorch."""

from acclimate.config.augment import Augment, Augmentation
from acclimate.config.base import LossTerm, Section, Side, Spec, Task
from acclimate.config.classifier import ClassifierSpec
from acclimate.config.families import SPECS, AnySpec
from acclimate.config.keys import LAYOUT_KEYS, MEASURED_KEYS, STAGES, STEP_KEYS, StageName
from acclimate.config.method import Align, Distill, Stage
from acclimate.config.optimizer import Optimizer
from acclimate.config.rcnn import RcnnSpec
from acclimate.config.run import Config
from acclimate.config.selection import Scale, Selection
from acclimate.config.shrinking import Kd, Uda
from acclimate.options import Precision

__all__ = [
    "LAYOUT_KEYS",
    "MEASURED_KEYS",
    "SPECS",
    "STAGES",
    "STEP_KEYS",
    "Align",
    "AnySpec",
    "Augment",
    "Augmentation",
    "ClassifierSpec",
    "Config",
    "Distill",
    "Kd",
    "LossTerm",
    "Optimizer",
    "Precision",
    "RcnnSpec",
    "Scale",
    "Section",
    "Selection",
    "Side",
    "Spec",
    "Stage",
    "StageName",
    "Task",
    "Uda",
]
