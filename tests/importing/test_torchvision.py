"""torchvision's checkpoints give the detections of torchvision itself."""

import re
from argparse import Namespace

import pytest
import torch
from importing.cases import FEW_CANDIDATES, assert_same, fill, prefixed, small_torchvision
from PIL import Image
from safetensors.torch import load_file
from torchvision.models.detection import fasterrcnn_resnet50_fpn, fasterrcnn_resnet50_fpn_v2
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import FrozenBatchNorm2d
from torchvision.transforms.functional import to_tensor

import acclimate
from acclimate.deploy.model import Model
from acclimate.importing.checkpoint import import_checkpoint
from acclimate.importing.foreign import read_foreign
from acclimate.importing.from_torchvision import torchvision_layout

# Both images are shrunk, and one has an odd number of rows in p5, which changes the anchors' stride in p6.
SIZES = {"min_size": 150, "max_size": 230}
OUR_SIZES = {"image_size": 150, "max_side": 230} | FEW_CANDIDATES


@torch.no_grad()
def their_detections(model, path):
    (found,) = model([to_tensor(Image.open(path))])
    return torch.cat([found["boxes"], found["scores"][:, None], found["labels"][:, None] - 1], 1).numpy()


def test_the_second_version(images, saved):
    with torch.device("meta"):  # Drawing its first weights would take longer than the comparison.
        model = fasterrcnn_resnet50_fpn_v2(weights_backbone=None, num_classes=4, rpn_pre_nms_top_n_test=12, **SIZES)
    anchors = model.rpn.anchor_generator
    model.rpn.anchor_generator = AnchorGenerator(anchors.sizes, anchors.aspect_ratios)
    classes = ["__background__", "cat", "dog", "fox"]
    ours = import_checkpoint(saved(fill(model).state_dict()), classes, settings=OUR_SIZES)
    assert ours.info.architecture.name == "rcnn-r50"
    assert [(category.name, category.id) for category in ours.info.classes] == [("cat", 1), ("dog", 2), ("fox", 3)]
    for path, found in zip(images, Model(ours, torch.device("cpu")).predict(images, 0), strict=True):
        assert_same(found, their_detections(model, path))


def test_the_first_version_as_the_reference_script_saves_it_and_once_did(images, saved, tmp_path):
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
    current = import_checkpoint(saved(contents | {"model": model.state_dict()})).detector.state_dict()
    torch.testing.assert_close(current, load_file(out), rtol=0, atol=0, check_stride=False)


def test_frozen_norms_have_no_epsilon_after_a_start_from_coco(saved):
    with torch.device("meta"):
        template = fasterrcnn_resnet50_fpn(weights_backbone=None).state_dict()
    frozen = {name: torch.ones(()).expand(tensor.shape) for name, tensor in template.items() if "tracked" not in name}
    frozen["backbone.body.bn1.running_var"] = torch.full((64,), 3e-5)
    random = torch.Generator().manual_seed(0)
    new = frozen | {"roi_heads.box_head.fc6.weight": (torch.rand(12544, generator=random) - 0.5).expand(1024, -1)}
    trained = frozen | {"roi_heads.box_head.fc6.weight": torch.randn(12544, generator=random).expand(1024, -1)}

    for contents in (new, {"model": trained, "args": Namespace(weights=None)}):
        layout = torchvision_layout(read_foreign(saved(contents), student=False))
        assert (layout.assumed["norm_epsilon"], layout.classes[0].name) == (1e-5, "class_1")
    official = import_checkpoint(saved(trained, "fasterrcnn_resnet50_fpn_coco-258fb6c6.pth"))
    assert official.detector.backbone.stem[0].scale[0].item() == pytest.approx(3e-5**-0.5)
    assert [(c.name, c.id) for c in official.info.classes[11:13]] == [("unused_12", 12), ("stop sign", 13)]
