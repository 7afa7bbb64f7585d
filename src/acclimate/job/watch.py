"""The candidates of a run while it adapts: each is saved, tried on a few images, and judged."""

from pathlib import Path

from acclimate.data.run_data import RunData
from acclimate.deploy.model import Model
from acclimate.evaluation.label_free import confidence_levels
from acclimate.job.folder import Plan, RunFolder
from acclimate.job.panel import Panel
from acclimate.job.scoring import predict_on, score_model, zoomed
from acclimate.models.store import StoredModel, load_model, save_model
from acclimate.reporting.scored import headline
from acclimate.selection.records import Basis, Choice
from acclimate.selection.rule import Judge, Reading, chosen, has_collapsed
from acclimate.training.world import World

# A model that takes the target's batch statistics is meant to lose on the source.
_SOURCE_TOLERANCE, _WITH_TARGET_STATISTICS = 10, 30


class Watch:
    """All that it knows comes from the candidates' files, so a resumed run reads those up to `steps_done` again."""

    def __init__(self, plan: Plan, data: RunData, folder: RunFolder, world: World, steps_done: int) -> None:
        config, survey = plan.config, plan.survey
        assert config.selection.every is not None
        self._every, self._folder, self._world = config.selection.every, folder, world
        self.has_stopped = False
        self._panel, self._plan = Panel.of(config, data), plan
        start = self._load(folder.source_only)
        on_source, scores = score_model(start, self._panel.source, world)
        self._readings = [self._reading(0, start, headline(scores))]
        reference = self._readings[0].target if survey and survey.finding in ("shifted", "same") else None
        if reference and config.scale.zoom != 1:  # At the wrong size, it would be sure of wrong classes.
            reference = predict_on(zoomed(start, config.scale.zoom), reference.images, world)
        tolerance = _WITH_TARGET_STATISTICS if config.has_target_statistics else _SOURCE_TOLERANCE
        self._judge = Judge(config.task, confidence_levels(self._panel.source, on_source), reference, tolerance)
        self._checks = [self._judge.check(self._readings[0], self._readings[0])]
        for step in range(self._every, steps_done + 1, self._every):
            if world.from_leader(folder.candidate(step).exists):
                self._read(step)

    def goes_on(self, newest: StoredModel) -> bool:
        """Call it before each step."""
        if newest.info.origin.step % self._every == 0:
            self._add(newest)
        self.has_stopped = has_collapsed(self._checks)
        return not self.has_stopped

    def choose(self, last: StoredModel) -> Choice:
        self._add(last)
        checks = self._judge.checks(self._readings)
        basis = self._basis()
        return Choice(
            step=chosen(checks, basis).step,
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
            self._world.from_leader(lambda: save_model(model, self._folder.candidate(step)))
            self._read(step)

    def _read(self, step: int) -> None:
        model = self._load(self._folder.candidate(step))
        # An enlargement is for the target's small objects, and would only hinder it on the source.
        as_before = zoomed(model, self._plan.config.growth_of("adapt") ** -0.5)
        source_val = headline(score_model(as_before, self._panel.source, self._world)[1])
        self._readings.append(self._reading(step, model, source_val))
        self._checks.append(self._judge.check(self._readings[-1], self._readings[0]))

    def _reading(self, step: int, model: Model, source_val: float) -> Reading:
        panel, world = self._panel, self._world
        target_val = headline(score_model(model, panel.target_val, world)[1]) if panel.target_val else None
        return Reading(step, source_val, target_val, predict_on(model, panel.target, world) if panel.target else None)

    def _load(self, file: Path) -> Model:
        return Model(self._world.from_leader(lambda: load_model(file)), self._world.device)
