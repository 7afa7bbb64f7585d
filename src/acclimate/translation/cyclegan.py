"""CycleGAN's losses and its step. Index 0 is the source, and 1 the target; generator i translates from domain i."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.data.draws import seeded
from acclimate.hardware import autocast, fastest_precision
from acclimate.translation.networks import Discriminator, Generator, pair
from acclimate.translation.settings import Networks

_RATE, _BETAS = 2e-4, (0.5, 0.999)
_CYCLE_WEIGHT, _IDENTITY_WEIGHT = 10, 5
_POOL_SIZE = 50


def rate_at(step: int, steps: int) -> float:
    """Constant for the first half, and then linear to zero."""
    return _RATE * min(1, 2 * (1 - step / steps))


class CycleGan:
    def __init__(self, spec: Networks, seed: int, device: torch.device) -> None:
        self.seed, self.device = seed, device
        # fp16 would need loss scaling, which one image a step does not repay.
        self.bf16 = fastest_precision(device)[0] == "bf16"
        with seeded(device, "translation", seed):
            self.generators, self.critics = pair(Generator, spec, device), pair(Discriminator, spec, device)
        self.optimizers = [
            torch.optim.Adam(nn.ModuleList(networks).parameters(), _RATE, _BETAS, fused=True)
            for networks in (self.generators, self.critics)
        ]
        # Past fakes, by the domain that they imitate.
        self.pools = torch.zeros(2, _POOL_SIZE, 3, spec.crop, spec.crop, device=device)

    def generator_losses(self, real: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """For a source and a target image [2, 3, H, W]: the weighted terms, and a source-like and a target-like image.

        Instance norm keeps a batch's images apart, so one pass gives a translation and an identity image together.
        """
        with self._autocast():
            to_target, to_source = (generator(real) for generator in self.generators)
            fake = torch.cat([to_source[1:], to_target[:1]])
            back = [generator(image) for generator, image in zip(self.generators, fake.split(1), strict=True)]
            scores = torch.cat([critic(image) for critic, image in zip(self.critics, fake.split(1), strict=True)])
        # Each mean is over both directions, whose terms the paper adds.
        return {
            "adversarial": 2 * (scores.float() - 1).square().mean(),
            "cycle": 2 * _CYCLE_WEIGHT * F.l1_loss(torch.cat(back[::-1]), real),
            "identity": 2 * _IDENTITY_WEIGHT * F.l1_loss(torch.cat([to_source[:1], to_target[1:]]), real),
        }, fake.detach()

    def critic_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        with self._autocast():
            scores = torch.stack([critic(torch.stack([real[i], fake[i]])) for i, critic in enumerate(self.critics)])
        return (scores[:, 0].float() - 1).square().mean() + scores[:, 1].float().square().mean()

    def step(self, real: Tensor, step: int, steps: int) -> None:
        self._let_critics_learn(False)
        terms, fake = self.generator_losses(real)
        self._let_critics_learn(True)
        losses = torch.stack(list(terms.values())).sum(), self.critic_loss(real, self.from_pools(fake, step))
        for optimizer, loss in zip(self.optimizers, losses, strict=True):
            optimizer.param_groups[0]["lr"] = rate_at(step, steps)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    def from_pools(self, fake: Tensor, step: int) -> Tensor:
        """Once the pools are full, each new fake is exchanged for a past one half of the time."""
        shown = fake.clone()
        if step < _POOL_SIZE:
            self.pools[:, step] = fake
            return shown
        for domain, slot in enumerate(np.random.default_rng([self.seed, step]).integers(2 * _POOL_SIZE, size=2)):
            if slot < _POOL_SIZE:
                shown[domain] = self.pools[domain, slot]
                self.pools[domain, slot] = fake[domain]
        return shown

    def _let_critics_learn(self, learn: bool) -> None:
        for critic in self.critics:
            critic.requires_grad_(learn)

    def _autocast(self) -> torch.autocast:
        return autocast(self.device, "bf16" if self.bf16 else "fp32")

    def _parts(self) -> list[nn.Module | torch.optim.Optimizer]:
        return [*self.generators, *self.critics, *self.optimizers]

    def state_dict(self) -> dict[str, Any]:
        return {"parts": [part.state_dict() for part in self._parts()], "pools": self.pools}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for part, saved in zip(self._parts(), state["parts"], strict=True):
            part.load_state_dict(saved)
        self.pools.copy_(state["pools"])
