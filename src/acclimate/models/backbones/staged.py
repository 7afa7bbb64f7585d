"""Any timm network whose stages halve the resolution: ConvNeXt, EfficientNet, Swin and so on."""

from collections.abc import Sequence
from typing import Any, Self

from timm.layers import LayerNorm2d
from torch import Tensor, nn

from acclimate.errors import InputError
from acclimate.models.backbones.base import Backbone
from acclimate.models.backbones.pretrained import Weights, create, for_any_size, outline, without_classifier
from acclimate.models.layers.depthwise import use_float32_depthwise


class StagedBackbone(Backbone):
    """`weights` is a state dict in timm's layout, or None for random. `options` go to timm.

    The stem is stage 1, and stage s has a stride of 2 ** s. Batch norms that are frozen, or lie in a frozen stage,
    stay in eval mode.
    """

    def __init__(
        self,
        name: str,
        weights: Weights | None,
        strides: Sequence[int] = (4, 8, 16, 32),
        frozen_stages: int = 0,
        frozen_norms: bool = True,
        output_norms: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        whole = outline(name, **options)
        options |= for_any_size(whole) | {"features_only": True}
        found = {level["reduction"]: n for n, level in enumerate(outline(name, **options).feature_info.info)}
        if not found.keys() >= set(strides):
            raise InputError(f"timm's {name} has maps at strides {list(found)}, but {list(strides)} are needed.")
        self.net = create(name, out_indices=[found[stride] for stride in strides], **options)
        if weights is not None:
            given = {_dotted(key): tensor for key, tensor in without_classifier(weights, whole, name).items()}
            self.net.load_state_dict({key: given[_dotted(key)] for key in self.net.state_dict()})
        use_float32_depthwise(self.net)
        self.channels = self.net.feature_info.channels()
        self.norms = nn.ModuleList(LayerNorm2d(width) if output_norms else nn.Identity() for width in self.channels)
        self._channels_are_last = getattr(self.net, "output_fmt", None) == "NHWC"

        self._stages = _stages_of(self.net)
        for key, parameter in self.net.named_parameters():
            parameter.requires_grad_(self._stages[key] > frozen_stages)
        for norm in self._batch_norms() if frozen_norms else ():
            norm.requires_grad_(False)
        self.require_strides(name, strides)

    def _batch_norms(self) -> list[nn.BatchNorm2d]:
        return [module for module in self.net.modules() if isinstance(module, nn.BatchNorm2d)]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for norm in self._batch_norms():
            norm.train(mode and norm.affine and norm.weight.requires_grad)
        return self

    def forward(self, pixels: Tensor) -> list[Tensor]:
        maps = [level.permute(0, 3, 1, 2) if self._channels_are_last else level for level in self.net(pixels)]
        return [norm(level) for norm, level in zip(self.norms, maps, strict=True)]

    def depth_of(self, name: str) -> int:
        return 6 - self._stages.get(name.removeprefix("net."), 6)


def _dotted(name: str) -> str:
    """The same for a network and for its feature extractor, which wraps it or joins nested names with `_`."""
    return name.removeprefix("model.").removeprefix("body.").replace("_", ".")


def _stages_of(net: Any) -> dict[str, int]:
    """By parameter. They are declared in the order of use, so a stage ends with the module of its map."""
    names = [name for name, _ in net.named_parameters()]
    dotted = list(map(_dotted, names))
    stem = [(1, names[0].removeprefix("model.").split(".")[0])]
    levels = [(level["reduction"].bit_length() - 1, level["module"]) for level in net.feature_info.info]
    ends: dict[int, int] = {}
    for stage, module in stem + levels:
        inside = [place for place, name in enumerate(dotted) if name.startswith(_dotted(module) + ".")]
        ends[stage] = max([*inside, ends.get(stage, -1)])
    return {name: min([s for s, end in ends.items() if place <= end] + [5]) for place, name in enumerate(names)}
