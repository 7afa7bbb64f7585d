"""Backbones against timm's own networks in eval mode."""

import copy

import pytest
import timm
import torch
from families.rcnn import CASES
from timm.models.vision_transformer_sam import Attention
from tiny import assert_near, assert_same_function
from torch import nn

from acclimate.config import RcnnSpec
from acclimate.errors import InputError
from acclimate.models.backbones.vitdet import RelativeAttention
from acclimate.models.rcnn.backbone import build_backbone


def timm_network(name):
    """With norms that are far from the identity, and smooth activations: rounding can flip a ReLU's gradient."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        net = timm.create_model(name, num_classes=0).eval()
        for norm in net.modules():
            if isinstance(norm, nn.BatchNorm2d):
                nn.init.uniform_(norm.weight, 0.3, 1)
                nn.init.uniform_(norm.running_var, 0.5, 2)
                nn.init.normal_(norm.bias, std=0.2)
                nn.init.normal_(norm.running_mean, std=0.2)
    return smoothed(net)


def smoothed(net):
    for parent in list(net.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.ReLU):
                setattr(parent, name, nn.SiLU(inplace=True))
    return net


def convolution_weights(net):
    return [parameter for parameter in net.parameters() if parameter.ndim == 4]


# Between them: plain and deep stems, both kinds of block and of shortcut, and grouped convolutions, which do not fold.
@pytest.mark.parametrize(("name", "stages"), [("resnet18", 4), ("test_resnet", 4), ("seresnext26d_32x4d", 3)])
def test_equals_timm(name, stages):
    net = timm_network(name)
    ours = smoothed(build_backbone(RcnnSpec(backbone=name, backbone_stages=stages, frozen_stages=0), net.state_dict()))
    pixels = torch.randn(2, 3, 64, 32, generator=torch.Generator().manual_seed(0))
    actual, expected = ours.train()(pixels), net.forward_intermediates(pixels, intermediates_only=True)[1 : stages + 1]
    assert_near(actual, expected)
    assert ours.channels == [maps.shape[1] for maps in expected]

    for maps in (actual, expected):
        sum(level.square().mean() for level in maps).backward()
    reached = [weight.grad for weight in convolution_weights(net) if weight.grad is not None]
    assert_near([weight.grad for weight in convolution_weights(ours)], reached, 1e-3)


@pytest.mark.parametrize("frozen", range(6))
def test_early_stages_are_frozen(frozen):
    backbone = build_backbone(RcnnSpec(backbone="test_resnet", frozen_stages=frozen), None)
    trains = [{p.requires_grad for p in part.parameters()} for part in [backbone.stem, *backbone.stages]]
    assert trains == [{False}] * frozen + [{True}] * (5 - frozen)


def test_random_weights_all_get_gradients():
    backbone = build_backbone(RcnnSpec(backbone="test_resnet", frozen_stages=0), None)
    backbone(torch.rand(2, 3, 64, 64))[-1].sum().backward()
    assert [name for name, parameter in backbone.named_parameters() if not parameter.grad.any()] == []


@pytest.mark.parametrize(
    ("name", "weights", "message"),
    [
        ("resnet17", None, "no model"),
        ("test_resnet", {}, "does not hold"),
        ("test_convnext", {}, "does not hold"),
        ("test_byobnet:a", None, "no model"),
        ("mixer_s32_224", None, "any size"),
    ],
)
def test_refusals(name, weights, message):
    with pytest.raises(InputError, match=message):
        build_backbone(RcnnSpec(backbone=name), weights)


@pytest.mark.parametrize("name", ["test_convnext", "test_efficientnet", "test_byobnet", "test_mambaout"])
def test_any_staged_network_has_timms_maps_behind_its_norms(name):
    net = timm.create_model(name).eval()  # With a classifier, as in a downloaded file.
    ours = build_backbone(RcnnSpec(backbone=name), net.state_dict()).train()
    pixels = torch.rand(2, 3, 64, 96)
    expected = net.forward_intermediates(pixels, intermediates_only=True)
    by_stride = {64 // maps.shape[2]: maps for maps in expected}
    assert_near(ours(pixels), [norm(by_stride[4 << level]) for level, norm in enumerate(ours.norms)])


@pytest.mark.parametrize("name", ["test_convnext", "test_efficientnet"])
@pytest.mark.parametrize("frozen", [0, 2, 3, 5])
def test_frozen_stages_are_those_that_the_early_maps_depend_on(name, frozen):
    backbone = build_backbone(RcnnSpec(backbone=name, frozen_stages=frozen, train_norms=True), None)
    before = copy.deepcopy(backbone.state_dict())
    maps = backbone.net(torch.rand(2, 3, 64, 64))
    assert [level.requires_grad for level in maps] == [stage > frozen for stage in (2, 3, 4, 5)]
    assert all(torch.equal(value, before[key]) for key, value in backbone.state_dict().items()) == (
        frozen == 5 or name == "test_convnext"
    )


def test_a_vit_with_patches_of_14_has_timms_map_at_stride_16():
    size = {"depth": 2, "patch_size": 14}
    net = timm.create_model("test_vit", dynamic_img_size=True, **size).eval()
    ours = build_backbone(RcnnSpec(backbone="test_vit", backbone_options=size, frozen_stages=5), net.state_dict())
    pixels = torch.rand(1, 3, 64, 96)
    tokens = net.forward_features(nn.functional.interpolate(pixels, (56, 84), mode="bilinear"))
    assert_near(ours(pixels), [tokens[:, 1:].mT.reshape(1, -1, 4, 6)])
    assert not any(parameter.requires_grad for parameter in ours.parameters())


def test_vitdet_takes_a_vits_weights_and_has_four_global_blocks():
    spec = CASES["vitdet"].spec
    vit = timm.create_model(spec.backbone, **spec.backbone_options)
    ours = build_backbone(spec, vit.state_dict()).net
    assert [block.window_size for block in ours.blocks] == [3, 0] * 4
    assert torch.equal(ours.pos_embed.flatten(1, 2), vit.pos_embed[:, 1:])
    assert torch.equal(ours.blocks[5].attn.qkv.weight, vit.blocks[5].attn.qkv.weight)


@pytest.mark.parametrize("shape", [(5, 5), (3, 9)])
def test_relative_attention_equals_timms(shape):
    attention = RelativeAttention(24, 2, use_rel_pos=True, input_size=(5, 5))
    for table in (attention.rel_pos_h, attention.rel_pos_w):
        nn.init.normal_(table)
    tokens = torch.randn(2, *shape, 24, requires_grad=True)
    inputs = [tokens, attention.rel_pos_h, attention.rel_pos_w, attention.qkv.weight]
    assert_same_function(attention(tokens), Attention.forward(attention, tokens), inputs)


@pytest.mark.parametrize("name", ["rcnn-4-stages", "rcnn-convnext", "vitdet"])
def test_checkpointing_keeps_less_and_gives_the_same_gradients(name):
    def run(checkpointing):
        saved = []
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            backbone = build_backbone(CASES[name].spec.model_copy(update={"checkpointing": checkpointing}), None)
            with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
                maps = backbone(torch.rand(4, 3, 64, 64))
            maps[-1].sin().sum().backward()
        return len(saved), [parameter.grad for parameter in backbone.parameters() if parameter.grad is not None]

    (few, gradients), (many, expected) = run(True), run(False)
    assert few < 0.6 * many
    assert_near(gradients, expected)
