"""The stages of a run in sequence, from wherever the last checkpoint left them."""

import copy
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from acclimate.config import STEP_KEYS, StageName
from acclimate.job.folder import Plan, RunFolder
from acclimate.models.protocol import Detector
from acclimate.models.store import Origin, StoredModel, save_model
from acclimate.training.checkpoints import Checkpoints
from acclimate.training.feed import Feed, build_trainer
from acclimate.training.log import StepLog
from acclimate.training.loop import Deadline, run_stage
from acclimate.training.trainer import Trainer
from acclimate.training.world import World


class Stages:
    """Each stage starts from the teacher of the one before, with a new optimiser. `plan` gains the real step counts."""

    def __init__(
        self, plan: Plan, folder: RunFolder, world: World, checkpoint: Mapping[str, Any] | None, started: float
    ) -> None:
        self.plan, self.folder, self.world, self._checkpoint = plan, folder, world, checkpoint
        self._started = started - (checkpoint["seconds"] if checkpoint else 0)
        self._log = world.from_leader(lambda: StepLog(folder.log, checkpoint["log_length"] if checkpoint else 0))

    @property
    def seconds(self) -> float:
        """Since the run began, without time that was lost to an interruption."""
        return time.monotonic() - self._started

    def run(self, detector: Detector, feed: Feed, deadlines: Mapping[StageName, Deadline]) -> list[StoredModel]:
        """Train, save and return the source-only model and the delivered one. Without a second stage they are one."""
        if self._checkpoint and self._checkpoint["stage"] == "adapt":
            source_only = self._stored(detector, "burn_in", self._checkpoint["source_only"])
        elif self.plan.config.burn_in_steps:
            source_only = self._train(detector, "burn_in", feed, deadlines, {})
        else:
            source_only = self._stored(detector, "burn_in", detector.state_dict())
        self.world.from_leader(lambda: save_model(source_only, self.folder.source_only))

        delivered = source_only
        if self.plan.config.steps:
            weights = source_only.detector.state_dict()
            detector.load_state_dict(weights)
            delivered = self._train(detector, "adapt", feed, deadlines, {"source_only": weights})
        self.world.from_leader(lambda: save_model(delivered, self.folder.model))
        return [source_only, delivered]

    def _train(
        self,
        student: Detector,
        stage: StageName,
        feed: Feed,
        deadlines: Mapping[StageName, Deadline],
        carried: dict[str, Any],
    ) -> StoredModel:
        config = self.plan.config
        trainer = build_trainer(student, config, stage, self.world)
        if self._checkpoint and self._checkpoint["stage"] == stage:
            trainer.load_state_dict(self._checkpoint["trainer"])
        self._checkpoint = None

        save = partial(self.world.from_leader, partial(self._save, trainer, carried))
        title = "Burn-in" if stage == "burn_in" else "Adapting" if config.distill.enabled else "Training on the source"
        with feed.batches(trainer) as batches:
            log = self._log.write if self.world.leads else lambda entry: None
            run_stage(trainer, batches, title=title, deadline=deadlines.get(stage, Deadline()), log=log, save=save)

        if trainer.steps_done != config.steps_of(stage):
            config = config.model_copy(update={STEP_KEYS[stage]: trainer.steps_done})
            self.plan = self.plan.model_copy(update={"config": config})
            self.world.from_leader(lambda: self.folder.write_plan(self.plan))
        save()
        return self._stored(student, stage, trainer.method.teacher.model.state_dict())

    def _save(self, trainer: Trainer, carried: dict[str, Any]) -> None:
        state = {"stage": trainer.stage, "seconds": self.seconds, "log_length": self._log.sync()}
        Checkpoints(self.folder.checkpoints).save(state | carried | {"trainer": trainer.state_dict()})

    def _stored(self, like: Detector, stage: StageName, weights: Mapping[str, Any]) -> StoredModel:
        """A model of its own, which further training does not change."""
        detector, config, info = copy.deepcopy(like), self.plan.config, self.plan.model
        detector.load_state_dict(weights)
        if steps := config.steps_of(stage):
            method = config.method if stage == "adapt" else "source-only"
            info = info.model_copy(update={"origin": Origin(method=method, stage=stage, step=steps)})
        return StoredModel(detector, info)
