"""The shape of a Faster R-CNN. The defaults are the ALDI paper's ResNet-50."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from acclimate.config.base import Spec


class RcnnSpec(Spec):
    terms = soft_terms = ("objectness", "rpn_box", "class", "roi_box")
    has_regions = True
    addable = ("gaussian", "learn_anchors")
    paired_fields = ("smallest_anchor", "anchor_ratios", "canonical_size", "conventions", *addable)
    free_of_weights = (
        *Spec.free_of_weights,
        *("frozen_stages", "drop_path", "checkpointing", "sampled_anchors", "sampled_regions"),
        *("train_candidates", "test_candidates", "proposals"),
    )

    family: Literal["rcnn"] = "rcnn"
    backbone: str = "resnet50.tv_in1k"
    backbone_options: dict[str, Any] = Field(default={})  # For timm.create_model.
    backbone_stages: Literal[3, 4] = 4
    frozen_stages: Annotated[int, Field(ge=0, le=5)] = 2
    train_norms: bool = False
    stride_in_1x1: bool = False
    attention_window: PositiveInt | None = None  # Makes a ViT a ViTDet.
    drop_path: Annotated[float, Field(ge=0, lt=1)] = 0
    checkpointing: bool = False
    bgr: bool = False

    pyramid_channels: PositiveInt = 256
    rpn_convs: Annotated[int, Field(ge=1, le=4)] = 1
    head_convs: NonNegativeInt = 0
    head_norm: bool = False  # A LayerNorm after each of `head_convs`.
    head_layers: Literal[1, 2] = 2
    head_width: PositiveInt = 1024
    gaussian: bool = False  # Both regressors also give a variance.
    learn_anchors: bool = False

    # torchvision rounds its anchors, and pools with two samples a bin and no half-pixel shift.
    conventions: Literal["detectron2", "torchvision"] = "detectron2"
    smallest_anchor: PositiveFloat = 32
    anchor_ratios: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (0.5, 1, 2)
    canonical_size: PositiveFloat | None = None  # The side of a box that is pooled from p4.
    sampled_anchors: PositiveInt = 256
    sampled_regions: PositiveInt = 512
    train_candidates: PositiveInt = 2000
    test_candidates: PositiveInt = 1000
    proposals: PositiveInt = 1000

    @property
    def has_training_norms(self) -> bool:
        return self.train_norms
