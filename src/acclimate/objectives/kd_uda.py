"""KD-UDA and its baselines: one classifier adapts, and each smaller one learns from the one before it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from acclimate.config import Config
from acclimate.data.augment import augmented
from acclimate.data.batch import Images, Pairs
from acclimate.hardware import without_autocast
from acclimate.models.classifier.model import ClassFeatures, Classifier
from acclimate.models.protocol import Detector
from acclimate.objectives.base import JointObjective, Terms
from acclimate.objectives.channel_pruning import ChannelPruning
from acclimate.objectives.discrepancy import Dann, Mmd
from acclimate.objectives.imitation import imitation
from acclimate.objectives.norms import untracked


@dataclass(frozen=True)
class _Phase:
    """`leader` learns from source labels, and perhaps `adapts`. The others are taught on the `taught` domains."""

    leader: int | None = None
    adapts: bool = False
    taught: tuple[str, ...] = ()


_LARGEST, _SMALLEST = 0, -1
_ALONE = (_Phase(_LARGEST, adapts=True),)
_PHASES = {
    "together": (_Phase(_LARGEST, adapts=True, taught=("source", "target")),),
    "uda-then-kd": (*_ALONE, _Phase(taught=("target",))),
    "prune": _ALONE * 3,
    "kd-then-uda": (_Phase(_LARGEST), _Phase(taught=("source",)), _Phase(_SMALLEST, adapts=True)),
}


class KdUda(JointObjective):
    """`networks` go from the largest to the smallest. `trained_with` has, for each, the weights of its own losses.

    The student learns from the logits of the pass that the teacher trains on. The paper runs the teacher again after
    its update, which makes them one step fresher for a fifth more work.
    """

    def __init__(self, config: Config, networks: Sequence[Classifier]) -> None:
        super().__init__()
        self.config, self._networks = config, tuple(networks)
        self._phases = _PHASES[config.kd.order] if config.has_student else _ALONE
        self._statistics = config.norm_statistics, config.of_delivered.norm_statistics
        self._with_stages = config.kd.loss == "overhaul" and len(networks) > 1
        own = [nn.ModuleDict() for _ in networks]
        self.trained_with: Any = nn.ModuleList(own)
        for place, (larger, smaller) in enumerate(pairwise(networks), 1):
            own[place]["imitation"] = imitation(config.kd, smaller, larger)
        (adapting,) = {phase.leader for phase in self._phases if phase.adapts and phase.leader is not None}
        if config.uda.loss != "adabn":
            width = networks[adapting].backbone.width
            own[adapting]["discrepancy"] = Dann(width) if config.uda.loss == "dann" else Mmd()
        self.pruning = ChannelPruning(networks[0], config) if config.prunes else None
        self.begin_step(0)

    def begin_step(self, step: int) -> int:
        """Returns the step that the rates go by: each phase has the whole of their schedule."""
        steps = self.config.uda.schedule_steps or self.config.steps or 1
        place, into = divmod(min(step, steps - 1) * len(self._phases), steps)
        self.phase = self._phases[place]
        self.gamma = 2 / (1 + math.exp(-10 * min(1, (into + len(self._phases)) / steps))) - 1
        first, last = self.config.kd.beta
        self.beta = first * (last / first) ** (into / steps)
        if self.pruning is not None:
            self.pruning.begin_step(step, steps)
        return into if len(self._phases) > 1 else step

    def helpers_of(self, place: int) -> nn.Module:
        return self.trained_with[place]

    def before_update(self, is_finite: Tensor) -> None:
        if self.pruning is not None:
            self.pruning.score(is_finite)

    def finish(self) -> list[Detector]:
        """A pruned network comes after its former self."""
        if self.pruning is None:
            return list(self._networks)
        self.pruning.cut()
        return [self.pruning.unpruned, self._networks[0]]

    @property
    def _sees_target(self) -> bool:
        adapts = self.phase.adapts and (self.config.uda.loss != "adabn" or len(self._networks) > 1)
        return adapts or "target" in self.phase.taught

    def forward(self, batch: Pairs, student: Classifier, teacher: Classifier) -> Terms:
        """`teacher` is the largest network's copy in eval mode, which teaches once that no longer learns."""
        phase, view = self.phase, (self.config.adapt.source_view, self.config.augment)
        images = {"source": augmented(batch.source, *view), "target": augmented(batch.target, *view)}
        metrics = {"gamma": self.gamma} if phase.adapts and self.config.uda.loss != "adabn" else {}
        if phase.leader is None:
            with torch.no_grad():
                seen = {domain: teacher.features(images[domain], self._with_stages) for domain in phase.taught}
            losses = self._teach(seen, images, batch)
        else:
            seen, losses = self._lead(phase.leader, images, batch)
            if phase.taught:
                losses = {name: (1 - self.beta) * loss for name, loss in losses.items()}
                losses |= {name: self.beta * loss for name, loss in self._teach(seen, images, batch).items()}
                metrics["beta"] = self.beta
        device = batch.source.seeds.device
        return Terms(losses, {name: torch.full((), value, device=device) for name, value in metrics.items()})

    def _lead(
        self, place: int, images: dict[str, Images], batch: Pairs
    ) -> tuple[dict[str, ClassFeatures], dict[str, Tensor]]:
        network, kind = self._networks[place], self.config.uda.loss
        seen = {"source": self._pass(network, images, "source")}
        losses = {"loss_class": _class_loss(network, seen["source"], batch)}
        if self.phase.adapts and kind != "adabn":
            seen["target"] = self._pass(network, images, "target")
            with without_autocast(batch.source.seeds):
                pooled = seen["source"].pooled, seen["target"].pooled
                losses[f"loss_{kind}"] = self.trained_with[place]["discrepancy"](*pooled, self.gamma)
        elif self._sees_target:
            with torch.no_grad():  # It teaches with the target's statistics, which is all that AdaBN is.
                seen["target"] = self._pass(network, images, "target")
        return seen, losses

    def _teach(self, seen: dict[str, ClassFeatures], images: dict[str, Images], batch: Pairs) -> dict[str, Tensor]:
        losses, alpha = {}, self.config.kd.alpha
        for place, network in enumerate(self._networks[1:], 1):
            prefix = "loss_student" if network is self._networks[-1] else "loss_assistant"
            own = {domain: self._pass(network, images, domain) for domain in self.phase.taught}
            for domain, features in own.items():
                with without_autocast(batch.source.seeds):
                    distance = self.trained_with[place]["imitation"](features, seen[domain])
                losses[f"{prefix}_kd_{domain}"] = alpha * distance if domain == "source" else distance
            if "source" in own:
                losses[f"{prefix}_class"] = (1 - alpha) * _class_loss(network, own["source"], batch)
            seen = own
        return losses

    def _pass(self, network: Classifier, images: dict[str, Images], domain: str) -> ClassFeatures:
        """One domain at a time, so that a batch norm never mixes them."""
        policy = self._statistics[network is not self._networks[0]]
        is_recorded = policy in ("mixed", domain) or not self._sees_target or self.phase.taught == ("target",)
        with untracked([] if is_recorded else network.modules()):
            return network.features(images[domain], self._with_stages)


def _class_loss(network: Classifier, features: ClassFeatures, batch: Pairs) -> Tensor:
    return network.losses(features.logits, batch.source.labels, ["class"])["class"]
