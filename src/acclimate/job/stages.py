"""The stages of a run in sequence, from wherever the last checkpoint left them."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from acclimate.config import STAGES, STEP_KEYS, StageName
from acclimate.data.records import LabelledSet
from acclimate.deploy.model import Model
from acclimate.errors import Interrupted
from acclimate.hardware import reusing_freed_memory
from acclimate.job.folder import Plan, RunFolder
from acclimate.job.scoring import score_model
from acclimate.models.protocol import Detector
from acclimate.models.store import Origin, StoredModel, save_model
from acclimate.training.checkpoints import Checkpoints
from acclimate.training.feed import Feed, build_trainer
from acclimate.training.log import StepLog
from acclimate.training.loop import Deadline, run_stage
from acclimate.training.signals import deferred_signals
from acclimate.training.trainer import Trainer
from acclimate.training.world import World


class Stages:
    """Each stage starts from the teacher of the one before, with a new optimiser. `plan` gains the real step counts."""

    def __init__(
        self,
        plan: Plan,
        folder: RunFolder,
        world: World,
        checkpoint: dict[str, Any] | None,
        started: float,
        test: LabelledSet | None,
    ) -> None:
        self._test = test
        self.plan, self.folder, self.world, self._checkpoint = plan, folder, world, checkpoint
        self._started = started - (checkpoint["seconds"] if checkpoint else 0)
        self._log = world.from_leader(lambda: StepLog(folder.log, checkpoint["log_length"] if checkpoint else 0))

    @property
    def seconds(self) -> float:
        """Since the run began, without time that was lost to an interruption."""
        return time.monotonic() - self._started

    def run(self, detector: Detector, feed: Feed, deadlines: Mapping[StageName, Deadline], stop_at: float) -> None:
        """Train, and save the model that each stage ends with."""
        with deferred_signals() as signalled:

            def must_stop() -> bool:
                return signalled.is_set() or time.monotonic() > stop_at

            for stage in STAGES[STAGES.index(self._checkpoint["stage"]) if self._checkpoint else 0 :]:
                if self.plan.config.steps_of(stage):
                    with reusing_freed_memory():
                        self._train(detector, stage, feed, deadlines.get(stage, Deadline()), must_stop)
                self.world.from_leader(partial(self._save_model, detector, stage))
                if self.world.any(signalled.is_set())[0]:
                    raise Interrupted(f"Stopped and saved at the end of {stage}. Go on with --resume.")

    def _train(
        self, student: Detector, stage: StageName, feed: Feed, deadline: Deadline, must_stop: Callable[[], bool]
    ) -> None:
        """Leaves the student with the teacher's weights."""
        config = self.plan.config
        trainer = build_trainer(student, config, stage, self.world)
        if self._checkpoint:
            trainer.load_state_dict(self._checkpoint.pop("trainer"))
            self._checkpoint = None

        save = partial(self.world.from_leader, partial(self._save_checkpoint, trainer))
        score = partial(self._score, trainer)
        title = "Burn-in" if stage == "burn_in" else "Adapting" if config.uses_target else "Second stage"
        with feed.batches(trainer) as batches:
            log = self._log.write if self.world.leads else lambda entry: None
            run_stage(
                trainer, batches, title=title, deadline=deadline, must_stop=must_stop, log=log, save=save, score=score
            )

        if trainer.steps_done != config.steps_of(stage):
            warnings = list(self.plan.warnings)
            if trainer.steps_done < config.steps_of(stage) and not deadline.is_estimate:
                warnings.append(
                    f"--minutes ended {stage} after {trainer.steps_done} of {config.steps_of(stage)} steps."
                )
            config = config.model_copy(update={STEP_KEYS[stage]: trainer.steps_done})
            self.plan = self.plan.model_copy(update={"config": config, "warnings": warnings})
            self.world.from_leader(lambda: self.folder.write_plan(self.plan))
        save()
        student.load_state_dict(trainer.method.teacher.model.state_dict())
        student.zero_grad()

    def _score(self, trainer: Trainer) -> dict[str, float | None]:
        if self._test is None:
            return {}
        model = Model(StoredModel(trainer.method.teacher.model, self.plan.model), self.world.device)
        return {"target_test": score_model(model, self._test, self.world).ap50}

    def _save_model(self, detector: Detector, stage: StageName) -> None:
        config, info = self.plan.config, self.plan.model
        if stage == "adapt" and config.steps:
            info = info.model_copy(update={"origin": Origin(method=config.method_name, stage=stage, step=config.steps)})
        elif config.burn_in_steps:
            origin = Origin(
                method="source-only" if config.labels == "source" else config.method_name,
                stage="burn_in",
                step=config.burn_in_steps,
            )
            info = info.model_copy(update={"origin": origin})
        save_model(StoredModel(detector, info), self.folder.model if stage == "adapt" else self.folder.source_only)

    def _save_checkpoint(self, trainer: Trainer) -> None:
        state = {"stage": trainer.stage, "seconds": self.seconds, "log_length": self._log.sync()}
        Checkpoints(self.folder.checkpoints).save(state | {"trainer": trainer.state_dict()})
