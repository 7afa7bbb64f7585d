"""The settings of a run.

The defaults here are the ALDI paper's. A method's and a model's preset, and then the rules in `job.rules`, replace
those that the user has not set.
"""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from acclimate.config.base import LossTerm, Section, Share, Side
from acclimate.config.families import AnySpec
from acclimate.config.rcnn import RcnnSpec

Augmentation = Literal["jitter", "blur", "erase", "mask"]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
StageName = Literal["burn_in", "adapt"]


class Optimizer(Section):
    name: Literal["sgd", "adamw"] = "sgd"
    learning_rate: PositiveFloat = 0.01
    schedule: Literal["constant", "step", "cosine"] = "constant"
    backbone_factor: NonNegativeFloat = 1
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 1
    weight_decay: NonNegativeFloat = 1e-4
    decay_norms: bool = False
    nesterov: bool = False
    clip_norm: PositiveFloat | None = None


class Stage(Section):
    """How a stage treats the source. An `ema_rate` of 0 makes the teacher a copy of the student.

    So it is for the first `ema_start` steps too. At `decay_steps` a cosine schedule ends, and a step schedule drops.
    """

    source_view: tuple[Augmentation, ...] = ("jitter", "blur", "erase")
    ema_rate: Share = 0.9996
    ema_start: NonNegativeInt = 0
    warmup_steps: NonNegativeInt = 100
    decay_steps: PositiveInt | None = None


class Distill(Section):
    """What the student learns from the teacher on the target. With no hard and no soft term, the target is unused."""

    target_view: tuple[Augmentation, ...] = ("jitter", "blur", "mask")
    threshold: Share = 0.8
    hard: tuple[LossTerm, ...] = ()
    soft: tuple[LossTerm, ...] = ()
    objectness_temperature: PositiveFloat = 1
    class_temperature: PositiveFloat = 1
    rpn_box_threshold: Share = 0.8

    @property
    def enabled(self) -> bool:
        return bool(self.hard or self.soft)


class Augment(Section):
    multi_scale: bool = True
    flip: bool = True
    blur_deviation: tuple[PositiveFloat, PositiveFloat] = (0.1, 2.0)
    mask_block: PositiveInt = 32
    mask_share: Share = 0.5


class Config(Section):
    source: Path
    source_val: Path | None = None
    target: Path | None = None
    target_test: Path | None = None
    class_map: dict[str, str | None] = Field(default={})

    method: str = "auto"
    model: str = "rcnn-r50"
    weights: str = "auto"
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    minutes: PositiveFloat | None = None
    burn_in_steps: NonNegativeInt = 10_000
    steps: NonNegativeInt = 15_000
    batch_size: PositiveInt = 48
    image_size: Side = 1024
    max_side: Side = 2048
    precision: Precision = "auto"
    norm_statistics: Literal["source", "target", "mixed"] = "target"

    detector: AnySpec = RcnnSpec()
    optimizer: Optimizer = Optimizer()
    burn_in: Stage = Stage()
    adapt: Stage = Stage()
    distill: Distill = Distill()
    augment: Augment = Augment()

    device: str = "auto"
    devices: PositiveInt = 1
    micro_batch_size: PositiveInt = 2
    workers: NonNegativeInt = 1
    cache_gb: NonNegativeFloat = 2
    checkpoint_seconds: NonNegativeFloat = 120

    def stage(self, name: StageName) -> Stage:
        return self.burn_in if name == "burn_in" else self.adapt

    def steps_of(self, name: StageName) -> int:
        return self.burn_in_steps if name == "burn_in" else self.steps


STAGES: tuple[StageName, ...] = ("burn_in", "adapt")
STEP_KEYS: dict[StageName, str] = {"burn_in": "burn_in_steps", "adapt": "steps"}

# These say how the work is laid out on the hardware, not what is computed, so a resumed run may change them.
LAYOUT_KEYS = frozenset({"device", "devices", "micro_batch_size", "workers", "cache_gb", "checkpoint_seconds"})
