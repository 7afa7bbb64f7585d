"""Every setting of a run, typed. Unknown keys are refused.

The defaults here are the ALDI paper's. A method's and a model's preset, and then the rules in `job.rules`, replace
those that the user has not set.
"""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=32, le=16384)]
Augmentation = Literal["jitter", "blur", "erase", "mask"]
LossTerm = Literal["objectness", "rpn_box", "class", "roi_box"]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
StageName = Literal["burn_in", "adapt"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class RcnnSpec(Section):
    """The shape of a Faster R-CNN. It is stored in the model file."""

    backbone: str = "resnet50.tv_in1k"
    backbone_stages: Literal[3, 4] = 4
    frozen_stages: Annotated[int, Field(ge=0, le=5)] = 2
    stride_in_1x1: bool = False
    bgr: bool = False
    pixel_mean: tuple[float, float, float] = (123.675, 116.28, 103.53)
    pixel_std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (58.395, 57.12, 57.375)
    pyramid_channels: PositiveInt = 256
    head_width: PositiveInt = 1024
    smallest_anchor: PositiveFloat = 32
    anchor_ratios: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (0.5, 1, 2)
    sampled_anchors: PositiveInt = 256
    sampled_regions: PositiveInt = 512
    train_candidates: PositiveInt = 2000
    test_candidates: PositiveInt = 1000
    proposals: PositiveInt = 1000
    max_detections: PositiveInt = 100
    min_score: Share = 0.05


class Optimizer(Section):
    name: Literal["sgd", "adamw"] = "sgd"
    learning_rate: PositiveFloat = 0.01
    backbone_factor: NonNegativeFloat = 1
    weight_decay: NonNegativeFloat = 1e-4
    clip_norm: PositiveFloat | None = None


class Stage(Section):
    """How a stage treats the source. An `ema_rate` of 0 makes the teacher a copy of the student."""

    source_view: tuple[Augmentation, ...] = ("jitter", "blur", "erase")
    ema_rate: Share = 0.9996
    warmup_steps: NonNegativeInt = 100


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
    class_map: dict[str, str | None] = {}

    method: str = "auto"
    model: str = "rcnn-r50"
    weights: str = "imagenet"
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    minutes: PositiveFloat | None = None
    burn_in_steps: NonNegativeInt = 10_000
    steps: NonNegativeInt = 15_000
    batch_size: PositiveInt = 48
    image_size: Side = 1024
    max_side: Side = 2048
    precision: Precision = "auto"

    detector: RcnnSpec = RcnnSpec()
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
