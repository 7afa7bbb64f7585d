"""Filling a detector of ours from a checkpoint. Each weight, on either side, must be accounted for."""

import re

from torch import Tensor

from acclimate.data.messages import count, some
from acclimate.importing.foreign import Foreign
from acclimate.importing.layout import Layout
from acclimate.models.protocol import Detector

_NORM_PARTS = ("weight", "bias", "running_mean", "running_var")


def transfer(foreign: Foreign, layout: Layout, detector: Detector, norm_epsilon: float) -> None:
    own = detector.state_dict()
    sources = {name: _Source(name, foreign, layout, own) for name in own}
    needed = dict.fromkeys(name for source in sources.values() for name in source.needs)
    unused = tuple(layout.unused)
    kept = [name for name in foreign.tensors if not (name.startswith(unused) or name.endswith("num_batches_tracked"))]
    missing, unexpected = [n for n in needed if n not in foreign.tensors], [n for n in kept if n not in needed]
    if missing or unexpected:
        lists = {"missing weight": missing, "unexpected weight": unexpected}
        found = " and ".join(f"{count(len(names), kind)} ({some(names)})" for kind, names in lists.items() if names)
        raise foreign.refusal(f"as {layout.title}, it has {found}")

    for name, source in sources.items():
        theirs = {part: foreign.tensors[part].float() for part in source.needs}
        try:
            value = source.value(theirs, norm_epsilon)
        except RuntimeError, IndexError:
            value = None
        if value is None or value.shape != own[name].shape:
            shapes = some(f"{part} {list(tensor.shape)}" for part, tensor in theirs.items())
            raise foreign.refusal(f"the shape of {shapes} does not fit the other weights")
        if not value.isfinite().all():
            raise foreign.refusal(f"{some(theirs, 5)} gives numbers that are not finite, so use an earlier checkpoint")
        own[name].copy_(value)


class _Source:
    """Where one of our weights comes from.

    A batch norm of theirs becomes our layer's `scale` and `shift`, or goes into its weight and bias if it has none.
    """

    def __init__(self, name: str, foreign: Foreign, layout: Layout, own: dict[str, Tensor]) -> None:
        self.link, match = next((link, m) for link in layout.links if (m := re.match(link.ours, name)))
        layer, _, self.kind = name.rpartition(".")
        self.plain = [match.expand(self.link.theirs) + name[match.end() :]]
        self.norm = [] if self.link.norm is None else [match.expand(self.link.norm) + part for part in _NORM_PARTS]
        if f"{layer}.scale" in own:
            self.plain, self.norm = (self.plain, []) if self.kind == "weight" else ([], self.norm)
        elif self.norm and self.norm[-1] not in foreign.tensors:
            self.norm = []
        elif self.norm and self.kind == "bias":
            self.plain = []
        self.needs = self.plain + self.norm

    def value(self, theirs: dict[str, Tensor], epsilon: float) -> Tensor:
        if not self.norm:
            return self.link.adjust(theirs[self.plain[0]])
        gain, bias, mean, variance = (theirs[part] for part in self.norm)
        scale = gain * (variance + epsilon).rsqrt()
        if self.kind == "weight":
            return theirs[self.plain[0]] * scale[:, None, None, None]
        return scale if self.kind == "scale" else bias - mean * scale
