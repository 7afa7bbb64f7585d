"""The stages of a run in sequence, from wherever the last checkpoint left them."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from acclimate.config import STAGES, STEP_KEYS, StageName
from acclimate.data.batch import Images
from acclimate.data.run_data import RunData
from acclimate.deploy.model import Model
from acclimate.errors import Interrupted
from acclimate.hardware import reusing_freed_memory
from acclimate.job.folder import Plan, RunFolder
from acclimate.job.networks import trainer_for
from acclimate.job.scoring import score_model
from acclimate.models.protocol import Detector
from acclimate.models.store import ModelInfo, Origin, StoredModel, save_model
from acclimate.objectives.norms import estimate_statistics
from acclimate.reporting.scored import headline
from acclimate.training.checkpoints import Checkpoints
from acclimate.training.feed import Feed
from acclimate.training.log import StepLog
from acclimate.training.loop import Deadline, run_stage
from acclimate.training.signals import deferred_signals
from acclimate.training.trainer import Trainer, state_name
from acclimate.training.world import World

_IMAGES_FOR_STATISTICS = 16


class Stages:
    """Each stage starts from the teacher of the one before, with a new optimiser. `plan` gains the real step counts."""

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
        with deferred_signals() as signalled:

            def must_stop() -> bool:
                return signalled.is_set() or time.monotonic() > stop_at

            for stage in STAGES[STAGES.index(self._checkpoint["stage"]) if self._checkpoint else 0 :]:
                if self.plan.config.steps_of(stage):
                    with reusing_freed_memory():
                        networks = self._train(networks, stage, feed, deadlines.get(stage, Deadline()), must_stop)
                self.world.from_leader(partial(self._save_models, networks, stage))
                if self.world.any(signalled.is_set())[0]:
                    raise Interrupted(f"Stopped and saved at the end of {stage}. Go on with --resume.")

    def _train(
        self,
        networks: Sequence[Detector],
        stage: StageName,
        feed: Feed,
        deadline: Deadline,
        must_stop: Callable[[], bool],
    ) -> list[Detector]:
        """Returns the networks as they are to be saved."""
        config = self.plan.config
        trainer = trainer_for(networks, config, stage, self.world)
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
        return trainer.method.finish()

    def _score(self, trainer: Trainer) -> dict[str, float | None]:
        if self._data.target_test is None:
            return {}
        model = Model(StoredModel(trainer.method.averages[-1].model, self.plan.models[-1]), self.world.device)
        return {"target_test": headline(score_model(model, self._data.target_test, self.world)[1])}

    def _save_models(self, networks: Sequence[Detector], stage: StageName) -> None:
        files = {-1: self.folder.source_only} if stage == "burn_in" else {-1: self.folder.model}
        if stage == "adapt" and len(networks) > 1:
            files = {0: self.folder.teacher} | files
        for place, file in files.items():
            model = StoredModel(networks[place], self._info(networks[place], self.plan.models[place], stage))
            if stage == "adapt" and self.plan.config.steps and self.plan.config.uda.loss == "adabn":
                self._take_target_statistics(model)
            save_model(model, file)

    def _info(self, network: Detector, info: ModelInfo, stage: StageName) -> ModelInfo:
        config = self.plan.config
        if stage == "adapt" and config.steps:
            origin = Origin(method=config.method_name, stage=stage, step=config.steps)
            if config.prunes:
                info = info.model_copy(
                    update={"architecture": info.architecture.model_copy(update={"spec": network.spec})}
                )
        elif config.burn_in_steps:
            method = "source-only" if config.labels == "source" else config.method_name
            origin = Origin(method=method, stage="burn_in", step=config.burn_in_steps)
        else:
            return info
        return info.model_copy(update={"origin": origin})

    def _take_target_statistics(self, model: StoredModel) -> None:
        assert self._data.target is not None
        # Shuffled, since a folder may hold one class after another, and a norm sees only the variance within a batch.
        paths = random.Random(self.plan.config.seed).sample(self._data.target.paths, len(self._data.target))
        predictor, size = Model(model, self.world.device), max(_IMAGES_FOR_STATISTICS, self.plan.config.batch_size // 2)
        groups = (paths[start : start + size] for start in range(0, len(paths), size))
        estimate_statistics(model.detector, (Images.joined(list(predictor.inputs(group))) for group in groups))

    def _save_checkpoint(self, trainer: Trainer) -> None:
        state = {"stage": trainer.stage, "seconds": self.seconds, "log_length": self._log.sync()}
        Checkpoints(self.folder.checkpoints).save(state | {"trainer": trainer.state_dict()})


def delivered_so_far(plan: Plan, checkpoint: Mapping[str, Any]) -> StoredModel:
    """The average of the smallest network, as an unfinished run last saved it."""
    network = plan.models[-1].build()
    network.load_state_dict(checkpoint["trainer"][state_name("teacher", len(plan.pupils))])
    return StoredModel(network.eval(), plan.models[-1])
