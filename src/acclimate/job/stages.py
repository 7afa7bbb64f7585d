"""The stages of a run in sequence, from wherever the last checkpoint left them."""

import sys
import time
from collections.abc import Sequence
from functools import partial
from threading import Event

from acclimate.config import STEP_KEYS, Config, StageName
from acclimate.config.flat import as_json, to_config, without_target
from acclimate.deploy.model import Model
from acclimate.errors import InputError, Interrupted
from acclimate.evaluation.scores import headline
from acclimate.job.delivery import as_saved, deliver_adapted, deliver_unadapted, unadapted
from acclimate.job.folder import RunFolder
from acclimate.job.networks import trainer_for
from acclimate.job.preparing import Prepared
from acclimate.job.request import Request
from acclimate.job.schedule import for_slower_steps
from acclimate.job.scoring import score_model, shared_model
from acclimate.job.selecting.panel import Panel
from acclimate.job.selecting.survey import survey
from acclimate.job.selecting.trial import Trial
from acclimate.job.selecting.watch import Watch
from acclimate.models.protocol import Detector
from acclimate.models.store import StoredModel, save_model
from acclimate.selection.records import Choice
from acclimate.training.checkpoints import Checkpoints
from acclimate.training.log import StepLog
from acclimate.training.loop import Deadline, run_stage
from acclimate.training.trainer import Trainer
from acclimate.training.world import World


