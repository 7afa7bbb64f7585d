"""The shape of a classifier."""

from typing import Any, Literal

from pydantic import Field, PositiveInt

from acclimate.config.base import Section, Spec


class Bottleneck(Section):
    """A convolution, its batch norm and the one convolution that reads them, with the channels that pruning left."""

    conv: str
    norm: str
    reader: str
    width: PositiveInt


class ClassifierSpec(Spec):
    """A timm network with a linear layer on its pooled feature. `has_batch_norms` follows from the network."""

    task = "classification"
    terms = soft_terms = ("class",)

    family: Literal["classifier"] = "classifier"
    backbone: str = "resnet18.tv_in1k"
    backbone_options: dict[str, Any] = Field(default={})  # For timm.create_model.
    has_batch_norms: bool = True
    pruned: tuple[Bottleneck, ...] = ()

    @property
    def has_training_norms(self) -> bool:
        return self.has_batch_norms
