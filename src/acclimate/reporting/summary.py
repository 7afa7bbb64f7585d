"""`summary.json`, and the same in words."""

from typing import Any, Literal

from pydantic import BaseModel

from acclimate.config import StageName
from acclimate.selection.records import Choice, Survey


class Scores(BaseModel):
    """AP50 or top-1 in percent, or None without such a set."""

    source_val: float | None = None
    target_test: float | None = None


class Delivered(BaseModel):
    stage: StageName
    step: int
    rule: str
    evidence: str | None = None


class Size(BaseModel):
    """`gflops` and `latency_ms` are for one image, on the CPU of the run and in float32."""

    name: str
    parameters: int
    gflops: float
    latency_ms: float


class Summary(BaseModel):
    """`scores` has `source_only` and `delivered`, and in the demo `twin`: source-only trained equally long.

    With a student, those are the student's, and there are also a `teacher`'s scores and the `sizes` of both.
    """

    method: str
    seconds: float
    delivered: Delivered
    scores: dict[str, Scores]
    warnings: list[str]
    metric: Literal["AP50", "top-1"] = "AP50"
    sizes: dict[str, Size] = {}
    survey: Survey | None = None
    selection: Choice | None = None

    def __getitem__(self, key: str) -> Any:
        """So that code written for `summary.json` works on this too."""
        return self.model_dump()[key]

    @property
    def _adapts(self) -> bool:
        return self.method not in ("source-only", "oracle", "oracle-pooled")

    def rows(self) -> list[tuple[str, str, str]]:
        """A table of the scores, with its heading first."""
        titles = {"source_only": "source-only, before adaptation", "twin": "source-only, trained equally long"}
        titles["delivered"] = f"delivered ({self.method})"
        titles["teacher"] = "its teacher"
        if self.delivered.stage == "burn_in" or self.scores["source_only"] == Scores():
            del titles["source_only"]
        elif not self._adapts:
            titles["source_only"] = "before the second stage"
        rows: list[tuple[str, str, str]] = [(self.metric, "source validation", "target test")]
        for name, title in titles.items():
            if scores := self.scores.get(name):
                rows.append((title, _percent(scores.source_val), _percent(scores.target_test)))
        return rows

    def notes(self) -> list[str]:
        origin = f"from {self.delivered.stage} step {self.delivered.step}" if self.delivered.step else "as it was given"
        notes = [f"Delivered: {self.delivered.rule}, {origin}."]
        notes += [f"Evidence behind this choice. {self.delivered.evidence}"] if self.delivered.evidence else []
        if self._adapts and "twin" not in self.scores and self.delivered.stage == "adapt":
            notes.append(
                "Training for longer helps by itself. For the gain from adaptation alone, `acclimate compare` sets a "
                "method beside source-only training of the same length."
            )
        if "twin" in self.scores:
            gain = (self.scores["delivered"].target_test or 0) - (self.scores["twin"].target_test or 0)
            notes.append(f"Gain on the target over source-only trained equally long: {gain:+.1f} {self.metric}.")
        return notes + [f"Warning: {warning}" for warning in self.warnings]

    def text(self) -> str:
        table = [f"{title:<36}{source:>18}{target:>14}" for title, source, target in self.rows()]
        for role, size in self.sizes.items():
            cost = f"{size.parameters / 1e6:.1f} M parameters, {size.gflops:.3g} GFLOPs, {size.latency_ms:.1f} ms"
            table.append(f"The {role}, {size.name}: {cost} an image on this CPU.")
        return "\n".join([*table, *self.notes()])


def _percent(score: float | None) -> str:
    return "-" if score is None else f"{score:.1f}"
