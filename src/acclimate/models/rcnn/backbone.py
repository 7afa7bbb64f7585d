"""Which kind of backbone a spec asks for."""

from timm.models.resnet import ResNet

from acclimate.config import RcnnSpec
from acclimate.errors import InputError
from acclimate.models.backbones.base import Backbone
from acclimate.models.backbones.plain import BlockBackbone, PlainBackbone, is_plain
from acclimate.models.backbones.pretrained import Weights, outline
from acclimate.models.backbones.resnet import FoldedResNet
from acclimate.models.backbones.staged import StagedBackbone
from acclimate.models.backbones.vitdet import VitDet
from acclimate.models.rcnn.pyramid import LEVEL_STRIDES


def build_backbone(spec: RcnnSpec, weights: Weights | None) -> Backbone:
    whole = outline(spec.backbone, **spec.backbone_options)
    options = ({"drop_path_rate": spec.drop_path} if spec.drop_path else {}) | spec.backbone_options
    is_folded = isinstance(whole, ResNet) and not spec.train_norms and spec.attention_window is None
    if spec.stride_in_1x1 and not is_folded:
        raise InputError("detector.stride_in_1x1 is for ResNets with frozen norms alone. Leave it out.")
    if is_folded:
        return FoldedResNet(spec, weights, **options)

    backbone: BlockBackbone | StagedBackbone
    if spec.attention_window is not None:
        backbone = VitDet(spec, weights, whole)
    elif is_plain(whole):
        backbone = PlainBackbone(spec.backbone, weights, whole, not spec.train_norms, **options)
    else:
        strides = LEVEL_STRIDES[: spec.backbone_stages]
        backbone = StagedBackbone(
            spec.backbone, weights, strides, spec.frozen_stages, not spec.train_norms, output_norms=True, **options
        )
    if isinstance(backbone, BlockBackbone):
        if spec.backbone_stages != len(LEVEL_STRIDES) - 1:
            raise InputError(f"detector.backbone_stages has no effect on {spec.backbone}, which has no stages.")
        backbone.freeze(spec.frozen_stages)
    if spec.checkpointing and not isinstance(backbone, VitDet):
        try:
            backbone.net.set_grad_checkpointing()
        except (AssertionError, AttributeError) as error:
            raise InputError(f"timm has no activation checkpointing for {spec.backbone}. Leave it out.") from error
    return backbone
