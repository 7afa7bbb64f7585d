"""The three backbones of Detectron2's and ALDI's checkpoints, each with its feature pyramid."""

import math

from torch import Tensor

from acclimate.importing.foreign import Foreign
from acclimate.importing.layout import Link, Trunk, resnet_trunk, smallest_holding

_BOTTOM, _VIT = "backbone.bottom_up.", "backbone.net."


def with_norm(ours: str, theirs: str) -> Link:
    return Link(ours, theirs, f"{theirs}norm.")


_FPN_LINKS = [
    with_norm(rf"pyramid\.{part}\.{level}\.", f"backbone.fpn_{part}{level + 2}.")
    for part in ("lateral", "output")
    for level in range(4)
]
_RESNET_LINKS = [
    with_norm(r"backbone\.stem\.0\.", f"{_BOTTOM}stem.conv1."),
    *(
        with_norm(rf"backbone\.stages\.{stage}\.(\d+)\.{ours}\.", rf"{_BOTTOM}res{stage + 2}.\1.{theirs}.")
        for stage in range(4)
        for ours, theirs in [(r"(conv\d)", r"\2"), (r"downsample\.0", "shortcut")]
    ),
    *_FPN_LINKS,
]
_CONVNEXT_LINKS = [
    Link(r"backbone\.net\.stem_(\d)\.", rf"{_BOTTOM}downsample_layers.0.\1."),
    Link(r"backbone\.net\.stages_(\d)\.downsample\.", rf"{_BOTTOM}downsample_layers.\1."),
    Link(r"backbone\.net\.stages_(\d)\.blocks\.(\d+)\.conv_dw\.", rf"{_BOTTOM}stages.\1.\2.dwconv."),
    Link(r"backbone\.net\.stages_(\d)\.blocks\.(\d+)\.mlp\.fc", rf"{_BOTTOM}stages.\1.\2.pwconv"),
    Link(r"backbone\.net\.stages_(\d)\.blocks\.", rf"{_BOTTOM}stages.\1."),
    Link(r"backbone\.norms\.", f"{_BOTTOM}norm"),
    *_FPN_LINKS,
]
# By the width of the first stage: timm's names, with their depths.
_CONVNEXTS = {
    96: {"convnext_tiny": (3, 3, 9, 3), "convnext_small": (3, 3, 27, 3)},
    128: {"convnext_base": (3, 3, 27, 3)},
    192: {"convnext_large": (3, 3, 27, 3)},
}
_CONVNEXT_PRESETS = {"convnext_tiny": "rcnn-convnext-t", "convnext_large": "rcnn-convnext-l"}

_VITDETS = {768: {"vitdet-b": [12]}, 1024: {"vitdet-l": [24]}}


def _as_grid(positions: Tensor) -> Tensor:
    """[1, 1 + side * side, C], whose first row is the class token's, to [1, side, side, C]."""
    side = math.isqrt(positions.shape[1])
    return positions[:, -side * side :].unflatten(1, (side, side))


_VITDET_LINKS = [
    Link(r"backbone\.net\.pos_embed", f"{_VIT}pos_embed", adjust=_as_grid),
    Link(r"backbone\.net\.", _VIT),
    Link(r"pyramid\.rescale\.0\.", "backbone.simfp_2."),
    Link(r"pyramid\.rescale\.1\.", "backbone.simfp_3.0."),
    # A level's two convolutions are numbered on from the layers that rescale it.
    *(
        Link(rf"pyramid\.output\.{level}\.{place}\.", f"backbone.simfp_{level + 2}.{theirs}.")
        for level, first in enumerate([4, 1, 0, 1])
        for place, theirs in enumerate([first, f"{first}.norm", first + 1, f"{first + 1}.norm"])
    ),
]


def trunk_of(foreign: Foreign) -> tuple[str, Trunk]:
    """With the name of its kind."""
    if foreign.has(f"{_VIT}blocks."):
        return "ViTDet", _vitdet(foreign)
    if foreign.has(f"{_BOTTOM}downsample_layers."):
        return "ConvNeXt", _convnext(foreign)
    if foreign.has(f"{_BOTTOM}res"):
        return "ResNet", _resnet(foreign)
    plain = foreign.has("backbone.res")
    raise foreign.refusal("its ResNet has no feature pyramid" if plain else "its backbone is of an unknown kind")


def _resnet(foreign: Foreign) -> Trunk:
    if not any(name.endswith("running_var") for name in foreign.tensors):
        raise foreign.refusal("its ResNet has no batch norm statistics, as with GroupNorm")
    return resnet_trunk(foreign, [f"{_BOTTOM}res{stage}." for stage in (2, 3, 4, 5)], _RESNET_LINKS)


def _convnext(foreign: Foreign) -> Trunk:
    depths = [foreign.count(f"{_BOTTOM}stages.{stage}.") for stage in range(4)]
    widths = [foreign.size(f"{_BOTTOM}stages.{stage}.0.dwconv.weight") for stage in range(4)]
    name = smallest_holding(depths, _CONVNEXTS.get(widths[0], {}))
    options = {} if name else {"depths": depths, "dims": widths}
    backbone = f"{name or 'convnext_tiny'}.fb_in1k"
    spec = {"backbone": backbone, "backbone_options": options, "frozen_stages": 0}
    return Trunk(_CONVNEXT_PRESETS.get(name or "", f"rcnn:{backbone}"), spec, _CONVNEXT_LINKS)


def _vitdet(foreign: Foreign) -> Trunk:
    width, depth = foreign.size(f"{_VIT}patch_embed.proj.weight"), foreign.count(f"{_VIT}blocks.")
    rows, head_width = (foreign.size(f"{_VIT}blocks.0.attn.rel_pos_h", axis) for axis in (0, 1))
    name = smallest_holding([depth], _VITDETS.get(width, {}))
    backbone = f"vit_{'large' if name == 'vitdet-l' else 'base'}_patch16_224.mae"
    options = {} if name else {"embed_dim": width, "depth": depth, "num_heads": width // head_width}
    spec = {"backbone": backbone, "backbone_options": options, "attention_window": (rows + 1) // 2, "frozen_stages": 0}
    return Trunk(name or f"rcnn:{backbone}", spec, _VITDET_LINKS)
