"""The fair baselines of a method, by the rule of the ALDI paper: all that it has, but for the target images."""

from collections.abc import Mapping
from typing import Any, Literal

from acclimate.config import STAGES, Config
from acclimate.config.flat import as_json

OracleKind = Literal["target", "pooled"]

_SUPERVISED_METHODS = {"source": "source-only", "target": "oracle", "pooled": "oracle-pooled"}
_TARGET_KEYS = ("target", "target_share", "teacher", "target_val", "pseudo_labels")
_TARGET_SECTIONS = ("distill.", "align.", "uda.", "kd.", "student.", "translation.", "scale.", "selection.")


def without_target(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: v for key, v in values.items() if key not in _TARGET_KEYS and not key.startswith(_TARGET_SECTIONS)}


def twin_of(config: Config, labels: str) -> dict[str, Any]:
    """With a student, the baseline is a network of the student's kind."""
    if not config.has_student:
        return supervised(config, labels)
    student = config.of_student
    return supervised(student.model_copy(update={"distill": config.distill}), labels)


def supervised(config: Config, labels: str) -> dict[str, Any]:
    """The settings of the twin, with the `source` labels, or of the oracle, with `target` or `pooled` ones."""
    values = without_target(as_json(config)) | {"method": _SUPERVISED_METHODS[labels], "labels": labels}
    if config.distill.enabled and not config.adapt.source_view:
        values["adapt.source_view"] = list(config.distill.target_view)
    for stage in STAGES:
        if config.stage(stage).source_pair == "translated":
            values[f"{stage}.source_pair"] = "none"
    return values
