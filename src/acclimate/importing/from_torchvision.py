"""torchvision's Faster R-CNN and Mask R-CNN on a ResNet FPN, in both versions."""

from acclimate.importing.classes import COCO_CLASSES_WITH_GAPS, numbered_classes
from acclimate.importing.foreign import Foreign
from acclimate.importing.layout import Layout, Link, as_linear, channels_last, resnet_trunk
from acclimate.importing.pickles import Call

_BODY, _FPN, _HEAD = "backbone.body.", "backbone.fpn.", "roi_heads.box_head."
_RESNET_LINKS = [
    Link(r"backbone\.stem\.0\.", f"{_BODY}conv1.", f"{_BODY}bn1."),
    *(
        Link(
            rf"backbone\.stages\.{n}\.(\d+)\.{ours}\.",
            rf"{_BODY}layer{n + 1}.\1.{conv}.",
            rf"{_BODY}layer{n + 1}.\1.{norm}.",
        )
        for n in range(4)
        for ours, conv, norm in [(r"conv(\d)", r"conv\2", r"bn\2"), (r"downsample\.0", "downsample.0", "downsample.1")]
    ),
]
_UNUSED = {"roi_heads.mask_": "the mask head", "roi_heads.keypoint_": "the keypoint head"}


def torchvision_layout(foreign: Foreign) -> Layout:
    trunk = resnet_trunk(foreign, [f"{_BODY}layer{n}." for n in (1, 2, 3, 4)], _RESNET_LINKS)
    # Before torchvision 0.13 these convolutions stood alone, and not first in a sequence.
    nested = "0." if foreign.has(f"{_FPN}inner_blocks.0.0.") else ""
    rpn_convs = foreign.count("rpn.head.conv.")
    head_convs = max(0, foreign.count(_HEAD) - 2)  # They are followed by a flattening and a linear layer.
    first_linear = f"{_HEAD}{head_convs + 1}." if head_convs else f"{_HEAD}fc6."
    links = [
        *trunk.links,
        Link(r"pyramid\.lateral\.(\d)\.", rf"{_FPN}inner_blocks.\1.{nested}", rf"{_FPN}inner_blocks.\1.1."),
        Link(r"pyramid\.output\.(\d)\.", rf"{_FPN}layer_blocks.\1.{nested}", rf"{_FPN}layer_blocks.\1.1."),
        Link(r"rpn\.earlier\.(\d)\.", r"rpn.head.conv.\1.0."),
        Link(r"rpn\.conv\.", f"rpn.head.conv.{rpn_convs - 1}.0." if rpn_convs else "rpn.head.conv."),
        Link(r"rpn\.objectness\.", "rpn.head.cls_logits.", adjust=as_linear),
        Link(r"rpn\.deltas\.", "rpn.head.bbox_pred.", adjust=as_linear),
        Link(r"head\.convs\.(\d+)\.0\.", rf"{_HEAD}\1.0.", rf"{_HEAD}\1.1."),
        Link(r"head\.fc1\.", first_linear, adjust=channels_last),
        Link(r"head\.fc2\.", f"{_HEAD}fc7."),
        # Their background comes first, and has a box.
        Link(r"head\.classifier\.", "roi_heads.box_predictor.cls_score.", adjust=lambda rows: rows.roll(-1, 0)),
        Link(r"head\.regressor\.", "roi_heads.box_predictor.bbox_pred.", adjust=lambda rows: rows[4:]),
    ]
    spec = {
        "conventions": "torchvision",
        "pyramid_channels": foreign.size("rpn.head.cls_logits.weight", 1),
        "rpn_convs": max(1, rpn_convs),
        "head_convs": head_convs,
        "head_layers": 1 if head_convs else 2,
        "head_width": foreign.size("roi_heads.box_predictor.cls_score.weight", 1),
    }
    assumed = {
        "image_size": 800,
        "max_side": 1333,
        "resize": "torch-bilinear",
        "norm_epsilon": 0.0 if trunk.model == "rcnn-r50" and _descends_from_coco(foreign) else 1e-5,
    }
    count = foreign.size("roi_heads.box_predictor.cls_score.weight") - 1
    is_coco = count == len(COCO_CLASSES_WITH_GAPS) and "coco" in foreign.path.name.lower()
    return Layout(
        title=f"torchvision's Faster R-CNN on {trunk.spec['backbone'].split('.')[0]}",
        model=trunk.model,
        spec=trunk.spec | spec,
        assumed=assumed,
        anchors_per_cell=foreign.size("rpn.head.cls_logits.weight"),
        classes=COCO_CLASSES_WITH_GAPS if is_coco else numbered_classes(count),
        links=links,
        unused=_UNUSED,
    )


def _descends_from_coco(foreign: Foreign) -> bool:
    """torchvision sets its frozen norms' epsilon to 0 when it loads its first COCO weights, the usual start."""
    arguments = foreign.beside.get("args")  # The reference script saves its command line.
    if isinstance(arguments, Call) and isinstance(arguments.state, dict):
        return bool(arguments.state.get("weights") or arguments.state.get("pretrained"))
    first_linear = foreign.tensors.get(f"{_HEAD}fc6.weight")
    if first_linear is None or foreign.has(f"{_BODY}bn1.num_batches_tracked"):
        return False
    # A new layer's weights are uniform, with a kurtosis of 1.8. Training as long as COCO's leaves a bell curve.
    squares = first_linear.float().square()
    return bool(squares.square().mean() > 2.4 * squares.mean().square())
