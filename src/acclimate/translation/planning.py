"""Settling the schedule, by rule or so that it fits a time limit."""

import io
import time
from collections.abc import Callable

import torch

from acclimate.data.records import ImageSet
from acclimate.errors import InputError
from acclimate.translation.cyclegan import CycleGan
from acclimate.translation.fid import FeatureNetwork, sample_of
from acclimate.translation.pictures import copies_of, save_copy
from acclimate.translation.settings import Networks, Options, Schedule, check_interval, most_steps

Sets = tuple[ImageSet, ImageSet]

# The most checks of FID, and the most images of each set in one.
_FID_LIMITS = {"cuda": (40, 10_000), "cpu": (5, 128)}
_FID_SHARE, _FEWEST_FID_IMAGES = 0.25, 16
_TRIAL_IMAGES, _TRIAL_STEPS = 4, 5
_MARGIN = 1.2


def schedule_by_rule(
    options: Options, sets: Sets, network: FeatureNetwork | None, device: torch.device, timed: bool
) -> Schedule:
    epoch_steps = max(map(len, sets))
    steps = most_steps(options, epoch_steps, device.type == "cuda", timed)
    checks, images = _FID_LIMITS[device.type]
    return Schedule(
        steps=steps,
        epoch_steps=epoch_steps,
        check_every=check_interval(steps, epoch_steps, checks),
        fid_network=network.name if network else None,
        fid_images=images,
    )


class Costs:
    """Seconds for each kind of work, measured on networks that are then thrown away."""

    def __init__(self, sets: Sets, spec: Networks, network: FeatureNetwork | None, device: torch.device) -> None:
        self.sets, self.device = sets, device
        gan, few = CycleGan(spec, 0, device), [sample_of(images, _TRIAL_IMAGES) for images in sets]
        real = torch.zeros(2, spec.crop, spec.crop, 3, device=device).permute(0, 3, 1, 2)
        generator = gan.generators[0]

        def write(images: ImageSet) -> float:
            return self._timed(lambda: list(copies_of(generator, images, lambda _, c: save_copy(c, io.BytesIO()))), 1)

        def score(images: ImageSet) -> float:
            return self._timed(lambda: network.of_copies(generator, images), 1) if network else 0

        self.step = self._timed(lambda: gan.step(real, 0, 1), _TRIAL_STEPS)
        self.writing = sum(write(part) * len(whole) / len(part) for part, whole in zip(few, sets, strict=True))
        self._scoring = [score(part) / len(part) for part in few]

    def _timed(self, work: Callable[[], object], times: int) -> float:
        """The first call, which chooses kernels, does not count."""
        marks = []
        for _ in range(times + 1):
            work()
            if self.device.type == "cuda":
                torch.cuda.synchronize(self.device)
            marks.append(time.monotonic())
        return (marks[-1] - marks[0]) / times

    def check(self, fid_images: int) -> float:
        return sum(each * min(len(images), fid_images) for each, images in zip(self._scoring, self.sets, strict=True))

    def after_training(self, schedule: Schedule) -> float:
        return _MARGIN * (self.writing + (self.check(schedule.fid_images) if schedule.fid_network else 0))

    def fit(self, schedule: Schedule, seconds: float) -> Schedule:
        """FID gets at most a quarter of the time, with fewer images or not at all. Writing always takes place."""
        if self.writing > seconds:
            raise InputError(
                f"--minutes: writing the translated images alone takes about {self.writing / 60:.2g} minutes, "
                f"and {max(0, seconds) / 60:.2g} are left for the translation. Give more time."
            )
        checks, images = _FID_LIMITS[self.device.type][0], schedule.fid_images
        passes = min(checks, len(schedule.checks())) + 1  # One is over the originals.
        while images >= _FEWEST_FID_IMAGES and passes * self.check(images) > _FID_SHARE * seconds:
            images //= 2
        network = schedule.fid_network if images >= _FEWEST_FID_IMAGES else None
        left = seconds / _MARGIN - self.writing - (passes * self.check(images) if network else 0)
        steps = max(1, min(schedule.steps, int(left / self.step)))
        every = check_interval(steps, schedule.epoch_steps, checks)
        return schedule.model_copy(
            update={"steps": steps, "check_every": every, "fid_network": network, "fid_images": images}
        )
