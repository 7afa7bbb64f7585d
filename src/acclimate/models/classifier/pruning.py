"""Finding the channels of a network that can be pruned, and cutting them out, with Torch-Pruning."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
import torch_pruning
from torch import nn

from acclimate.config import ClassifierSpec
from acclimate.config.classifier import Bottleneck
from acclimate.models.classifier.body import plain_network


def bottlenecks(spec: ClassifierSpec, side: int) -> list[Bottleneck]:
    """The inner convolutions of blocks, in the order of use. A channel whose norm gives zero is as good as gone."""
    net, pixels = plain_network(spec).eval(), torch.zeros(1, 3, side, side)
    names = {module: name for name, module in net.named_modules()}
    with torch.enable_grad():
        graph = torch_pruning.DependencyGraph().build_dependency(net, example_inputs=pixels, verbose=False)
    found = []
    for group in graph.get_all_groups(root_module_types=[nn.Conv2d]):
        layers = [module for module in dict.fromkeys(step.dep.target.module for step in group) if module in names]
        if [type(layer) for layer in layers] == [nn.Conv2d, nn.BatchNorm2d, nn.Conv2d]:
            conv, norm, reader = layers
            if conv.groups == reader.groups == 1 and reader.in_channels == conv.out_channels:
                found.append(
                    Bottleneck(conv=names[conv], norm=names[norm], reader=names[reader], width=conv.out_channels)
                )
    return sorted(found, key=lambda neck: list(names.values()).index(neck.conv))


def cut_channels(net: Any, channels: Mapping[Bottleneck, Iterable[int]]) -> None:
    for neck, doomed in channels.items():
        if indices := list(doomed):
            torch_pruning.prune_conv_out_channels(net.get_submodule(neck.conv), indices)
            torch_pruning.prune_batchnorm_out_channels(net.get_submodule(neck.norm), indices)
            torch_pruning.prune_conv_in_channels(net.get_submodule(neck.reader), indices)