class Stages:
    """Each stage starts from the teacher of the one before, with a new optimiser.

    `plan` gains the real step counts, and what the run finds and chooses on the way. Once `signalled` is set, the run
    saves and stops.
    """

    def __init__(self, prepared: Prepared, request: Request, folder: RunFolder, world: World, signalled: Event) -> None:
        self.plan, self._checkpoint = prepared.plan, prepared.checkpoint
        self._data, self._feed, self._deadlines = prepared.data, prepared.feed, prepared.deadlines
        self._networks: Sequence[Detector] = prepared.networks
        self._folder, self._world, self._signalled, self._stop_at = folder, world, signalled, request.stop_at
        saved = self._checkpoint or {"seconds": 0, "log_length": 0}
        self._started = request.started - saved["seconds"]
        kept = sys.maxsize if self.plan.choice else saved["log_length"]  # After the choice, no step is taken again.
        self._log = world.from_leader(partial(StepLog, folder.log, kept))

    @property
    def seconds(self) -> float:
        """Since the run began, without time that was lost to an interruption."""
        return time.monotonic() - self._started

    def run(self) -> None:
        """Train, and save the models that each stage ends with."""
        if self.plan.choice:
            if self._world.from_leader(self._folder.model.exists):
                return
            raise InputError(
                f"{self._folder.model} is gone, and the other candidates were deleted when it was chosen. Put it back, "
                f"or repeat the run with --config {self._folder.config}."
            )
        stages = {"burn_in": self._burn_in, "adapt": self._adapt}
        if self._checkpoint and self._checkpoint["stage"] == "adapt":
            del stages["burn_in"]
        for stage, carry_out in stages.items():
            carry_out()
            if self._world.any(self._signalled.is_set())[0]:
                raise Interrupted(f"Stopped and saved at the end of {stage}. Go on with --resume.")

    def _burn_in(self) -> None:
        if self.plan.config.burn_in_steps:
            self._train("burn_in", self.plan.config)
        model = unadapted(self._networks[-1], self.plan.models[-1], self.plan.config, self.plan.config.burn_in_steps)
        self._world.from_leader(lambda: save_model(model, self._folder.source_only))

    def _adapt(self) -> None:
        world, folder, watch = self._world, self._folder, self._try_start()
        if self.plan.adapts:
            self._train("adapt", self.plan.config, watch)
            world.from_leader(
                lambda: deliver_adapted(self._networks, self.plan, folder, self._data.target, world.device)
            )
        else:
            if self.plan.spends_adaptation_on_source:
                world.notify("There is nothing to adapt to, so training goes on with the source alone.")
                self._train("adapt", to_config(without_target(as_json(self.plan.config)) | {"method": "source-only"}))
            if self.plan.config.steps:
                self._note(choice=Choice(step=0, basis="nothing"))
            world.from_leader(lambda: deliver_unadapted(self._networks, self.plan, folder))
        self._save_plan()  # Only now, since a plan with a choice promises the delivered model.
        world.from_leader(folder.remove_candidates)

    def _try_start(self) -> Watch | None:
        """Survey the target if that is still to do, and give the watch if the run selects. They share predictions."""
        config, world = self.plan.config, self._world
        if not (config.steps and (config.surveys or config.selection.enabled)):
            return None

        def at_hand(place: int) -> Model:
            return Model(StoredModel(self._networks[place], self.plan.models[place]), world.device)

        model = shared_model(self._folder.source_only, world) if self._checkpoint else at_hand(-1)
        start = Trial(model, Panel.of(config, self._data), world)
        if config.surveys and self.plan.survey is None:  # A student learns what the largest network finds.
            self._survey(Trial(at_hand(0), start.panel, world) if self.plan.pupils else start)
        if not (self.plan.adapts and config.selection.enabled):
            return None
        steps_done = self._checkpoint["trainer"]["steps_done"] if self._checkpoint else 0
        return Watch(self.plan, start, self._folder, steps_done)

    def _survey(self, start: Trial) -> None:
        self._world.notify("Trying the source-only model on the target.")
        found, measured = survey(start, self.plan.config, self._data)
        config = self.plan.config.with_values(measured)
        reasons = self.plan.reasons | dict.fromkeys(measured, "measured after the burn-in")
        if config.minutes and "steps" in reasons:
            config = config.with_values(for_slower_steps(config, reasons, config.growth_of("adapt")))
        self._note(survey=found, config=config, reasons=reasons)
        self._save_plan()

    def _train(self, stage: StageName, config: Config, watch: Watch | None = None) -> None:
        """It leaves the networks as they are to be saved."""
        trainer = trainer_for(self._networks, config, stage, self._world)
        if self._checkpoint:
            trainer.load_state_dict(self._checkpoint.pop("trainer"))
            self._checkpoint = None
        deadline = self._deadlines.get(stage, Deadline()).closing_slower(config.growth_of(stage))
        with self._feed.batches(trainer) as batches:
            run_stage(
                trainer,
                batches,
                title="Burn-in" if stage == "burn_in" else "Adapting" if config.uses_target else "Second stage",
                deadline=deadline,
                must_stop=lambda: self._signalled.is_set() or time.monotonic() > self._stop_at,
                log=self._log.write if self._world.leads else lambda entry: None,
                save=partial(self._save_checkpoint, trainer, watch),
                score=partial(self._score, trainer),
                goes_on=lambda: watch is None or watch.goes_on(self._newest(trainer)),
            )
        self._record_length(stage, trainer.steps_done, deadline, is_stopped=watch is not None and watch.has_stopped)
        if watch is None:
            self._save_checkpoint(trainer)
        else:  # The plan is about to be saved with the choice, and then a resumed run needs no checkpoint.
            self._world.from_leader(self._log.sync)
            self._note(choice=watch.choose(self._newest(trainer)))
        self._networks = trainer.method.finish()

    def _record_length(self, stage: StageName, steps: int, deadline: Deadline, is_stopped: bool) -> None:
        planned = self.plan.config.steps_of(stage)
        # A run that was stopped keeps a step to spare, so that its repeat is stopped in the same way.
        length = max(planned, steps + 1) if is_stopped else steps
        if length < planned and not deadline.is_estimate:
            self._note(warnings=[*self.plan.warnings, f"--minutes ended {stage} after {steps} of {planned} steps."])
        if length != planned:
            self._note(config=self.plan.config.model_copy(update={STEP_KEYS[stage]: length}))
            self._save_plan()

    def _note(self, **changes: object) -> None:
        self.plan = self.plan.model_copy(update=changes)

    def _save_plan(self) -> None:
        self._world.from_leader(lambda: self._folder.write_plan(self.plan))

    def _newest(self, trainer: Trainer) -> StoredModel:
        """The average of the smallest network."""
        network = trainer.method.averages[-1].model
        return as_saved(network, self.plan.models[-1], trainer.config, trainer.stage, trainer.steps_done)

    def _score(self, trainer: Trainer) -> dict[str, float | None]:
        if self._data.target_test is None:
            return {}
        model = Model(self._newest(trainer), self._world.device)
        return {"target_test": headline(score_model(model, self._data.target_test, self._world)[1])}

    def _save_checkpoint(self, trainer: Trainer, watch: Watch | None = None) -> None:
        def save() -> None:
            state = {"stage": trainer.stage, "seconds": self.seconds, "log_length": self._log.sync()}
            Checkpoints(self._folder.checkpoints).save(state | {"trainer": trainer.state_dict()})

        if watch is not None:
            watch.candidates.save()
        self._world.from_leader(save)
