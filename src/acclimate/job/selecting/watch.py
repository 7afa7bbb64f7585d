"""The candidates of a run while it adapts: each is kept, tried on a few images, and judged."""

from acclimate.deploy.model import Model
from acclimate.job.folder import RunFolder
from acclimate.job.plan import Plan
from acclimate.job.scoring import shared_model
from acclimate.job.selecting.candidates import Candidates
from acclimate.job.selecting.trial import Trial
from acclimate.models.store import StoredModel
from acclimate.selection.records import Basis, Choice
from acclimate.selection.rule import Judge, Reading, chosen, has_collapsed

# A model that takes the target's batch statistics is meant to lose on the source.
_SOURCE_TOLERANCE, _WITH_TARGET_STATISTICS = 10, 30


class Watch:
    """`start` is the source-only model. A resumed run tries the saved candidates up to `steps_done` again."""

    def __init__(self, plan: Plan, start: Trial, folder: RunFolder, steps_done: int) -> None:
        config, survey = plan.config, plan.survey
        assert config.selection.every is not None
        self._every, self._plan = config.selection.every, plan
        self._panel, self._world = start.panel, start.world
        self.candidates, self.has_stopped = Candidates(folder, start.world), False
        is_reliable = survey is not None and survey.finding in ("shifted", "same")
        self._judge = Judge(
            config.task,
            start.levels,
            # At the wrong size, it would be sure of wrong classes.
            reference=start.zoomed(config.scale.zoom).on_target if is_reliable else None,
            source_tolerance=_WITH_TARGET_STATISTICS if config.has_target_statistics else _SOURCE_TOLERANCE,
            has_other_labels=config.has_other_labels,
        )
        self._readings = [Reading(0, start.source_score, start.target_val_score, start.on_target)]
        self._checks = [self._judge.check(self._readings[0], self._readings[0])]
        for step in range(self._every, steps_done + 1, self._every):
            if self._world.from_leader(folder.candidate(step).exists):
                self._try(shared_model(folder.candidate(step), self._world), step)

    def goes_on(self, newest: StoredModel) -> bool:
        """Call it before each step."""
        if newest.info.origin.step % self._every == 0:
            self._add(newest)
        self.has_stopped = has_collapsed(self._checks)
        return not self.has_stopped

    def choose(self, last: StoredModel) -> Choice:
        """The chosen candidate has its file afterwards."""
        self._add(last)
        checks, basis = self._judge.checks(self._readings), self._basis()
        step = chosen(checks, basis).step
        self.candidates.save(only=step)
        return Choice(
            step=step,
            basis=basis,
            checks=checks,
            stopped=self.has_stopped,
            target_val_images=len(self._panel.target_val or ()),
        )

    def _basis(self) -> Basis:
        config, survey = self._plan.config, self._plan.survey
        if config.selection.rule == "target-val":
            return "target_val"
        if self._panel.target and config.has_other_labels:
            return "consensus"  # These labels are there to overrule the source-only model.
        if survey is None or survey.finding != "shifted":
            return "source_val"
        # A classifier that improves changes some of its sure answers, whereas a detector mostly adds to them.
        return "consensus" if self._checks[0].kept is None or config.task == "classification" else "agreement"

    def _add(self, model: StoredModel) -> None:
        if (step := model.info.origin.step) > self._readings[-1].step:
            self.candidates.add(model)
            self._try(Model(model, self._world.device), step)

    def _try(self, model: Model, step: int) -> None:
        trial = Trial(model, self._panel, self._world)
        # An enlargement is for the target's small objects, and would only hinder it on the source.
        as_before = trial.zoomed(self._plan.config.growth_of("adapt") ** -0.5)
        self._readings.append(Reading(step, as_before.source_score, trial.target_val_score, trial.on_target))
        self._checks.append(self._judge.check(self._readings[-1], self._readings[0]))
