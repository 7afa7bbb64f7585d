"""A stored run's models and data, as far as they can still be had, with the reason for each that cannot."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from acclimate.config import Config, StageName
from acclimate.config.flat import option_of
from acclimate.data.data_set import DataSet
from acclimate.data.probing import ImageProbe
from acclimate.data.reading import read_images
from acclimate.data.records import ImageSet, LabelledSet
from acclimate.data.run_data import SPLITS_BY_ROLE, RunData, fingerprint
from acclimate.deploy.model import Model
from acclimate.errors import InputError
from acclimate.job.delivery import delivered_so_far
from acclimate.job.folder import RunFolder
from acclimate.job.plan import Plan
from acclimate.job.resolve import read_data
from acclimate.job.scoring import score_model
from acclimate.job.start import has_source_only_model
from acclimate.job.supply import build_feed
from acclimate.models.store import load_model
from acclimate.reporting.material import Material
from acclimate.reporting.scored import Scored
from acclimate.reporting.summary import Summary
from acclimate.terminal import silence
from acclimate.training.checkpoints import Checkpoints
from acclimate.training.feed import Feed
from acclimate.training.world import World

_SAMPLE = {"detection": 48, "classification": 200}


class StoredInputs:
    """The newest model is from `step` of `stage`. Step 0 says that there is none yet."""

    def __init__(
        self, folder: RunFolder, plan: Plan | None, config: Config, summary: Summary | None, device: torch.device
    ) -> None:
        self._folder, self._plan, self._config, self._summary, self._device = folder, plan, config, summary, device
        self._models: dict[str, Model] = {}
        self._sets: dict[str, LabelledSet | ImageSet] = {}
        self._absent: set[str] = set()
        self._probe = ImageProbe()
        self.reasons: list[str] = []
        self.stage: StageName = summary.delivered.stage if summary else "burn_in"
        self.step = summary.delivered.step if summary else 0
        self._load_models()

    def class_names(self) -> list[str]:
        info = self._plan.model if self._plan else next((model.info for model in self._models.values()), None)
        return [category.name for category in info.classes] if info else []

    def material(self) -> Material:
        self._read_sets()
        scored = {name: Scored(model, {}, {}) for name, model in self._models.items()}
        for role in ("source_val", "target_test"):
            with self._attempt(role, "Scores cannot be repeated"):
                self._score(scored, role)
        feed, sample = self._feed(), _SAMPLE[self._config.task]
        return Material(self._config, scored, self._sets, feed, sample, frozenset(self._absent), self._probe.facts)

    @contextmanager
    def _attempt(self, name: str, failure: str) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError) as error:
            self._absent.add(name)
            self.reasons.append(f"{failure}: {error}")

    def _load_models(self) -> None:
        folder, config = self._folder, self._config
        files = {"delivered": folder.model} if self._summary else {}
        files |= {"teacher": folder.teacher} if self._summary and config.has_student else {}
        if self._summary is None and self._plan:
            with self._attempt("delivered", "The newest checkpoint cannot be read"):
                self._load_checkpoint(self._plan)
        if self.stage == "adapt" and has_source_only_model(config):
            files["source_only"] = folder.source_only
        for name, file in files.items():
            with self._attempt(name, "A model cannot be read"):
                self._models[name] = Model(load_model(file), self._device)

    def _load_checkpoint(self, plan: Plan) -> None:
        if checkpoint := Checkpoints(self._folder.checkpoints).newest(self.reasons.append, set_aside=False):
            self._models["delivered"] = Model(delivered_so_far(plan, checkpoint), self._device)
            self.stage, self.step = checkpoint["stage"], checkpoint["trainer"]["steps_done"]

    def _read_sets(self) -> None:
        config = self._config
        for role in ("source", "source_val", "target", "target_test"):
            if path := getattr(config, role):
                option = option_of(role)
                with self._attempt(role, f"The run's {option} cannot be read"):
                    if not path.exists():
                        raise InputError(f"{path} is gone. If it has moved, pass its new place as {option}.")
                    self._sets[role] = (
                        DataSet(path, config.class_map, self._probe, silence).read_for(*SPLITS_BY_ROLE[role])
                        if role in SPLITS_BY_ROLE
                        else read_images(path, silence, self._probe)
                    )
        if config.source_val is None and "source" in self._absent:
            self._absent.add("source_val")
        elif config.source_val is None:  # It is a part of the source.
            unread = "target", "target_val", "target_train", *self._absent
            others = {"labels": "source"} | dict.fromkeys(unread)
            with self._attempt("source_val", "The source's validation images cannot be found"):
                held_out = read_data(config.model_copy(update=others), World(self._device)).source_val
                self._sets |= {"source_val": held_out} if held_out else {}

    def _score(self, scored: dict[str, Scored], role: str) -> None:
        truth = self._sets.pop(role, None)
        if isinstance(truth, LabelledSet):
            self._require_unchanged(role, truth)
            for name, of in scored.items():
                title = f"Scoring {name} on {role}"
                of.found[role], of.scores[role] = score_model(of.model, truth, World(self._device), title)
            self._sets[role] = truth

    def _feed(self) -> Feed | None:
        """It shows the run's own views only with the same target images, in the same order."""
        source, target, model = self._sets.get("source"), self._sets.get("target"), self._models.get("delivered")
        if not (isinstance(source, LabelledSet) and isinstance(target, ImageSet) and model):
            self._absent.add("feed")
        elif self._config.distill.enabled:
            with self._attempt("feed", "The views of training cannot be repeated"):
                self._require_unchanged("target", target)
                return build_feed(self._config, RunData(source, None, target, None, {}), model.classes)
        return None

    def _require_unchanged(self, role: str, data: LabelledSet | ImageSet) -> None:
        """Only the plan knows what the data was."""
        if self._plan and fingerprint(data, self._probe.facts) != self._plan.data.get(role):
            raise InputError(f"the data of {option_of(role)} has changed since the run.")
