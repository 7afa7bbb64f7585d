"""Each family's file against `predict`. Tracing is slow, so the default cases each join several variants.

ACCLIMATE_EXPORT_ALL=1 adds a case for every other kind of network.
"""

import os

import numpy as np
import onnx
import pytest
import tiny
import torch
from exported import assert_like_predict, classifier, detector, run
from families import detr, gaussian, rcnn, yolo

from acclimate.config import ClassifierSpec
from acclimate.config.classifier import Bottleneck
from acclimate.config.detr import DetrSpec
from acclimate.deploy.model import Model
from acclimate.exporting.check import open_session
from acclimate.exporting.run import export_model

# They scale by powers of two, where both resizes round alike. `test_preparation` has the others.
SHAPES = ((64, 110), (222, 128), (40, 256), (8, 9))
SWIN = {"depths": [1, 2, 1, 1], "embed_dim": 12, "num_heads": [1, 1, 1, 1]}
SHALLOW_DEFORMABLE = detr.NETWORKS["deformable"] | {"decoder_layers": 1, "num_feature_levels": 1}
on_request = pytest.mark.skipif("ACCLIMATE_EXPORT_ALL" not in os.environ, reason="set ACCLIMATE_EXPORT_ALL=1")


def vitdet(**rules):
    stored = detector(rcnn.case(**rcnn.VITDET, checkpointing=True, bgr=True), **rules)
    del stored.detector.backbone.net.blocks[2:]  # One block with windows is left, and one without.
    return stored


def yolo_on_resnet():
    return detector(yolo.CASES["yolo"], spec=yolo.SPEC.model_copy(update={"backbone": "test_resnet"}))


def lively_detr(name):
    """RT-DETR's folded norms start near zero. All places would score alike, and rounding would pick the queries."""
    stored = detector(detr.case(name))
    for key, buffer in stored.detector.named_buffers():
        if key.endswith(".scale"):
            buffer.fill_(1)
    return stored


DETECTORS = {
    "gaussian-rcnn": lambda: detector(gaussian.CASES["gaussian"], tiny.spec(**gaussian.PARTS, backbone_stages=3)),
    "vitdet": lambda: vitdet(canvas="square"),
    "yolo": yolo_on_resnet,
    "deformable-detr": lambda: detector(
        detr.case("deformable"), DetrSpec(network=SHALLOW_DEFORMABLE, max_detections=10)
    ),
}
OTHER_DETECTORS = {
    "torchvision": lambda: detector(rcnn.CASES["rcnn-torchvision"], resize="torch-bilinear"),
    "vitdet-as-imported": lambda: vitdet(canvas="exact"),
    "convnext": lambda: detector(rcnn.CASES["rcnn-convnext"], canvas="square"),
    "efficientnet": lambda: detector(rcnn.CASES["rcnn-trained-norms"]),
    "vit": lambda: detector(rcnn.CASES["rcnn-frozen-vit"]),
    "swin": lambda: detector(rcnn.case(backbone="swin_tiny_patch4_window7_224", backbone_options=SWIN)),
    "yolo-as-published": lambda: detector(yolo.CASES["yolo"]),
    **{name: lambda name=name: lively_detr(name) for name in detr.NETWORKS},
}
MAKERS = [
    *(pytest.param(make, id=name) for name, make in DETECTORS.items()),
    *(pytest.param(make, id=f"other-{name}", marks=on_request) for name, make in OTHER_DETECTORS.items()),
]


def exported(stored, threshold, folder):
    export_model(stored, folder / "model.onnx", threshold)
    model = onnx.load(folder / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    return open_session(model)


@pytest.mark.parametrize("make", MAKERS)
def test_a_detector_finds_what_predict_finds(make, tmp_path):
    stored, random = make(), np.random.default_rng(0)
    model = Model(stored, torch.device("cpu"))
    images = [tiny.scene(shape, 3, random)[0] for shape in SHAPES]
    # Between the best scores of two images, so that one of them has no detection.
    tops = sorted(result.scores.max() for result in model.predict(images, 0))
    threshold = float(tops[0] + tops[1]) / 2
    session = exported(stored, threshold, tmp_path)

    expected = model.predict(images, threshold)
    assert sorted(len(result) > 0 for result in expected) == [False, True, True, True]
    for image, result in zip(images, expected, strict=True):
        assert_like_predict(run(session, image), result)


NECK = Bottleneck(conv="layer2.0.conv1", norm="layer2.0.bn1", reader="layer2.0.conv2", width=5)


@pytest.mark.parametrize(
    "spec",
    [
        pytest.param({"backbone": "test_vit"}, id="vit"),  # Its table of positions is enlarged for 224 px.
        pytest.param({"backbone": "test_resnet", "pruned": [NECK]}, id="pruned-resnet"),
        pytest.param({"backbone": "test_convnext"}, id="other-convnext", marks=on_request),
        pytest.param({"backbone": "mobilenetv3_small_050"}, id="other-mobilenet", marks=on_request),
    ],
)
def test_a_classifier_gives_the_probabilities_of_predict(spec, tmp_path):
    stored, random = classifier(ClassifierSpec(**spec), side=224), np.random.default_rng(0)
    session = exported(stored, None, tmp_path)
    images = [tiny.scene(shape, 3, random)[0] for shape in SHAPES]
    expected = np.array([list(r.probabilities.values()) for r in Model(stored, torch.device("cpu")).predict(images)])
    assert np.ptp(expected, axis=0).max() > 0.02
    np.testing.assert_allclose([run(session, image)["probabilities"] for image in images], expected, atol=2e-3)
