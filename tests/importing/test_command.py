"""`acclimate import`, as a user types it, and what it refuses."""

import shutil

import pytest
import safetensors.torch
import torch
from importing.cases import prefixed, weights

import acclimate
from acclimate.cli import run
from acclimate.models.info import Origin
from acclimate.models.store import rewrite_info

BLOCK = "backbone.bottom_up.res5.2."


def command(checkpoint, *options, out=None):
    return run(["import", str(checkpoint), "--out", str(out or checkpoint.with_name("out.safetensors")), *options])


def without(start):
    return lambda state: {name: tensor for name, tensor in state.items() if not name.startswith(start)}


def with_entry(name, *shape, value=0.0):
    return lambda state: state | {name: torch.full(shape, value)}


def test_half_precision_safetensors_with_names_and_settings(tmp_path, capsys):
    state = {name: tensor.half() for name, tensor in prefixed("_orig_mod.", weights("resnet")).items()}
    safetensors.torch.save_file(state, tmp_path / "half.safetensors")
    options = "--classes", "car", "road sign", "7", "--image-size", "600", "--set", "detector.bgr=false"
    assert command(tmp_path / "half.safetensors", *options) == 0
    printed = capsys.readouterr()
    assert "out.safetensors" in printed.out
    assert "mask head" in printed.err
    assert "detector.bgr = false" in printed.err
    model = acclimate.load(tmp_path / "out.safetensors", device="cpu")
    assert [category.name for category in model.classes] == ["car", "road sign", "7"]
    assert (model.info.preprocessing.image_size, model.info.architecture.spec.bgr) == (600, False)
    assert torch.equal(model.detector.head.fc2.weight, state["_orig_mod.roi_heads.box_head.fc2.weight"].float())
    assert getattr(acclimate, "import") is acclimate.import_


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (without(f"{BLOCK}conv2.norm.running_var"), f"1 missing weight ({BLOCK}conv2.norm.running_var)"),
        (without(BLOCK), "15 missing weights"),
        (without("roi_heads.box_head.fc2"), "2 missing weights"),
        (without("roi_heads.box_predictor.cls_score"), "cls_score.weight"),
        (with_entry("backbone.extra.weight", 3), "1 unexpected weight (backbone.extra.weight)"),
        (with_entry("backbone.fpn_output3.norm.weight", 16), "1 unexpected weight"),
        (with_entry("roi_heads.box_head.fc1.weight", 32, 100), "fc1.weight [32, 100]"),
        (with_entry("roi_heads.box_head.fc2.bias", 32, value=torch.nan), "not finite"),
        (with_entry("proposal_generator.rpn_head.objectness_logits.weight", 5, 16, 1, 1), "anchor_ratios"),
        (with_entry("backbone.bottom_up.res2.0.conv2.weight", 8, 2, 3, 3), "ResNeXt"),
        (with_entry("roi_heads.box_predictor.0.cls_score.weight", 4), "Cascade"),
        (lambda state: {n: t for n, t in state.items() if "running" not in n}, "GroupNorm"),
        (lambda state: {n.replace("bottom_up.", ""): t for n, t in state.items()}, "no feature pyramid"),
        (lambda state: {"state_dict": {"roi_head.bbox_head.fc_cls.weight": torch.ones(1)}}, "MMDetection"),
        (lambda state: {"first": state, "second": state}, "several detectors"),
        (lambda state: torch.nn.Linear(2, 2), "state_dict()"),
        (lambda state: torch.nn.Linear(2, 2).state_dict(), "no R-CNN"),
        (lambda state: [1, 2], "no R-CNN"),
    ],
)
def test_a_checkpoint_that_does_not_fit(change, words, saved, capsys):
    checkpoint = saved(change(weights("resnet")))
    assert command(checkpoint) == 2
    assert words in capsys.readouterr().err
    assert list(checkpoint.parent.iterdir()) == [checkpoint]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--classes", "car,bus,van"], "has 3 classes"),
        (["--classes", "car", "bus", "car"], "'car'"),
        (["--set", "detector.head_width=64"], "detector.bgr"),
        (["--set", "detector.bgr=maybe"], "detector.bgr is 'maybe'"),
        (["--image-size", "0"], "image_size is 0"),
    ],
)
def test_mistaken_options(options, words, saved, capsys):
    assert command(saved(weights("resnet")), *options) == 2
    assert words in capsys.readouterr().err


def test_only_an_earlier_import_is_replaced(saved, tmp_path):
    checkpoint = saved(weights("resnet"), "checkpoint.bin")
    assert command(checkpoint) == command(checkpoint, "--classes", "a", "b", "c") == 0
    assert acclimate.load(tmp_path / "out.safetensors").classes[0].name == "a"

    trained = shutil.copy(tmp_path / "out.safetensors", tmp_path / "trained.safetensors")
    rewrite_info(trained, origin=Origin(method="source-only", stage="burn_in", step=1))
    safetensors.torch.save_file({"weight": torch.ones(1)}, tmp_path / "other.safetensors")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name in ("checkpoint.bin", "trained.safetensors", "other.safetensors", ".", "checkpoint.bin/model", "new.pth"):
        assert command(checkpoint, out=tmp_path / name) == 2
    assert command(tmp_path / "trained.safetensors") == 2
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
