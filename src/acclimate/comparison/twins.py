"""The fair baselines of a method, by the rule of the ALDI paper: all that it has, but for the target images."""

from typing import Any, Literal

from acclimate.config import STAGES, Config
from acclimate.config.flat import as_json, without_target

OracleKind = Literal["target", "pooled"]

_SUPERVISED_METHODS = {"source": "source-only", "target": "oracle", "pooled": "oracle-pooled"}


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
