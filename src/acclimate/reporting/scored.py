"""A model with what was measured of it."""

from dataclasses import dataclass

from acclimate.data.records import Predictions
from acclimate.deploy.model import Model
from acclimate.evaluation.scores import AnyScores


@dataclass(frozen=True)
class Scored:
    """Its unthresholded predictions and its scores on each labelled set, by the set's role."""

    model: Model
    found: dict[str, Predictions]
    scores: dict[str, AnyScores]
