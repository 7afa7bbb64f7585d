"""Every route of a convolution against `F.conv2d`, in values and in gradients."""

import pytest
import torch
import torch.nn.functional as F
from tiny import assert_near, assert_same_function
from torch import nn

from acclimate.models.layers.conv import Conv, FoldedConv, convolve
from acclimate.models.layers.patch_product import PatchProduct
from acclimate.models.layers.winograd import WinogradConvolution

SIZES = [(1, 1, 1), (2, 1, 7), (3, 2, 2), (1, 4, 8), (2, 5, 3), (2, 13, 18)]


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def operands(size, kernel, bias=True, frozen_input=False, channels_last=True, channels=32):
    layout = torch.channels_last if channels_last else torch.contiguous_format
    maps = torch.randn(size[0], channels, *size[1:]).to(memory_format=layout).requires_grad_(not frozen_input)
    weight = torch.randn(9, channels, kernel, kernel).to(memory_format=layout).requires_grad_()
    return maps, weight, torch.randn(9, requires_grad=True) if bias else None


def check(fast, maps, weight, bias, stride):
    slow = F.conv2d(maps, weight, bias, stride, weight.shape[2] // 2)
    assert_same_function(fast, slow, [x for x in (maps, weight, bias) if x is not None and x.requires_grad], 2e-5)


# The large ones are taken in parts: unequal groups of images, and strips, down to a last strip of one row.
@pytest.mark.parametrize("size", [*SIZES, (15, 24, 27), (3, 57, 61), (2, 95, 98), (2, 5, 1100), (1, 1101, 3)])
def test_winograd(size):
    given = operands(size, 3)
    check(WinogradConvolution.apply(*given), *given, 1)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("kernel", "stride"), [(1, 1), (1, 2), (3, 1), (3, 2), (5, 3), (7, 2)])
def test_patch_product(size, kernel, stride):
    given = operands(size, kernel)
    check(PatchProduct.apply(*given, stride), *given, stride)


@pytest.mark.parametrize(("kernel", "stride"), [(1, 1), (1, 2), (3, 1), (3, 2)])
@pytest.mark.parametrize(
    "options", [{}, {"bias": False}, {"frozen_input": True}, {"channels_last": False}, {"channels": 3}], ids=str
)
def test_convolve_takes_any_operands(kernel, stride, options):
    given = operands((2, 9, 6), kernel, **options)
    check(convolve(*given, stride), *given, stride)


@pytest.mark.parametrize("kernel", [1, 3])
def test_output_can_be_changed_in_place(kernel):
    layer, maps = Conv(32, 32, kernel), operands((2, 9, 6), kernel)[0]
    slow = F.conv2d(maps, layer.weight, layer.bias, padding=kernel // 2).add(maps).sigmoid()
    assert_same_function(layer(maps).add_(maps).sigmoid_(), slow, [maps, *layer.parameters()])


def test_shapes_first_seen_in_inference_mode_can_be_trained():
    given = operands((1, 11, 23), 3)
    for stride in (1, 2):
        with torch.inference_mode():
            convolve(*given, stride)
        check(convolve(*given, stride), *given, stride)


def conv_and_norm(kernel, stride):
    conv, norm = nn.Conv2d(32, 8, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(8, eps=0.1).eval()
    for values in (norm.weight, norm.bias, norm.running_mean):
        nn.init.normal_(values)
    nn.init.uniform_(norm.running_var, 0.2, 2)
    return conv, norm


# A small output is scaled after the convolution; for a large one, the weight is scaled before it.
@pytest.mark.parametrize("size", [(1, 3, 4), (2, 31, 29)])
@pytest.mark.parametrize(("kernel", "stride"), [(1, 1), (1, 2), (3, 1), (3, 2)])
def test_folded_norm(size, kernel, stride):
    (conv, norm), maps = conv_and_norm(kernel, stride), operands(size, kernel)[0]
    folded = FoldedConv(conv, norm).train()
    assert_same_function(folded(maps), norm(conv(maps)), [maps, conv.weight])
    assert [name for name, _ in folded.named_parameters()] == ["weight"]


@pytest.mark.parametrize("size", [(1, 3, 4), (2, 15, 14)])
def test_folded_norm_follows_autocast(size):
    (conv, norm), maps = conv_and_norm(3, 1), operands(size, 3)[0]
    with torch.autocast("cpu", torch.bfloat16):
        output = FoldedConv(conv, norm)(maps)
    assert output.dtype == torch.bfloat16
    assert_near(output.float(), norm(conv(maps)), 0.02)
