"""The settings of a run.

The defaults here are the ALDI paper's. A method's and a model's preset, and then the rules in `job.rules`, replace
those that the user has not set.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from acclimate.config.augment import Augment
from acclimate.config.base import LARGEST_SIDE, Section, Side, Task
from acclimate.config.families import AnySpec
from acclimate.config.keys import STAGES, StageName
from acclimate.config.method import Align, Distill, Stage, method_name
from acclimate.config.optimizer import Optimizer
from acclimate.config.rcnn import RcnnSpec
from acclimate.config.selection import Scale, Selection
from acclimate.config.shrinking import Kd, Uda
from acclimate.config.translation import Translation
from acclimate.options import Precision


class Config(Section):
    """`student` holds, by dotted key, the settings in which the smaller network differs. Its name is under `model`."""

    source: Path
    source_val: Path | None = None
    target: Path | None = None
    target_test: Path | None = None
    target_labels: Path | None = None
    target_val: Path | None = None
    target_train: Path | None = None
    pseudo_labels: Path | None = None
    class_map: dict[str, str | None] = Field(default={})
    drop_empty_source: bool = False

    task: Task = "detection"
    method: str = "auto"
    recipe: str | None = None
    labels: Literal["source", "target", "pooled"] = "source"
    burn_in_kind: Literal["none", "fixed", "robust"] = "robust"
    teacher: Literal["ema", "frozen", "student"] = "ema"
    target_share: Annotated[float, Field(gt=0, le=1)] = 0.5
    model: str = "rcnn-r50"
    weights: str = "auto"
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    minutes: PositiveFloat | None = None
    burn_in_steps: NonNegativeInt = 10_000
    steps: NonNegativeInt = 15_000
    batch_size: PositiveInt = 48
    image_size: Side = 1024
    max_side: Side = 2048
    tile: Side | None = None
    precision: Precision = "auto"
    norm_statistics: Literal["frozen", "source", "target", "mixed"] = "frozen"

    detector: AnySpec = RcnnSpec()
    optimizer: Optimizer = Optimizer()
    burn_in: Stage = Stage()
    adapt: Stage = Stage()
    distill: Distill = Distill()
    align: Align = Align()
    uda: Uda = Uda()
    kd: Kd = Kd()
    student: dict[str, Any] = Field(default={})
    augment: Augment = Augment()
    translation: Translation = Translation()
    scale: Scale = Scale()
    selection: Selection = Selection()

    device: str = "auto"
    devices: PositiveInt = 1
    micro_batch_size: PositiveInt = 2
    workers: NonNegativeInt = 1
    cache_gb: NonNegativeFloat = 2
    checkpoint_seconds: NonNegativeFloat = 120
    evaluate_every: PositiveInt | None = None

    @property
    def method_name(self) -> str:
        return method_name(self.method)

    @property
    def has_own_objectives(self) -> bool:
        return self.method.endswith(".py")

    @property
    def uses_target(self) -> bool:
        return self.distill.enabled or self.align.enabled or self.uda.enabled or self.has_own_objectives

    @property
    def uses_pseudo_labels(self) -> bool:
        """A detector's soft terms need them too, to choose where they apply."""
        return self.distill.enabled and (self.task == "detection" or bool(self.distill.hard))

    @property
    def surveys(self) -> bool:
        """Whether the source-only model is tried on the target before adaptation."""
        return self.uses_target and (self.selection.enabled or self.scale.measure or self.distill.calibrate)

    @property
    def uses_outside_labels(self) -> bool:
        return self.pseudo_labels is not None and bool(self.distill.hard)

    @property
    def has_other_labels(self) -> bool:
        """Whether adaptation learns from more than the source's labels and its own teacher."""
        return self.uses_outside_labels or self.target_train is not None

    @property
    def has_target_statistics(self) -> bool:
        return self.uses_target and (self.uda.loss == "adabn" or self.of_delivered.norm_statistics == "target")

    @property
    def decaying_schedules(self) -> set[str]:
        """Those of the model and of its student that are not constant."""
        return {self.optimizer.schedule, self.student.get("optimizer.schedule", "constant")} - {"constant"}

    @property
    def metric(self) -> Literal["AP50", "top-1"]:
        return "AP50" if self.task == "detection" else "top-1"

    @property
    def crop_share(self) -> float | None:
        """The part of the short side that a classifier is shown to predict: the usual 224 of 256."""
        return 0.875 if self.detector.task == "classification" else None

    @property
    def has_student(self) -> bool:
        return self.student.get("model") is not None

    @property
    def prunes(self) -> bool:
        return self.has_student and self.uda.enabled and self.kd.order == "prune"

    @property
    def of_student(self) -> Config:
        """The run as the smaller network has it."""
        values = self.model_dump(exclude={"student", "kd", "detector", "optimizer", "weights"})
        values["distill"] = self.distill.model_dump(
            exclude={"hard", "soft", "probabilistic", "quality_weight", "calibrate", "class_thresholds"}
        )
        for key, value in self.student.items():
            section, _, name = key.rpartition(".")
            (values.setdefault(section, {}) if section else values)[name] = value
        return Config.model_validate(values)

    @property
    def of_delivered(self) -> Config:
        return self.of_student if self.has_student and not self.prunes else self

    @property
    def translated_domains(self) -> tuple[str, ...]:
        """Those of which the run sees translated copies."""
        source = any(self.stage(stage).source_pair == "translated" for stage in STAGES if self.steps_of(stage))
        target = self.steps > 0 and self.distill.enabled and self.distill.teacher_view == "translated"
        return ("source",) * source + ("target",) * target

    @property
    def uses_translation(self) -> bool:
        return bool(self.translated_domains)

    def sizes_in(self, stage: StageName) -> dict[str, int]:
        """`image_size` and `max_side`, which adaptation enlarges where the target's objects are the smaller."""
        size = self.image_size
        if stage == "adapt" and self.scale.zoom > 1:
            size = max(size, min(32 * round(size * self.scale.zoom / 32), self.scale.largest_size or size))
        return {"image_size": size, "max_side": min(LARGEST_SIDE, round(self.max_side * size / self.image_size))}

    def growth_of(self, stage: StageName) -> float:
        """How many times the pixels its images have."""
        return (self.sizes_in(stage)["image_size"] / self.image_size) ** 2

    def with_values(self, values: Mapping[str, Any]) -> Config:
        """With those of some dotted keys replaced."""
        nested = self.model_dump()
        for key, value in values.items():
            section, _, name = key.rpartition(".")
            (nested[section] if section else nested)[name] = value
        return Config.model_validate(nested)

    def stage(self, name: StageName) -> Stage:
        return self.burn_in if name == "burn_in" else self.adapt

    def steps_of(self, name: StageName) -> int:
        return self.burn_in_steps if name == "burn_in" else self.steps
