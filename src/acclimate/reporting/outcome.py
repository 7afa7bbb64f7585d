"""What a run came to, in the terms in which the page tells it."""

from dataclasses import dataclass

from acclimate.config import Config
from acclimate.reporting.evidence import Evidence
from acclimate.reporting.summary import Summary

_ROLES = ("target_test", "source_val")


@dataclass(frozen=True)
class Outcome:
    """An unfinished run has no `summary`. `gaps` says what the page lacks, and why."""

    config: Config
    summary: Summary | None
    evidence: Evidence
    warnings: list[str]
    gaps: list[str]
    illustrated: bool = True

    @property
    def classifies(self) -> bool:
        return self.config.task == "classification"

    @property
    def metric(self) -> str:
        return "top-1 accuracy" if self.classifies else "AP50"

    @property
    def adapted(self) -> bool:
        return self.evidence.stage == "adapt" and self.config.uses_target

    @property
    def titles(self) -> dict[str, str]:
        """Of the models, in the order in which they are listed."""
        start = "Source-only" if self.config.labels == "source" else "Model"
        stage = "pruning" if self.config.prunes else "adaptation" if self.adapted else "the second stage"
        return {
            "teacher": "Large teacher",
            "source_only": f"{start}, before {stage}",
            "twin": "Source-only, trained equally long",
            "delivered": "Newest checkpoint" if self.summary is None else "Delivered model",
        }

    @property
    def scores(self) -> dict[str, dict[str, float]]:
        """By set and model: the summary's, and those that were measured for the page alone."""
        table = {}
        for role in _ROLES:
            figures = getattr(self.evidence, role)
            known = dict(figures.overall.scores) if figures else {}
            for model, scores in self.summary.scores.items() if self.summary else ():
                known |= {} if (score := getattr(scores, role)) is None else {model: score}
            if self.evidence.stage == "burn_in":  # It is the delivered model itself.
                known.pop("source_only", None)
            table[role] = {model: known[model] for model in self.titles if model in known}
        return {role: scores for role, scores in table.items() if "delivered" in scores}
