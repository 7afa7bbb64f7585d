"""torchvision's checkpoints give the detections of torchvision itself."""

import re
from argparse import Namespace

import pytest
import torch
from importing.cases import FEW_CANDIDATES, assert_same, fill, prefixed, small_torchvision
from PIL import Image
from torchvision.models.detection import fasterrcnn_resnet50_fpn, fasterrcnn_resnet50_fpn_v2
from torchvision.ops import FrozenBatchNorm2d
from torchvision.transforms.functional import to_tensor

import acclimate
from acclimate.importing.checkpoint import import_checkpoint

# Both images are shrunk, and one has an odd number of rows in p5, which changes the anchors' stride in p6.
SIZES = {"min_size": 150, "max_size": 230}
OUR_SIZES = {"image_size": 150, "max_side": 230} | FEW_CANDIDATES


@torch.no_grad()
def their_detections(model, path):
    (found,) = model([to_tensor(Image.open(path))])
    return torch.cat([found["boxes"], found["scores"][:, None], found["labels"][:, None] - 1], 1).numpy()


@pytest.mark.parametrize("build", [fasterrcnn_resnet50_fpn, fasterrcnn_resnet50_fpn_v2])
def test_same_detections(build, images, saved, tmp_path):
    model = fill(build(weights_backbone=None, num_classes=4, rpn_pre_nms_top_n_test=12, **SIZES))
    out = tmp_path / "model.safetensors"
    classes = ["__background__", "cat", "dog", "fox"]
    info = acclimate.import_(saved(model.state_dict()), out=out, classes=classes, set=OUR_SIZES)
    assert info.architecture.name == "rcnn-r50"
    assert [(category.name, category.id) for category in info.classes] == [("cat", 1), ("dog", 2), ("fox", 3)]
    for path, found in zip(images, acclimate.load(out, device="cpu").predict(images, 0), strict=True):
        assert_same(found, their_detections(model, path))


def test_an_old_checkpoint_of_the_reference_script(images, saved, tmp_path):
    model = small_torchvision(norm_layer=FrozenBatchNorm2d)
    names = r"(_blocks\.\d)\.0|(rpn\.head\.conv)\.0\.0"
    state = {re.sub(names, r"\1\2", name): tensor for name, tensor in model.state_dict().items()}
    assert {"rpn.head.conv.weight", "backbone.fpn.inner_blocks.0.bias"} <= state.keys()
    scheduler = torch.optim.lr_scheduler.MultiStepLR(torch.optim.SGD(model.parameters()), [16, 22])
    contents = {"model": prefixed("module.", state), "lr_scheduler": scheduler.state_dict(), "args": Namespace(lr=0.02)}
    out = tmp_path / "model.safetensors"
    acclimate.import_(
        saved(contents, _use_new_zipfile_serialization=False), out=out, image_size=520, set=FEW_CANDIDATES
    )
    assert_same(acclimate.load(out, device="cpu").predict(images[1], 0)[0], their_detections(model, images[1]))


def test_frozen_norms_have_no_epsilon_after_a_start_from_coco(saved):
    with torch.device("meta"):
        template = fasterrcnn_resnet50_fpn(weights_backbone=None).state_dict()
    ones = {name: torch.ones(()).expand(tensor.shape) for name, tensor in template.items() if "tracked" not in name}
    ones["backbone.body.bn1.running_var"] = torch.full((64,), 3e-5)

    official = import_checkpoint(saved(ones, "fasterrcnn_resnet50_fpn_coco-258fb6c6.pth"))
    from_imagenet = import_checkpoint(saved({"model": ones, "args": Namespace(weights=None)}))
    assert official.detector.backbone.stem[0].scale[0].item() == pytest.approx(3e-5**-0.5)
    assert from_imagenet.detector.backbone.stem[0].scale[0].item() == pytest.approx(4e-5**-0.5)
    assert [(c.name, c.id) for c in official.info.classes[11:13]] == [("unused_12", 12), ("stop sign", 13)]
    assert from_imagenet.info.classes[0].name == "class_1"
