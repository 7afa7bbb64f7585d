"""Detectron2's and ALDI's checkpoints give the detections that were recorded from those libraries."""

import pickle

import numpy as np
import pytest
import torch
from importing.cases import FEW_CANDIDATES, RECORDED, assert_same, prefixed, weights, zoo_contents

import acclimate
from acclimate.importing.checkpoint import import_checkpoint


def as_aldi_saves(case):
    trainer = {"iteration": 7, "hooks": {"LRScheduler": {"base_lrs": [np.float64(0.06)]}}, "_trainer": {}}
    return {
        "model": weights(case, seed=1),
        "ema": prefixed("model.", weights(case)),
        "trainer": trainer,
        "iteration": 7,
    }


@pytest.mark.parametrize("case", ["resnet", "convnext", "vitdet", "vitdet-zoo"])
def test_same_detections(case, images, saved, tmp_path):
    if case in ("convnext", "vitdet"):
        checkpoint = saved(as_aldi_saves(case))
    else:
        checkpoint = tmp_path / "model_final.pkl"
        checkpoint.write_bytes(pickle.dumps(zoo_contents(weights(case)), protocol=2))
    sizes = {"image_size": 640} if case == "vitdet-zoo" else {"image_size": 520, "max_side": 750}
    acclimate.import_(checkpoint, out=tmp_path / "model.safetensors", set=sizes | FEW_CANDIDATES)
    for number, found in enumerate(acclimate.load(tmp_path / "model.safetensors", device="cpu").predict(images, 0)):
        assert_same(found, RECORDED[f"{case}.{number}"])


@pytest.mark.parametrize(
    ("case", "beside", "name", "options", "expected"),
    [
        ("resnet", {}, "model_final.pth", {}, (800, 1333, "multiple-of-32")),
        ("resnet", {}, "model_final.pth", {"trained_with": "aldi"}, (1024, 2048, "multiple-of-32")),
        ("resnet", {}, "best_591_ema2model.pth", {}, (1024, 2048, "multiple-of-32")),
        ("resnet", {"ema": {}}, "model_final.pth", {}, (1024, 2048, "multiple-of-32")),
        ("resnet", {}, "model_final.pth", {"settings": {"image_size": 1500}}, (1500, 1500, "multiple-of-32")),
        ("vitdet", {}, "model_final.pth", {}, (1024, 2048, "exact")),
        ("vitdet", {"trainer": {"optimizer": {}}}, "model_final.pth", {}, (1024, 1024, "square")),
        ("vitdet-zoo", {}, "model_final.pth", {}, (1024, 1024, "square")),
    ],
)
def test_image_sizes_follow_the_origin_and_are_printed(case, beside, name, options, expected, saved):
    notices = []
    model = import_checkpoint(saved({"model": weights(case), **beside}, name), **options, notify=notices.append)
    rules = model.info.preprocessing
    assert (rules.image_size, rules.max_side, rules.canvas) == expected
    assert f"image_size = {expected[0]}" in "\n".join(notices)


@pytest.mark.parametrize(("student", "seed", "role"), [(False, 0, "teacher"), (True, 1, "student")])
@pytest.mark.parametrize("together", [False, True])
def test_the_teacher_unless_the_student_is_asked_for(student, seed, role, together, saved):
    contents, notices = as_aldi_saves("convnext"), []
    if together:  # As Unbiased Teacher and its descendants save them.
        both = prefixed("modelTeacher.", weights("convnext")) | prefixed("modelStudent.module.", contents["model"])
        contents = {"model": both}
    model = import_checkpoint(saved(contents), student=student, notify=notices.append)
    assert torch.equal(model.detector.head.fc2.weight, weights("convnext", seed)["roi_heads.box_head.fc2.weight"])
    assert f"the {role} in" in notices[0]
    assert "discriminators" in notices[1]


def anchors(smallest, ratios, growth=2):
    halves = torch.tensor([[ratio**-0.5, ratio**0.5] for ratio in ratios]) * smallest / 2
    name = "proposal_generator.anchor_generator.cell_anchors"
    return {f"{name}.{level}": torch.cat([-halves, halves], 1) * growth**level for level in range(5)}


def test_what_early_versions_stored_is_used(saved):
    pixels = {"pixel_mean": torch.tensor([1.0, 2, 3]).view(3, 1, 1), "pixel_std": torch.full((3, 1, 1), 57.375)}
    spec = import_checkpoint(saved(weights("resnet") | anchors(16, [0.25, 1, 3]) | pixels)).info.architecture.spec
    assert (spec.smallest_anchor, spec.anchor_ratios, spec.canonical_size) == (16, (0.25, 1, 3), 224)
    assert (spec.pixel_mean, spec.pixel_std) == ((1, 2, 3), (57.375,) * 3)
    with pytest.raises(acclimate.InputError, match="doubling"):
        import_checkpoint(saved(weights("resnet") | anchors(16, [0.5, 1, 2], growth=3)))


def test_one_box_for_all_classes_is_repeated(saved):
    state = {name: t[:4] if "bbox_pred" in name else t for name, t in weights("resnet").items()}
    regressor = import_checkpoint(saved(state)).detector.head.regressor
    assert torch.equal(regressor.bias.view(3, 4), state["roi_heads.box_predictor.bbox_pred.bias"].expand(3, 4))
