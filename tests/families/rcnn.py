import tiny

from families import Case

CONVNEXT = {"backbone": "test_convnext", "backbone_options": {"depths": [1, 1, 1, 1], "ls_init_value": 0.5}}
VIT, VIT_SIZE = {"backbone": "test_vit"}, {"depth": 2, "embed_dim": 32}
VITDET = {"backbone": "vit_tiny_patch16_224", "backbone_options": {"depth": 8, "embed_dim": 24}, "attention_window": 3}
VITDET |= {"frozen_stages": 0, "rpn_convs": 2, "head_convs": 1, "head_norm": True, "head_layers": 1}


def case(learns=False, idle=(), **changes):
    quickly = {"frozen_stages": 0, "smallest_anchor": 16, "sampled_anchors": 64, "checkpointing": False, "drop_path": 0}
    learner = tiny.spec(**changes | quickly)
    return Case(tiny.spec(**changes), tiny.spread, ("objectness", "class"), learner if learns else None, idle=idle)


CASES = {
    "rcnn-3-stages": case(backbone_stages=3, learns=True),
    "rcnn-4-stages": case(),
    "rcnn-torchvision": case(conventions="torchvision", rpn_convs=2, head_convs=1, head_layers=1),
    "rcnn-convnext": case(**CONVNEXT, drop_path=0.2, learns=True),
    "rcnn-trained-norms": case(backbone="test_efficientnet", train_norms=True, frozen_stages=0),
    "rcnn-frozen-vit": case(**VIT, backbone_options=VIT_SIZE | {"patch_size": 14}, frozen_stages=5),
    "vitdet": case(**VITDET, drop_path=0.2, checkpointing=True, learns=True),
}
