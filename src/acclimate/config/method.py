"""The parts that a method is made of."""

from pathlib import Path
from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from acclimate.config.augment import Augmentation
from acclimate.config.base import LossTerm, Section, Share


def method_name(method: str) -> str:
    """Of a user's file, its name without the folder."""
    return Path(method).name


class Stage(Section):
    """How a stage treats the source. An `ema_rate` of 0 makes the teacher a copy of the student.

    So it is for the first `ema_start` steps too. At `decay_steps` a step schedule drops, and the others end.
    With a `source_pair`, each image is learned from twice: in `source_view`, and as it is or translated.
    """

    source_view: tuple[Augmentation, ...] = ("jitter", "blur", "erase")
    source_pair: Literal["none", "weak", "translated"] = "none"
    ema_rate: Share = 0.9996
    ema_start: NonNegativeInt = 0
    rate_factor: NonNegativeFloat = 1
    warmup_steps: NonNegativeInt = 100
    decay_steps: PositiveInt | None = None

    @property
    def has_second_view(self) -> bool:
        return self.source_pair == "translated" or (self.source_pair == "weak" and bool(self.source_view))


class Distill(Section):
    """What the student learns from the teacher on the target.

    `quality_weight` is MIC's, on the hard class term. `probabilistic` is the Probabilistic Teacher's set of terms.
    `class_thresholds` take the place of `threshold`, and `calibrate` finds them after the burn-in. `outside_threshold`
    is for the labels of `--pseudo-labels`.
    """

    target_view: tuple[Augmentation, ...] = ("jitter", "blur", "mask")
    teacher_view: Literal["weak", "translated"] = "weak"
    threshold: Share = 0.8
    calibrate: bool = False
    class_thresholds: tuple[Share, ...] = ()
    outside_threshold: Share = 0.3
    hard: tuple[LossTerm, ...] = ()
    soft: tuple[LossTerm, ...] = ()
    probabilistic: tuple[LossTerm, ...] = ()
    quality_weight: bool = False
    objectness_temperature: PositiveFloat = 1
    class_temperature: PositiveFloat = 1
    rpn_box_threshold: Share = 0.8

    @property
    def enabled(self) -> bool:
        return bool(self.hard or self.soft or self.probabilistic)

    @property
    def lowest_threshold(self) -> float:
        return min(self.class_thresholds, default=self.threshold)


class Align(Section):
    """Discriminators that the detector learns to fool. A weight of None is that of the discriminator's paper.

    `level` is the map, from the finest, that a single image discriminator looks at. SADA's look at all.
    """

    image: Literal["none", "aldi", "sada", "at"] = "none"
    instance: Literal["none", "aldi", "sada"] = "none"
    consistency: bool = False
    image_weight: PositiveFloat | None = None
    instance_weight: PositiveFloat | None = None
    level: NonNegativeInt = 0

    @property
    def enabled(self) -> bool:
        return self.image != "none" or self.instance != "none"
