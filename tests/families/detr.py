import torch

from acclimate.config import Optimizer
from acclimate.config.detr import DetrSpec
from families import Case

_TRANSFORMER = {
    "d_model": 64,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "num_queries": 12,
}
_HYBRID = _TRANSFORMER | {
    "d_model": 16,
    "encoder_hidden_dim": 16,
    "encoder_in_channels": [16, 24, 32],
    "decoder_in_channels": [16, 16, 16],
    "num_queries": 30,  # More than the smallest canvas has places for.
}
_RESNET = {
    "model_type": "rt_detr_resnet",
    "embedding_size": 8,
    "hidden_sizes": [8, 16, 24, 32],
    "depths": [1, 1, 1, 1],
    "layer_type": "basic",
    "out_indices": [2, 3, 4],
}
_HGNET = {
    "model_type": "hgnet_v2",
    "stem_channels": [3, 8, 8],
    "hidden_sizes": [8, 16, 24, 32],
    "stage_in_channels": [8, 8, 16, 24],
    "stage_mid_channels": [8, 8, 8, 8],
    "stage_out_channels": [8, 16, 24, 32],
    "stage_num_blocks": [1, 1, 1, 1],
    "stage_numb_of_layers": [1, 1, 1, 1],
    "use_learnable_affine_block": True,
    "out_indices": [2, 3, 4],
}
_DEFORMABLE = _TRANSFORMER | {"model_type": "deformable_detr", "backbone": "test_resnet"}
NETWORKS = {
    "detr": _TRANSFORMER | {"model_type": "detr", "backbone": "test_resnet"},
    "deformable": _DEFORMABLE,
    "deformable-refining": _DEFORMABLE | {"with_box_refine": True},
    "rt-detr": _HYBRID | {"model_type": "rt_detr", "backbone_config": _RESNET},
    "rt-detr-v2": _HYBRID | {"model_type": "rt_detr_v2", "backbone_config": _RESNET},
    "d-fine": _HYBRID | {"model_type": "d_fine", "backbone_config": _HGNET, "depth_mult": 0.34},
}


@torch.no_grad()
def spread(model, generator):
    """For our detector or for transformers' own. Every layer passes its signal on, and no norm is an identity."""
    for name, tensor in model.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.7, 1.5, generator=generator)
        elif name.endswith(("bias", "running_mean")):
            tensor.normal_(0, 0.1, generator=generator)
        elif name.endswith("weight") and tensor.ndim == 1:
            tensor.uniform_(0.7, 1.2, generator=generator)
        elif name.endswith("weight"):
            deviation = 1 if "embeddings" in name else tensor[0].numel() ** -0.5
            tensor.normal_(0, deviation, generator=generator)


def case(name, learns=False, idle=(), **changes):
    spec = DetrSpec(network=NETWORKS[name], max_detections=10, **changes)
    return Case(
        spec,
        spread,
        ("class",),
        spec if learns else None,
        Optimizer(name="adamw", learning_rate=2e-3, clip_norm=1),
        idle,
    )


CASES = {
    # The queries enter the first layer as zeros.
    "detr": case("detr", idle=("*.decoder.layers.0.self_attn.*",), dropout=0.1),
    "deformable-detr": case("deformable", learns=True),
    # In eval mode it scores only its last layer.
    "d-fine": case("d-fine", idle=("*.pre_bbox_head.*", "*.class_embed.0.*", "*.lqe_layers.0.*")),
}
