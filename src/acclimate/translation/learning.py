"""Training a CycleGAN from its last checkpoint, and keeping the generators of the epoch with the lowest FID."""

import copy
import time
from contextlib import closing
from typing import Any

import numpy as np
import torch

from acclimate.data.prefetching import prefetched
from acclimate.errors import AcclimateError, Interrupted
from acclimate.evaluation.features import frechet_distance
from acclimate.terminal import notify, progress
from acclimate.training.checkpoints import Checkpoints
from acclimate.training.signals import deferred_signals
from acclimate.translation.cyclegan import CycleGan
from acclimate.translation.fid import FeatureNetwork, sample_of
from acclimate.translation.pictures import Crops, to_signed, workers_for
from acclimate.translation.planning import Sets
from acclimate.translation.record import Outcome, Plan, Score

State = dict[str, Any]
"""A checkpoint: the `outcome` so far, the `chosen` generators' weights and, until the training ends, the `gan`."""

_SECONDS_BETWEEN_SAVES = 60


class Learning:
    def __init__(
        self, sets: Sets, plan: Plan, network: FeatureNetwork | None, device: torch.device, saved: State | None
    ) -> None:
        self.schedule, self.network, self.device = plan.schedule, network, device
        self.crops = [Crops(images, plan.networks, plan.options.seed, domain) for domain, images in enumerate(sets)]
        self.gan = CycleGan(plan.networks, plan.options.seed, device)
        self.samples = [sample_of(images, plan.schedule.fid_images) for images in sets]
        self.real = [network.of_originals(sample) for sample in self.samples] if network else []
        self.chosen: list[State] = []
        if saved:
            self.gan.load_state_dict(saved["gan"])
            self.outcome, self.chosen = Outcome(**saved["outcome"]), saved["chosen"]
        elif network:
            self.outcome = Outcome(fid_network=network.name, untranslated_fid=frechet_distance(*self.real))
        else:
            self.outcome = Outcome()

    def run(self, checkpoints: Checkpoints, deadline: float) -> State:
        """To the last step or to the deadline, which is a reading of `time.monotonic`."""
        first, steps, checks = self.outcome.steps, self.schedule.steps, set(self.schedule.checks())
        views = prefetched(self._views, range(first, steps), min(workers_for(c.images) for c in self.crops))
        last_save = time.monotonic()
        with deferred_signals() as stopped, closing(views), progress("Training CycleGAN", steps, first) as show:
            for step, pixels in enumerate(views, first + 1):
                self.gan.step(to_signed(pixels, self.device), step - 1, steps)
                self._note(steps=step)
                show(step)
                done = step == steps or time.monotonic() > deadline
                if done or step in checks:
                    self._check(step)
                stopping = stopped.is_set()
                if done or stopping or time.monotonic() - last_save > _SECONDS_BETWEEN_SAVES:
                    checkpoints.save(self._state() | ({} if done else {"gan": self.gan.state_dict()}))
                    last_save = time.monotonic()
                if done or stopping:
                    break
        if stopped.is_set():
            raise Interrupted(f"Stopped the translation at step {step:,}. It goes on from there when it is run again.")
        if step < steps:
            notify(f"The translation's time ran out after {step:,} of {steps:,} steps.")
        return self._state()

    def _views(self, step: int) -> np.ndarray:
        return np.stack([crops.view(step) for crops in self.crops])

    def _check(self, step: int) -> None:
        if not all(generator.last.weight.isfinite().all() for generator in self.gan.generators):
            raise AcclimateError(f"The CycleGAN diverged before step {step:,}. Try another --seed, with --overwrite.")
        epoch = round(step / self.schedule.epoch_steps, 2)
        if self.network:
            target_like, source_like = map(self.network.of_copies, self.gan.generators, self.samples, strict=True)
            distances = list(map(frechet_distance, self.real, (source_like, target_like), strict=True))
            score = Score(step=step, epoch=epoch, source_like=distances[0], target_like=distances[1])
            self._note(fid=(*self.outcome.fid, score))
            if score.mean > min(earlier.mean for earlier in self.outcome.fid):
                return
        self._note(chosen_step=step, chosen_epoch=epoch)
        self.chosen = [copy.deepcopy(generator.state_dict()) for generator in self.gan.generators]

    def _note(self, **changes: object) -> None:
        self.outcome = self.outcome.model_copy(update=changes)

    def _state(self) -> State:
        return {"outcome": self.outcome.model_dump(), "chosen": self.chosen}
