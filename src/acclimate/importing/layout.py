"""How one library's weights stand to ours."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from acclimate.data.records import Category
from acclimate.importing.foreign import Foreign
from acclimate.models.rcnn.pooling import BINS

_RESNETS = {
    "resnet18": (False, (2, 2, 2, 2)),
    "resnet34": (False, (3, 4, 6, 3)),
    "resnet50": (True, (3, 4, 6, 3)),
    "resnet101": (True, (3, 4, 23, 3)),
    "resnet152": (True, (3, 8, 36, 3)),
}


@dataclass(frozen=True)
class Link:
    """`ours` is a pattern for the start of our weights' names, and `theirs` what replaces it.

    `norm` names the batch norm that follows their layer, if they have one. `adjust` rearranges a tensor of theirs.
    """

    ours: str
    theirs: str
    norm: str | None = None
    adjust: Callable[[Tensor], Tensor] = lambda tensor: tensor


@dataclass(frozen=True)
class Layout:
    """`spec` has the fields of our spec that the weights decide. `assumed` has the settings that no weight shows.

    `model` is the name for `--model`. The classes are numbered unless they are known. Of `links` the first that
    fits is used. `unused` describes the parts that detection does not need, by the start of their names;
    those without a description go unmentioned.
    """

    title: str
    model: str
    spec: dict[str, Any]
    assumed: dict[str, Any]
    anchors_per_cell: int
    classes: Sequence[Category]
    links: Sequence[Link]
    unused: Mapping[str, str | None]


@dataclass(frozen=True)
class Trunk:
    """A backbone's share of a `Layout`."""

    model: str
    spec: dict[str, Any]
    links: Sequence[Link]


def as_linear(tensor: Tensor) -> Tensor:
    """From a 1x1 convolution."""
    return tensor.squeeze((2, 3)) if tensor.dim() == 4 else tensor


def channels_last(tensor: Tensor) -> Tensor:
    """A layer that reads a pooled region ordered channel, row, column, for one ordered row, column, channel."""
    return tensor.unflatten(1, (-1, BINS, BINS)).permute(0, 2, 3, 1).flatten(1) if tensor.dim() == 2 else tensor


def smallest_holding(depths: Sequence[int], known: Mapping[str, Sequence[int]]) -> str | None:
    """Of networks from small to large. A checkpoint that lacks a last block then is not taken for another network."""
    return next((name for name, full in known.items() if all(map(int.__le__, depths, full, strict=False))), None)


def resnet_trunk(foreign: Foreign, stages: Sequence[str], links: Sequence[Link]) -> Trunk:
    """`stages` are the prefixes of the four stages' numbered blocks."""
    widths = [foreign.size(f"{stage}0.conv2.weight") for stage in stages]
    if foreign.size(f"{stages[0]}0.conv2.weight", 1) != widths[0]:
        raise foreign.refusal("its backbone is a ResNeXt")
    depths, bottleneck = [foreign.count(stage) for stage in stages], foreign.has(f"{stages[0]}0.conv3.")
    name = smallest_holding(depths, {name: full for name, (kind, full) in _RESNETS.items() if kind == bottleneck})
    if name is None:
        raise foreign.refusal(f"it has unexpected blocks, since no ResNet has stages of {depths}")
    options = {} if widths == [64, 128, 256, 512] else {"channels": widths}
    spec = {"backbone": f"{name}.tv_in1k", "backbone_options": options}
    return Trunk("rcnn-r50" if name == "resnet50" and not options else f"rcnn:{name}.tv_in1k", spec, links)
