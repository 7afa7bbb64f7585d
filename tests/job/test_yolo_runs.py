"""YOLOv5 from a request to a model file."""

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from tiny_runs import log_of, options

import acclimate
from acclimate.config.yolo import YoloSpec
from acclimate.errors import InputError
from acclimate.job.families.yolo import covering_anchors

PUBLISHED = np.array(YoloSpec().anchors)


def yolo_options(scenes, out, settings=(), **changes):
    return options(scenes, out, model="yolov5n", **changes) | {"set": {"detector.width": 0.0625, **dict(settings)}}


def boxes_near(shape, count):
    return np.array(shape) * np.random.default_rng(0).uniform(0.8, 1.25, (count, 2))


def test_usual_boxes_and_a_few_odd_ones_keep_the_published_anchors():
    extents = np.vstack([boxes_near((20, 25), 500), boxes_near((300, 200), 20), boxes_near((90, 2), 5), [[0.01, 9]]])
    assert np.array_equal(covering_anchors(extents), PUBLISHED)


def test_common_odd_shapes_get_anchors_and_no_box_loses_its_own():
    shapes = [(3, 3), (400, 8), (6, 150), (1800, 1500), (20, 25), (300, 300)]
    extents = np.vstack([boxes_near(shape, 50) for shape in shapes])
    anchors = covering_anchors(extents)
    ratios = extents[:, None] / anchors
    assert (np.maximum(ratios, 1 / ratios).max(2).min(1) < 3).all()
    assert anchors.shape == (9, 2) and (np.diff(anchors.prod(1)) >= 0).all()


def test_the_published_network_adapts_with_its_own_terms_and_keeps_the_burn_ins_statistics(scenes, tmp_path):
    acclimate.adapt(**yolo_options(scenes, tmp_path))
    assert {key for key in log_of(tmp_path)[-1] if key.startswith("loss_")} == {
        *("loss_objectness", "loss_class", "loss_box"),
        *("loss_soft_objectness", "loss_soft_class", "loss_hard_box"),
    }
    spec = acclimate.load(tmp_path).info.architecture.spec
    assert (spec.backbone, spec.pixel_std) == (None, (255, 255, 255))
    assert spec.objectness_gain == pytest.approx(0.7 * (96 / 640) ** 2, abs=1e-4)
    before, after = (load_file(tmp_path / f"{name}.safetensors") for name in ("source_only", "model"))
    means = [name for name in after if name.endswith("running_mean")]
    assert means and all(before[name].any() and torch.equal(before[name], after[name]) for name in means)
    assert not torch.equal(before["backbone.stem.norm.weight"], after["backbone.stem.norm.weight"])


def test_a_timm_backbone_brings_its_weights_and_pixel_statistics(scenes, tmp_path):
    net = timm.create_model("test_resnet")
    save_file(net.state_dict(), tmp_path / "timm.safetensors")
    settings = {"detector.backbone": "test_resnet", "detector.frozen_stages": 1}
    acclimate.adapt(**yolo_options(scenes, tmp_path / "run", settings, weights=tmp_path / "timm.safetensors", steps=1))
    detector = acclimate.load(tmp_path / "run").detector
    assert torch.equal(detector.backbone.net.conv1[0].weight, net.conv1[0].weight)
    assert detector.spec.pixel_std == pytest.approx([255 * value for value in net.pretrained_cfg["std"]])


def test_the_own_backbone_cannot_be_frozen(scenes, tmp_path):
    with pytest.raises(InputError, match="are for a timm backbone"):
        acclimate.adapt(**yolo_options(scenes, tmp_path, {"detector.frozen_norms": True}))


def test_the_default_method_has_yolos_terms_and_selects(scenes, tmp_path):
    summary = acclimate.adapt(**options(scenes, tmp_path, model="yolov5n", method=None) | {"set": {}})
    assert {"loss_hard_objectness", "loss_hard_class", "loss_hard_box"} <= log_of(tmp_path)[-1].keys()
    assert [check.step for check in summary.selection.checks] == [0, 2]
