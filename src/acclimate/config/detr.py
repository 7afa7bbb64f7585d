"""The shape of a detector of the DETR family."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from acclimate.config.base import Share, Spec


class DetrSpec(Spec):
    """`network` is the transformers config, so that the spec alone rebuilds the network. `queries` replaces its own.

    `repository` is the hub repository or folder of `hf:NAME`, and `backbone` the timm ResNet of `--weights imagenet`.
    """

    terms = ("class", "box", "giou")
    soft_terms = ()
    free_of_weights = (*Spec.free_of_weights, "frozen_stages", "dropout")

    family: Literal["detr"] = "detr"
    repository: str | None = None
    network: dict[str, Any] = Field(default_factory=dict)
    queries: PositiveInt | None = None
    frozen_stages: Annotated[int, Field(ge=0, le=5)] = 2
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0
    min_score: Share = 0
