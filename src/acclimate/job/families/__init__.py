"""What is particular to a family of detectors in setting up a run."""

from typing import Protocol

from acclimate.config import Config
from acclimate.job.facts import BoxFacts
from acclimate.job.families import classifier, detr, rcnn, yolo
from acclimate.job.settings import Settings
from acclimate.models.store import StoredModel


class Family(Protocol):
    def prepare(self, settings: Settings, device_type: str) -> None:
        """Fill in what the name of a new model implies, and refuse a wrong name."""

    def derive(self, settings: Settings, boxes: BoxFacts, new_detector: bool) -> None:
        """Fit the spec to the source's boxes. Unless the detector is new, only fields free of its weights."""


class Publisher(Protocol):
    def published(self, config: Config) -> StoredModel:
        """The trained detector that a model starts from by default, with its own classes."""


FAMILIES: dict[str, Family] = {"rcnn": rcnn, "yolo": yolo, "detr": detr, "classifier": classifier}
PUBLISHERS: dict[str, Publisher] = {"coco": rcnn, "repository": detr}
