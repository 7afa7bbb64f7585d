"""Building a transformers network from its spec alone, and preparing it for training."""

from typing import Any

import torch
from timm.layers import freeze_batch_norm_2d
from torch import nn

from acclimate.config.detr import DetrSpec
from acclimate.errors import InputError
from acclimate.models.backbones.pretrained import Weights, outline, without_classifier
from acclimate.models.detr.deformable import use_lean_sampling
from acclimate.models.detr.description import backbone_name, config_for, is_timm_resnet, library
from acclimate.models.detr.kinds import KINDS
from acclimate.models.layers.depthwise import use_float32_depthwise
from acclimate.models.layers.folding import fold_norms, open_residual_branches
from acclimate.models.protocol import matches

_FOLDABLE_BACKBONES = ("resnet", "rt_detr_resnet", "hgnet_v2")
_OVERRIDES = {
    "attention_dropout": 0.0,
    "activation_dropout": 0.0,
    "auxiliary_loss": False,
    "return_dict": True,
    # transformers would tie even the heads that are meant to differ by layer. Each kind shares its own.
    "tie_word_embeddings": False,
    # Denoising queries are not trained, so their embedding is left out.
    "num_denoising": 0,
    # Positions and anchors follow the size of each batch.
    "eval_size": None,
    "anchor_image_size": None,
}


def build_network(spec: DetrSpec, classes: int, backbone_weights: Weights | None, weights: Weights | None) -> Any:
    """`weights` are those of the whole network as transformers names them; `backbone_weights` are timm's."""
    config = config_for(spec, classes)
    config.update(_OVERRIDES | {"dropout": spec.dropout})
    builder = library().AutoModelForObjectDetection
    try:
        network = builder.from_config(config, trust_remote_code=False, dtype=torch.float32)
    except (TypeError, ValueError, IndexError, RuntimeError) as error:
        raise InputError(f"detector.network: transformers cannot build this network. Correct it.\n{error}") from error
    KINDS[config.model_type].prepare(network)

    backbone, name = network.model.backbone.model, backbone_name(config)
    if weights is not None:
        _load_part(network, weights)
    elif backbone_weights is not None:
        _load_part(backbone, without_classifier(backbone_weights, outline(name), name))
    else:
        open_residual_branches(backbone)

    for part in network.model.children():
        if part is not network.model.backbone or name in _FOLDABLE_BACKBONES or is_timm_resnet(name):
            fold_norms(part)
    freeze_batch_norm_2d(network)
    use_float32_depthwise(network)
    use_lean_sampling(network)
    _freeze_stages(backbone, spec.frozen_stages)
    return network


@torch.no_grad()
def backbone_strides(network: Any, side: int = 64) -> list[int]:
    """Measured, since transformers' backbones do not state them."""
    levels = network.model.backbone(torch.zeros(1, 3, side, side), torch.ones(1, side, side))
    return [side // level.shape[2] for level, _ in levels]


def _load_part(module: nn.Module, weights: Weights) -> None:
    module.load_state_dict({name: weights[name] for name in module.state_dict()})


def _freeze_stages(backbone: nn.Module, count: int) -> None:
    """The patterns cover the names in timm's ResNets and in transformers' own backbones, whose choice this replaces."""
    stages = [("conv1.*", "embedder.*"), *((f"layer{i + 1}.*", f"encoder.stages.{i}.*") for i in range(4))]
    frozen = [pattern for stage in stages[:count] for pattern in stage]
    for name, parameter in backbone.named_parameters():
        parameter.requires_grad_(not matches(name, frozen))
