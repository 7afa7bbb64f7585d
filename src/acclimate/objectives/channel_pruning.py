"""TCP: pruning the channels that matter least to an adapting classifier, until it costs no more than the student.

A pruned channel is silenced in its batch norm while training goes on, which gives the same outputs as removing it and
keeps the shapes of the optimiser and of checkpoints. It is cut out of the delivered model.
"""

import copy
from collections import Counter

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.config import Config
from acclimate.data.batch import Images
from acclimate.errors import InputError
from acclimate.models.classifier.model import Classifier
from acclimate.models.classifier.pruning import bottlenecks, cut_channels
from acclimate.models.cost import flops
from acclimate.models.families import build_detector

# They fill the middle third of the stage, between adapting the whole network and fine-tuning the pruned one.
_ROUNDS = 10
_SCORE_MEMORY = 0.9


class ChannelPruning(nn.Module):
    """`scores` and `kept` hold the channels of all bottlenecks, one after another. `unpruned` is the network as it
    was before it lost the first.
    """

    scores: Tensor
    kept: Tensor

    def __init__(self, network: Classifier, config: Config) -> None:
        super().__init__()
        side, student = config.image_size, config.of_student
        self._necks = bottlenecks(network.spec, side)
        self._widths = [neck.width for neck in self._necks]
        self._norms = [network.backbone.net.get_submodule(neck.norm) for neck in self._necks]
        self._network, self.unpruned = (network,), copy.deepcopy(network).requires_grad_(False)
        self.register_buffer("scores", torch.zeros(sum(self._widths)))
        self.register_buffer("kept", torch.ones(sum(self._widths), dtype=torch.bool))

        image = Images.stack([np.zeros((side, side, 3), np.uint8)], (side, side))
        self._whole, layers = flops(network, image)
        self._budget = flops(build_detector(student.detector, network.head.out_features), image)[0]
        self._layers = {name: layers[f"net.{name}"] for neck in self._necks for name in (neck.conv, neck.reader)}
        if not self._flops([1] * len(self._necks)) <= self._budget < self._whole:
            raise InputError(
                f"tcp cannot prune {config.model} ({self._whole / 1e9:.3g} GFLOPs) to the {self._budget / 1e9:.3g} of "
                f"{student.model}. It needs a smaller student, and a network like a ResNet with enough inner channels."
            )

    def _flops(self, widths: list[int]) -> float:
        left = dict.fromkeys(self._layers, 1.0)
        for neck, width in zip(self._necks, widths, strict=True):
            left[neck.conv] *= width / neck.width
            left[neck.reader] *= width / neck.width
        return self._whole - sum(self._layers[name] * (1 - share) for name, share in left.items())

    @torch.no_grad()
    def begin_step(self, step: int, steps: int) -> None:
        before, now = (min(_ROUNDS, max(0, 3 * _ROUNDS * s // steps - _ROUNDS)) for s in (step - 1, step))
        if now > before:
            self._prune_to(self._whole + (self._budget - self._whole) * now / _ROUNDS)
        shares = self.kept.float().split(self._widths)
        torch._foreach_mul_([norm.weight for norm in self._norms] + [norm.bias for norm in self._norms], shares * 2)

    @torch.no_grad()
    def score(self, is_finite: Tensor) -> None:
        """The sum of a ReLU's outputs times their gradients is that of its norm's two parameters times theirs."""
        changes = [norm.weight * norm.weight.grad + norm.bias * norm.bias.grad for norm in self._norms]
        self.scores.lerp_(torch.cat(changes).abs().where(is_finite, self.scores), 1 - _SCORE_MEMORY)

    def _prune_to(self, budget: float) -> None:
        if self.kept.all():
            self.unpruned.load_state_dict(self._network[0].state_dict())
        layers = (self.scores * self.kept).split(self._widths)
        order = torch.cat([scores / scores.norm().clamp(min=1e-30) for scores in layers]).argsort(stable=True).tolist()
        kept, owners = self.kept.tolist(), np.repeat(range(len(self._necks)), self._widths).tolist()
        left = Counter(owner for owner, is_kept in zip(owners, kept, strict=True) if is_kept)
        for channel in order:
            if self._flops(list(left.values())) <= budget:
                break
            if kept[channel] and left[owners[channel]] > 1:
                kept[channel] = False
                left[owners[channel]] -= 1
        self.kept.copy_(torch.tensor(kept))

    def cut(self) -> None:
        """Remove the pruned channels for real. A stage that ended early is first pruned the rest of the way."""
        (network,) = self._network
        self._prune_to(self._budget)
        kept = dict(zip(self._necks, self.kept.split(self._widths), strict=True))
        cut_channels(network.backbone.net, {neck: (~own).nonzero()[:, 0].tolist() for neck, own in kept.items()})
        pruned = tuple(neck.model_copy(update={"width": int(own.sum())}) for neck, own in kept.items())
        network.spec = network.spec.model_copy(update={"pruned": pruned})
