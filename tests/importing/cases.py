"""Checkpoints in each library's layout, and the comparison of detections.

`recorded.npz` has, for each case, the names and shapes in the state dict of a small network that was built by
github.com/justinkay/aldi at 774aaa2 or github.com/justinkay/detectron2_v07ish at 88a2e5b, and that network's detections
with the weights and images of `seeded`: in float32 on a CPU, from the image file on. The networks are the libraries'
own configs with fewer channels and blocks.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
import torch
from importing import seeded
from torchvision.models import resnet18
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead

# So few that every level of the pyramid is among the best 100 detections.
FEW_CANDIDATES = {"detector.test_candidates": 12}

with np.load(Path(__file__).with_name("recorded.npz")) as file:
    RECORDED = dict(file)


@cache
def _weights(case, seed):
    return seeded.weights(json.loads(RECORDED[f"{case}.shapes"].item()), seed)


def weights(case, seed=0):
    return dict(_weights(case, seed))


def prefixed(prefix, state):
    return {prefix + name: tensor for name, tensor in state.items()}


def zoo_contents(state):
    return {"model": {name: tensor.numpy() for name, tensor in state.items()}, "__author__": "Detectron2 Model Zoo"}


def fill(model):
    shapes = {name: tensor.shape for name, tensor in model.state_dict().items()}
    model.load_state_dict(seeded.weights(shapes), assign=True)
    return model.eval()


def small_torchvision(classes=3, norm_layer=None):
    layers = {f"layer{level + 1}": str(level) for level in range(4)}
    backbone = BackboneWithFPN(resnet18(norm_layer=norm_layer), layers, [64, 128, 256, 512], 16)
    heads = {"box_head": TwoMLPHead(16 * 49, 32), "box_predictor": FastRCNNPredictor(32, classes + 1)}
    model = fill(FasterRCNN(backbone, **heads, rpn_pre_nms_top_n_test=12, min_size=520))
    # Basic blocks let activations grow, and scores that round to 1 would tie.
    model.roi_heads.box_head.fc6.weight.detach().mul_(0.1)
    return model


def differences(found, theirs):
    """The largest in pixels and in score, from rows of x1, y1, x2, y2, score and class index.

    Detections are paired by place and class, since rounding may swap the ranks of two with nearly the same score.
    """
    assert len(found) == len(theirs) > 10
    apart = torch.cdist(torch.tensor(theirs[:, :4]).double(), torch.tensor(found.boxes), p=torch.inf).numpy()
    apart[theirs[:, 5:] != found.classes] = np.inf
    return apart.min(1).max(), np.abs(found.scores[apart.argmin(1)] - theirs[:, 4]).max()


def assert_same(found, theirs):
    pixels, score = differences(found, theirs)
    assert pixels < 0.1
    assert score < 1e-3
