"""The stages of a run in sequence, from wherever the last checkpoint left them."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from acclimate.config import STEP_KEYS, Align, Config, Distill, Scale, StageName, Uda
from acclimate.data.run_data import RunData
from acclimate.deploy.model import Model
from acclimate.errors import InputError, Interrupted
from acclimate.hardware import reusing_freed_memory
from acclimate.job.delivery import adapted, deliver_adapted, deliver_unadapted, unadapted
from acclimate.job.folder import Plan, RunFolder
from acclimate.job.networks import trainer_for
from acclimate.job.rules import for_slower_steps
from acclimate.job.scoring import score_model
from acclimate.job.survey import survey
from acclimate.job.watch import Watch
from acclimate.models.protocol import Detector
from acclimate.models.store import StoredModel, save_model
from acclimate.reporting.scored import headline
from acclimate.selection.records import Choice
from acclimate.training.checkpoints import Checkpoints
from acclimate.training.feed import Feed
from acclimate.training.log import StepLog
from acclimate.training.loop import Deadline, run_stage
from acclimate.training.signals import deferred_signals
from acclimate.training.trainer import Trainer, state_name
from acclimate.training.world import World

_WITHOUT_TARGET = {"method": "source-only", "distill": Distill(), "align": Align(), "uda": Uda(), "scale": Scale()}

Train = Callable[..., list[Detector]]


class Stages:
    """Each stage starts from the teacher of the one before, with a new optimiser.

    `plan` gains the real step counts, and what the run finds and chooses on the way.
    """

    def __init__(
        self,
        plan: Plan,
        folder: RunFolder,
        world: World,
        checkpoint: dict[str, Any] | None,
        started: float,
        data: RunData,
    ) -> None:
        self._data = data
        self.plan, self.folder, self.world, self._checkpoint = plan, folder, world, checkpoint
        self._started = started - (checkpoint["seconds"] if checkpoint else 0)
        self._log = world.from_leader(lambda: StepLog(folder.log, checkpoint["log_length"] if checkpoint else 0))

    @property
    def seconds(self) -> float:
        """Since the run began, without time that was lost to an interruption."""
        return time.monotonic() - self._started

    def run(
        self, networks: Sequence[Detector], feed: Feed, deadlines: Mapping[StageName, Deadline], stop_at: float
    ) -> None:
        """Train, and save the models that each stage ends with. `networks` go from the largest to the smallest."""
        if self.plan.choice:
            if self.world.from_leader(self.folder.model.exists):
                return
            raise InputError(
                f"{self.folder.model} is gone, and the other candidates were deleted when it was chosen. Put it back, "
                f"or repeat the run with --config {self.folder.config}."
            )
        stages = {"burn_in": self._burn_in, "adapt": self._adapt}
        if self._checkpoint and self._checkpoint["stage"] == "adapt":
            del stages["burn_in"]
        with deferred_signals() as signalled, reusing_freed_memory():
            train = partial(self._train, feed, deadlines, lambda: signalled.is_set() or time.monotonic() > stop_at)
            for stage, carry_out in stages.items():
                networks = carry_out(networks, train)
                if self.world.any(signalled.is_set())[0]:
                    raise Interrupted(f"Stopped and saved at the end of {stage}. Go on with --resume.")

    def _burn_in(self, networks: Sequence[Detector], train: Train) -> Sequence[Detector]:
        if self.plan.config.burn_in_steps:
            networks = train(networks, "burn_in", self.plan.config)
        model = unadapted(networks[-1], self.plan.models[-1], self.plan.config, self.plan.config.burn_in_steps)
        self.world.from_leader(lambda: save_model(model, self.folder.source_only))
        return networks

    def _adapt(self, networks: Sequence[Detector], train: Train) -> Sequence[Detector]:
        config = self.plan.config
        if config.steps and config.surveys and self.plan.survey is None:
            self.world.notify("Trying the source-only model on the target.")
            found, measured = survey(StoredModel(networks[0], self.plan.model), config, self._data, self.world)
            reasons = self.plan.reasons | dict.fromkeys(measured, "measured after the burn-in")
            config = config.with_values(measured)
            if config.minutes and "steps" in self.plan.reasons:
                config = config.with_values(for_slower_steps(config, reasons, config.growth_of("adapt")))
            self._amend(survey=found, config=config, reasons=reasons)

        if config.steps and (self.plan.survey is None or self.plan.survey.adapts):
            networks = train(networks, "adapt", self.plan.config, config.selection.enabled)
            deliver = partial(deliver_adapted, networks, self.plan, self.folder, self._data.target, self.world.device)
        else:
            if self.plan.spends_adaptation_on_source:
                self.world.notify("There is nothing to adapt to, so training goes on with the source alone.")
                networks = train(networks, "adapt", self.plan.config.model_copy(update=_WITHOUT_TARGET))
            self.plan = self.plan.model_copy(
                update={"choice": Choice(step=0, basis="nothing") if config.steps else None}
            )
            deliver = partial(deliver_unadapted, networks, self.plan, self.folder)
        self.world.from_leader(deliver)
        self._amend()
        self.world.from_leader(self.folder.remove_candidates)
        return networks

    def _train(
        self,
        feed: Feed,
        deadlines: Mapping[StageName, Deadline],
        must_stop: Callable[[], bool],
        networks: Sequence[Detector],
        stage: StageName,
        config: Config,
        selects: bool = False,
    ) -> list[Detector]:
        """Returns the networks as they are to be saved."""
        trainer = trainer_for(networks, config, stage, self.world)
        if self._checkpoint:
            trainer.load_state_dict(self._checkpoint.pop("trainer"))
            self._checkpoint = None
        watch = Watch(self.plan, self._data, self.folder, self.world, trainer.steps_done) if selects else None
        deadline = deadlines.get(stage, Deadline()).closing_slower(config.growth_of(stage))

        save = partial(self.world.from_leader, partial(self._save_checkpoint, trainer))
        with feed.batches(trainer) as batches:
            run_stage(
                trainer,
                batches,
                title="Burn-in" if stage == "burn_in" else "Adapting" if config.uses_target else "Second stage",
                deadline=deadline,
                must_stop=must_stop,
                log=self._log.write if self.world.leads else lambda entry: None,
                save=save,
                score=partial(self._score, trainer),
                goes_on=lambda: watch is None or watch.goes_on(self._newest(trainer)),
            )
        # A run that was stopped keeps a step to spare, so that its repeat is stopped in the same way.
        is_stopped = watch is not None and watch.has_stopped
        self._record_length(stage, trainer.steps_done, deadline, is_stopped)
        save()
        if watch is not None:
            self.plan = self.plan.model_copy(update={"choice": watch.choose(self._newest(trainer))})
        return trainer.method.finish()

    def _record_length(self, stage: StageName, steps: int, deadline: Deadline, is_stopped: bool) -> None:
        planned = self.plan.config.steps_of(stage)
        length = max(planned, steps + 1) if is_stopped else steps
        if length != planned:
            is_cut = length < planned and not deadline.is_estimate
            warnings = self.plan.warnings + [f"--minutes ended {stage} after {steps} of {planned} steps."] * is_cut
            self._amend(config=self.plan.config.model_copy(update={STEP_KEYS[stage]: length}), warnings=warnings)

    def _amend(self, **changes: Any) -> None:
        self.plan = self.plan.model_copy(update=changes)
        self.world.from_leader(lambda: self.folder.write_plan(self.plan))

    def _newest(self, trainer: Trainer) -> StoredModel:
        """The average of the smallest network."""
        as_saved = adapted if trainer.stage == "adapt" else unadapted
        return as_saved(trainer.method.averages[-1].model, self.plan.models[-1], trainer.config, trainer.steps_done)

    def _score(self, trainer: Trainer) -> dict[str, float | None]:
        if self._data.target_test is None:
            return {}
        model = Model(self._newest(trainer), self.world.device)
        return {"target_test": headline(score_model(model, self._data.target_test, self.world)[1])}

    def _save_checkpoint(self, trainer: Trainer) -> None:
        state = {"stage": trainer.stage, "seconds": self.seconds, "log_length": self._log.sync()}
        Checkpoints(self.folder.checkpoints).save(state | {"trainer": trainer.state_dict()})


def delivered_so_far(plan: Plan, checkpoint: Mapping[str, Any]) -> StoredModel:
    """The average of the smallest network, as an unfinished run last saved it."""
    network, state = plan.models[-1].build(), checkpoint["trainer"]
    network.load_state_dict(state[state_name("teacher", len(plan.pupils))])
    as_saved = adapted if checkpoint["stage"] == "adapt" else unadapted
    return as_saved(network.eval(), plan.models[-1], plan.config, state["steps_done"])
