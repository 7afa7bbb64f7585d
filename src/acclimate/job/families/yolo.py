"""Setting up a yolo."""

from acclimate.job.facts import BoxFacts
from acclimate.job.settings import Settings


def prepare(settings: Settings, device_type: str) -> None: ...


def derive(settings: Settings, boxes: BoxFacts, new_detector: bool) -> None: ...
