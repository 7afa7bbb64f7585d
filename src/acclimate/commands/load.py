"""`acclimate.load`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from acclimate.options import Precision

if TYPE_CHECKING:
    from acclimate.deploy.model import Model


def load(path: Path | str, *, device: str = "auto", precision: Precision = "auto") -> Model:
    """Load a model file, or a run folder's model. It needs no network."""
    from acclimate.deploy.model import Model
    from acclimate.hardware import choose_device
    from acclimate.models.store import load_model

    return Model(load_model(Path(path)), choose_device(device), precision)
