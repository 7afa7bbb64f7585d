"""Keeping the models that selection may deliver."""

import copy

from acclimate.job.folder import RunFolder
from acclimate.models.cost import parameters
from acclimate.models.store import StoredModel, save_model
from acclimate.training.world import World

# Two gigabytes of them.
_MOST_UNSAVED_PARAMETERS = 5e8


class Candidates:
    """Each waits in memory until a checkpoint needs it, since on a GPU a file takes as long as many steps."""

    def __init__(self, folder: RunFolder, world: World) -> None:
        self._folder, self._world = folder, world
        self._unsaved: dict[int, StoredModel] = {}

    def add(self, model: StoredModel) -> None:
        def keep() -> None:
            self._unsaved[model.info.origin.step] = StoredModel(copy.deepcopy(model.detector).cpu(), model.info)
            if len(self._unsaved) * parameters(model.detector) > _MOST_UNSAVED_PARAMETERS:
                self._write()

        self._world.from_leader(keep)

    def save(self, only: int | None = None) -> None:
        """With `only`, the candidates of all other steps are given up."""
        self._world.from_leader(lambda: self._write(only))

    def _write(self, only: int | None = None) -> None:
        for step, model in self._unsaved.items():
            if only in (None, step):
                save_model(model, self._folder.candidate(step))
        self._unsaved.clear()
