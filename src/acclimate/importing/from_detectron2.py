"""Detectron2's generalised R-CNN, which ALDI's checkpoints hold too."""

import re
from typing import Any, Literal

import torch

from acclimate.importing.classes import COCO_CLASSES, numbered_classes
from acclimate.importing.detectron2_backbones import trunk_of, with_norm
from acclimate.importing.foreign import Foreign
from acclimate.importing.layout import Layout, Link, as_linear, channels_last

Trainer = Literal["detectron2", "aldi"]

_RPN, _HEAD, _PREDICTOR = "proposal_generator.rpn_head.", "roi_heads.box_head.", "roi_heads.box_predictor."
_ANCHORS = "proposal_generator.anchor_generator.cell_anchors."
_DISCRIMINATORS = ("img_align.", "ins_align.", "sada_heads.")
_UNUSED = {
    "roi_heads.mask_head.": "the mask head",
    "roi_heads.keypoint_head.": "the keypoint head",
    "sem_seg_head.": "the segmentation head",
    **dict.fromkeys(_DISCRIMINATORS, "the domain discriminators"),
    **dict.fromkeys([_ANCHORS, "pixel_mean", "pixel_std"]),
}
_CAFFE_PIXELS = {"detector.pixel_mean": (103.53, 116.28, 123.675), "detector.pixel_std": (1, 1, 1)}
_BY_BACKBONE: dict[str, dict[str, Any]] = {
    "ResNet": {**_CAFFE_PIXELS, "detector.bgr": True, "detector.stride_in_1x1": True},
    "ViTDet": {},
    # ALDI's config turns the images to RGB but leaves the means in BGR order, and doubles only the anchors.
    "ConvNeXt": {**_CAFFE_PIXELS, "detector.smallest_anchor": 64},
}


def detectron2_layout(foreign: Foreign, trainer: Trainer | None) -> Layout:
    kind, trunk = trunk_of(foreign)
    trainer = trainer or _trainer_of(foreign, kind)
    rpn_convs, head_convs = foreign.count(f"{_RPN}conv.conv"), foreign.count(f"{_HEAD}conv", first=1)
    count = foreign.size(f"{_PREDICTOR}cls_score.weight") - 1
    shared_box = foreign.size(f"{_PREDICTOR}bbox_pred.weight") == 4  # CLS_AGNOSTIC_BBOX_REG
    links = [
        *trunk.links,
        Link(r"rpn\.earlier\.", f"{_RPN}conv.conv"),
        Link(r"rpn\.conv\.", f"{_RPN}conv.conv{rpn_convs - 1}." if rpn_convs else f"{_RPN}conv."),
        Link(r"rpn\.objectness\.", f"{_RPN}objectness_logits.", adjust=as_linear),
        Link(r"rpn\.deltas\.", f"{_RPN}anchor_deltas.", adjust=as_linear),
        *(with_norm(rf"head\.convs\.{n}\.0\.", f"{_HEAD}conv{n + 1}.") for n in range(head_convs)),
        *(Link(rf"head\.convs\.{n}\.1\.", f"{_HEAD}conv{n + 1}.norm.") for n in range(head_convs)),
        Link(r"head\.fc1\.", f"{_HEAD}fc1.", adjust=channels_last),
        Link(r"head\.fc2\.", f"{_HEAD}fc2."),
        Link(r"head\.classifier\.", f"{_PREDICTOR}cls_score."),
        Link(
            r"head\.regressor\.",
            f"{_PREDICTOR}bbox_pred.",
            adjust=lambda rows: torch.cat([rows] * (count if shared_box else 1)),
        ),
    ]
    spec = {
        "pyramid_channels": foreign.size(f"{_RPN}objectness_logits.weight", 1),
        "rpn_convs": max(1, rpn_convs),
        "head_convs": head_convs,
        "head_norm": kind == "ViTDet" and foreign.has(f"{_HEAD}conv1.norm."),
        "head_layers": 1 if head_convs and not foreign.has(f"{_HEAD}fc2.") else 2,
        "head_width": foreign.size(f"{_PREDICTOR}cls_score.weight", 1),
    }
    is_coco = count == len(COCO_CLASSES) and str(foreign.beside.get("__author__")).endswith("Model Zoo")
    return Layout(
        title=f"{'ALDI' if trainer == 'aldi' else 'Detectron2'}'s Faster R-CNN on {kind}",
        model=trunk.model,
        spec=trunk.spec | spec,
        assumed=_test_sizes(kind, trainer) | _BY_BACKBONE[kind] | _stored_pixels(foreign) | _stored_anchors(foreign),
        anchors_per_cell=foreign.size(f"{_RPN}objectness_logits.weight"),
        classes=COCO_CLASSES if is_coco else numbered_classes(count),
        links=links,
        unused=_UNUSED,
    )


def _trainer_of(foreign: Foreign, kind: str) -> Trainer:
    # ALDI's published checkpoints, which may have no teacher, are named so.
    named = re.search(r"ema2model|(?<![a-z])aldi", foreign.path.name.lower())
    if "ema" in foreign.beside or named or kind == "ConvNeXt" or any(map(foreign.has, _DISCRIMINATORS)):
        return "aldi"
    # Detectron2's own ViTDets predict masks, or come from its lazy configs, whose trainer holds the optimiser itself.
    state = foreign.beside.get("trainer")
    lazy = isinstance(state, dict) and "optimizer" in state
    return "aldi" if kind == "ViTDet" and not (lazy or foreign.has("roi_heads.mask_head.")) else "detectron2"


def _test_sizes(kind: str, trainer: Trainer) -> dict[str, Any]:
    if trainer == "aldi":
        return {"image_size": 1024, "max_side": 2048} | ({"canvas": "exact"} if kind == "ViTDet" else {})
    if kind == "ViTDet":
        return {"image_size": 1024, "max_side": 1024, "canvas": "square"}
    return {"image_size": 800, "max_side": 1333}


def _stored_pixels(foreign: Foreign) -> dict[str, Any]:
    """Early versions of Detectron2 saved the pixel statistics."""
    stored = {name: foreign.tensors[name] for name in ("pixel_mean", "pixel_std") if name in foreign.tensors}
    return {f"detector.{name}": [round(v, 3) for v in values.flatten().tolist()] for name, values in stored.items()}


def _stored_anchors(foreign: Foreign) -> dict[str, Any]:
    """Early versions also saved each level's anchors [ratios, 4] around the origin."""
    levels = [tensor.double() for name, tensor in sorted(foreign.tensors.items()) if name.startswith(_ANCHORS)]
    if not levels:
        return {}
    halves = [level[..., 2:] / 2**number for number, level in enumerate(levels)]
    if halves[0].shape[1:] == (2,) and all(h.shape == halves[0].shape and h.allclose(halves[0], 2e-3) for h in halves):
        widths, heights = (2 * halves[0]).unbind(1)
        if (sides := (widths * heights).sqrt()).allclose(sides[0], 2e-3):
            ratios = [round(ratio, 4) for ratio in (heights / widths).tolist()]
            return {"detector.smallest_anchor": round(sides[0].item(), 3), "detector.anchor_ratios": ratios}
    raise foreign.refusal("its anchors are not of one size a level, doubling from level to level")
