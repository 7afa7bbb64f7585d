"""The shape of YOLOv5."""

import copy

import pytest
import tiny
import torch
from families.yolo import SPEC
from torch import nn

from acclimate.config.presets import model_preset
from acclimate.config.yolo import YoloSpec
from acclimate.models.layers.depthwise import DepthwiseConv, use_float32_depthwise
from acclimate.models.yolo.model import Yolo
from acclimate.models.yolo.network import Head


@pytest.mark.parametrize(("size", "parameters"), [("n", 1_872_157), ("s", 7_235_389), ("m", 21_190_557)])
def test_without_weights_a_preset_is_the_published_network(size, parameters):
    settings = model_preset(f"yolov5{size}", "none").settings
    spec = {key.removeprefix("detector."): value for key, value in settings.items() if key.startswith("detector.")}
    with torch.device("meta"):
        model = Yolo(YoloSpec(**spec), 80)
    assert sum(parameter.numel() for parameter in model.parameters()) == parameters


def test_the_heads_places_are_in_the_grids_order():
    features = Yolo(SPEC, 1).features(tiny.labelled_batch([(64, 90)], [0]).images)
    head, maps = Head([18] * 3, 1), []
    for conv, level, stride in zip(head.levels, features.maps, (8, 16, 32), strict=True):
        nn.init.dirac_(conv.weight)
        nn.init.zeros_(conv.bias)
        y, x = torch.meshgrid(*(stride * torch.arange(extent) for extent in level.shape[2:]), indexing="ij")
        anchors = SPEC.anchors[3 * len(maps) :][:3]
        maps.append(torch.stack([0.0 * x + v for anchor in anchors for v in (x, y, *anchor, stride, 0)])[None])
    assert torch.equal(head(maps)[0, :, :5], features.grid.priors)


def test_one_tiny_image_at_a_time_trains():
    trainer = tiny.trainer(Yolo(SPEC, 3), "burn_in", batch_size=1)
    result = trainer.step([tiny.labelled_batch([(20, 32)], [1])])
    assert not result.skipped and result.values["loss_box"] > 0


def test_layer_decay_counts_stages_from_the_backbones_end():
    model = Yolo(SPEC, 3)
    depths = [model.depth_of(name) for name, _ in model.named_parameters()]
    assert depths == sorted(depths, reverse=True) and set(depths) == set(range(6))


def test_depthwise_convolutions_keep_their_weights_and_train_in_float32():
    plain = nn.Sequential(nn.Conv2d(4, 8, 5, 2, 2, groups=4), nn.Conv2d(8, 8, 1))
    net, maps = copy.deepcopy(plain), torch.randn(2, 4, 9, 9)
    use_float32_depthwise(net)
    assert [type(conv) for conv in net] == [DepthwiseConv, nn.Conv2d]
    torch.testing.assert_close(net.state_dict(), plain.state_dict(), rtol=0, atol=0)
    with torch.autocast("cpu", torch.bfloat16):
        assert net[0](maps.bfloat16()).dtype == torch.bfloat16
        exact = net[0](maps)
    assert torch.equal(exact, plain[0](maps))
