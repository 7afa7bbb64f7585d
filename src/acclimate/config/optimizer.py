"""How a network's weights are updated."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from acclimate.config.base import Section


class Optimizer(Section):
    name: Literal["sgd", "adamw"] = "sgd"
    learning_rate: PositiveFloat = 0.01
    schedule: Literal["constant", "step", "cosine", "inverse"] = "constant"
    backbone_factor: NonNegativeFloat = 1
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 1
    weight_decay: NonNegativeFloat = 1e-4
    decay_norms: bool = False
    nesterov: bool = False
    clip_norm: PositiveFloat | None = None
    clip_value: PositiveFloat | None = None
