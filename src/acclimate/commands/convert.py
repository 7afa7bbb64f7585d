"""`acclimate import`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from acclimate.commands.arguments import checked

if TYPE_CHECKING:
    from acclimate.models.info import ModelInfo


@checked
def import_(
    checkpoint: Path | str,
    *,
    out: Path | str,
    classes: list[str] | None = None,
    student: bool = False,
    trained_with: Literal["detectron2", "aldi"] | None = None,
    image_size: int | None = None,
    set: list[str] | dict[str, Any] | None = None,
) -> ModelInfo:
    """Turn a Faster R-CNN from Detectron2, ALDI or torchvision into a model file, running no code from it.

    Parameters
    ----------
    checkpoint
        A .pth, .pt, .pkl or .safetensors file.
    out
        The model file to write. It may replace an earlier import, but nothing else.
    classes
        The names of the classes, in the order of training.
    student
        Take the student of a checkpoint that also has a teacher.
    trained_with
        Whose usual image sizes apply. Default: as the checkpoint suggests.
    image_size
        The short side that images were tested at, in pixels.
    set
        key=value for a setting that the checkpoint does not store, such as detector.bgr=false.
    """
    from acclimate.config.flat import parse_assignments
    from acclimate.importing.checkpoint import import_checkpoint, require_replaceable
    from acclimate.models.store import save_model

    require_replaceable(Path(out))
    settings = parse_assignments(set or ()) | ({} if image_size is None else {"image_size": image_size})
    model = import_checkpoint(Path(checkpoint), classes, student=student, trained_with=trained_with, settings=settings)
    save_model(model, Path(out))
    return model.info
