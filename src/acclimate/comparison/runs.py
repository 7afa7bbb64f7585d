"""Trainings, cut into runs of one stage each. A run is named by all that decides its score, so equal ones are one."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from acclimate.comparison.twins import supervised
from acclimate.config import LAYOUT_KEYS, Config, StageName
from acclimate.config.flat import DATA_KEYS, as_json, to_config
from acclimate.data.run_data import RunData
from acclimate.errors import InputError
from acclimate.job.effects import idle_keys
from acclimate.job.fingerprints import digest, digest_of_path
from acclimate.job.start import is_trained
from acclimate.job.supply import source_to_translate

# The other settings spell out all that these stand for.
_NAMES = ("method", "burn_in_kind", "task")
# Unset, they must leave the names of the runs in earlier comparisons as they are.
_NOT_IN_FORMAT_1 = (
    *("tile", "augment.smallest_area", "scale.", "selection."),
    *("distill.calibrate", "distill.class_thresholds", "distill.outside_threshold"),
)
_UNSET = {key: value for key, value in as_json(Config(source=Path())).items() if key.startswith(_NOT_IN_FORMAT_1)}


@dataclass(frozen=True, eq=False)
class Inputs:
    """The data of a row and a seed, with its digests."""

    data: RunData

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        return self.data.fingerprints()


@dataclass(frozen=True, eq=False)
class Run:
    """One stage of the training that `whole` describes. It starts from the model of `before`, if there is one.

    `kept` names the settings of the layout that a sweep varies, and that so tell runs apart. With a student,
    `before` is the student's burn-in, which its twin shares, and `teacher_before` the large model's.
    """

    whole: Config
    stage: StageName
    before: Run | None
    inputs: Inputs
    kept: Collection[str]
    teacher_before: Run | None = None

    @property
    def steps(self) -> int:
        return self.whole.steps_of(self.stage)

    @cached_property
    def config(self) -> Config:
        if self.stage == "adapt":
            return self.whole.model_copy(update={"burn_in_steps": 0})
        values = supervised(self.whole, self.whole.labels) | {"steps": 0}
        if self.whole.burn_in.source_pair == "translated":
            needed = ("target", "burn_in.source_pair", "translation.")
            values |= {key: value for key, value in as_json(self.whole).items() if key.startswith(needed)}
        return to_config(values)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All of them, so that no preset and no rule has a say in the run."""
        left_out = {"recipe", "minutes", "evaluate_every"}
        left_out |= {"target_labels"} if self.config.labels == "source" else set()
        left_out |= set() if self.config.uses_target or self.config.uses_translation else {"target"}
        left_out |= {key.replace("model", start) for key in self.starts for start in ("model", "weights")}
        return {key: value for key, value in as_json(self.config).items() if key not in left_out}

    @property
    def starts(self) -> dict[str, Run]:
        """The runs that it starts from, by the setting that names their model."""
        is_taught = self.whole.of_delivered is not self.whole
        starts = {"student.model": self.before, "model": self.teacher_before} if is_taught else {"model": self.before}
        return {key: run for key, run in starts.items() if run is not None}

    @cached_property
    def identity(self) -> dict[str, Any]:
        """The settings that have an effect. Files count by their content, and not by where they lie."""
        config = self.config
        ignored = {*_NAMES, *LAYOUT_KEYS, *idle_keys(config)} - set(self.kept)
        ignored |= {key for key, unset in _UNSET.items() if self.settings[key] == unset}
        values = {key: value for key, value in self.settings.items() if key not in ignored}
        files = {role: self.inputs.fingerprints[role] for role in DATA_KEYS if values.get(role)}
        for key in ("model", "weights", "student.model", "student.weights", "translation.source", "translation.target"):
            if values.get(key) and Path(values[key]).is_absolute():
                files[key] = digest_of_path(Path(values[key]))
        if config.has_own_objectives:
            files["method"] = digest_of_path(Path(config.method))
        values = {key: value for key, value in values.items() if key not in (*files, *DATA_KEYS)}
        values |= {f"files of {key}": digest for key, digest in files.items()}
        values |= {"teacher's burn-in": self.teacher_before.name} if self.teacher_before else {}
        return values | {"burn-in": self.before and self.before.name, "translation": self.translation}

    @cached_property
    def translation(self) -> str | None:
        """The name of the translation that the comparison must make for this run."""
        config = self.config
        if all(getattr(config.translation, domain) for domain in config.translated_domains):
            return None
        facts = self.inputs.data.image_facts
        source = [facts[path].digest.hex() for path in source_to_translate(config, self.inputs.data).paths]
        return digest(
            [source, self.inputs.fingerprints.get("target"), config.translation.steps, config.translation.fid_network]
        )

    @cached_property
    def name(self) -> str:
        config = self.config
        kind = "adapted" if config.uses_target else "source-only" if config.labels == "source" else "oracle"
        return f"{kind}{'-burn-in' if self.stage == 'burn_in' else ''}-seed{config.seed}-{digest(self.identity)}"

    @property
    def chain(self) -> list[Run]:
        """All runs of the training, of which this is the last."""
        return [self] if self.before is None else [self.before, self]

    @property
    def needed(self) -> list[Run]:
        return self.chain if self.teacher_before is None else [self.teacher_before, *self.chain]

    def evaluation_interval(self, evaluations: int) -> int | None:
        """The last step is scored anyway."""
        every = self.steps // (evaluations + 1) + 1
        return self.whole.evaluate_every or (every if every < self.steps else None)


def last_run(config: Config, inputs: Inputs, kept: Collection[str]) -> Run:
    def burn_in(own: Config) -> Run | None:
        return Run(own, "burn_in", None, inputs, kept) if config.burn_in_steps else None

    before, teacher_before = burn_in(config.of_delivered), None
    if config.of_delivered is not config:
        if config.kd.assistant and config.burn_in_steps:
            raise InputError("compare has no burn-in for a kd.assistant. Leave one of them out.")
        teacher_before = None if is_trained(config) else burn_in(config)
        before = None if is_trained(config.of_student) else before
    run = Run(config, "adapt", before, inputs, kept, teacher_before) if config.steps else before
    assert run is not None
    return run
