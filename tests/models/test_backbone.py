"""The backbone, with its norms folded and frozen, against timm's own network in eval mode."""

import pytest
import timm
import torch
from tiny import assert_near
from torch import nn

from acclimate.config import RcnnSpec
from acclimate.errors import InputError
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
    [("resnet17", None, "no model"), ("test_resnet", {}, "does not hold")],
)
def test_refusals(name, weights, message):
    with pytest.raises(InputError, match=message):
        build_backbone(RcnnSpec(backbone=name), weights)
