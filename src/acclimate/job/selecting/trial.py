"""A model on the panel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from acclimate.data.records import ImageSet, Predictions
from acclimate.deploy.model import Model
from acclimate.evaluation.label_free import confidence_levels
from acclimate.evaluation.scores import headline, score
from acclimate.job.scoring import predict_on
from acclimate.job.selecting.panel import Panel
from acclimate.models.store import StoredModel
from acclimate.training.world import World


@dataclass(frozen=True)
class Trial:
    """Each figure is worked out when it is first asked for, and only once. All processes must ask alike."""

    model: Model
    panel: Panel
    world: World

    @cached_property
    def on_source(self) -> Predictions:
        return self.predict(self.panel.source.images)

    @cached_property
    def on_target(self) -> Predictions | None:
        return self.predict(self.panel.target) if self.panel.target else None

    @cached_property
    def source_score(self) -> float:
        return headline(score(self.panel.source, self.on_source))

    @cached_property
    def target_val_score(self) -> float | None:
        truth = self.panel.target_val
        return headline(score(truth, self.predict(truth.images))) if truth else None

    @cached_property
    def levels(self) -> NDArray[np.float64]:
        """[classes]: how confident the model is of its right answers on the source."""
        return confidence_levels(self.panel.source, self.on_source)

    def predict(self, images: ImageSet) -> Predictions:
        return predict_on(self.model, images, self.world)

    def zoomed(self, zoom: float) -> Trial:
        """Of the same model, for which images are that many times larger."""
        if zoom == 1:
            return self
        info, rules = self.model.info, self.model.info.preprocessing
        sizes = {"image_size": round(zoom * rules.image_size), "max_side": round(zoom * rules.max_side)}
        info = info.model_copy(update={"preprocessing": rules.model_copy(update=sizes)})
        return Trial(Model(StoredModel(self.model.detector, info), self.model.device), self.panel, self.world)
