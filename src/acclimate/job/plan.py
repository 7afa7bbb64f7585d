"""The plan that a resumed run is held to."""

from typing import Any

from acclimate.config import Config, Section
from acclimate.models.info import ModelInfo
from acclimate.selection.records import Choice, Survey

RUN_FORMAT_VERSION = 4


class Plan(Section):
    """All that was settled before the first step. `given` is what the user asked for; `data` has a digest per set.

    `pupils` are the smaller models that learn from `model`, the student last. `survey` and `choice` are added
    when adaptation begins and when it has ended.
    """

    format_version: int = RUN_FORMAT_VERSION
    given: dict[str, Any]
    config: Config
    reasons: dict[str, str]
    model: ModelInfo
    pupils: tuple[ModelInfo, ...] = ()
    data: dict[str, str]
    warnings: list[str]
    survey: Survey | None = None
    choice: Choice | None = None

    @property
    def models(self) -> tuple[ModelInfo, ...]:
        return self.model, *self.pupils

    @property
    def adapts(self) -> bool:
        """Whether it has a second stage, and the survey has not called that off."""
        return self.config.steps > 0 and (self.survey is None or self.survey.adapts)

    @property
    def spends_adaptation_on_source(self) -> bool:
        """With nothing to adapt to, a model of the run's own goes on learning. One that was given stays as it is."""
        is_own = self.config.burn_in_steps > 0 and not self.config.has_student
        return is_own and self.survey is not None and not self.survey.adapts

    @property
    def source_only_steps(self) -> int:
        return self.config.burn_in_steps + self.config.steps * self.spends_adaptation_on_source

    @property
    def adapted_steps(self) -> int:
        """Those of the delivered model, once the run has ended."""
        return self.config.steps if self.choice is None else self.choice.step
