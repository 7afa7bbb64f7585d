"""`acclimate predict`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from acclimate.commands.arguments import checked
from acclimate.commands.existing import require_existing, require_model
from acclimate.commands.load import load
from acclimate.errors import InputError
from acclimate.options import Precision, require_probability

if TYPE_CHECKING:
    from acclimate.deploy.predicting import Written


@checked
def predict(
    model: Path | str,
    images: Path | str,
    *,
    out: Path | str,
    format: Literal["coco", "coco-results", "yolo", "voc", "csv"] | None = None,
    threshold: float | None = None,
    tile: int | None = None,
    draw: Path | str | None = None,
    worth_labelling: int | None = None,
    precision: Precision = "auto",
    device: str = "auto",
) -> Written:
    """Detect objects in images, or classify them, and write the results.

    Parameters
    ----------
    model
        A model file or a run folder.
    images
        A folder, one image, or a data set, whose labels are then not read.
    out
        The file to write, or for yolo and voc the folder. It may replace unchanged predictions, but nothing else.
    format
        Default: csv for a .csv file and for a classifier, otherwise coco. yolo and voc are data sets, with the images.
    threshold
        The lowest score to keep. Default: the model's own. For a file whose AP is to be measured, use 0.
    tile
        Cut larger images into overlapping tiles of this side, in pixels; 0 for none. Default: as in training.
    draw
        A folder for pictures of the images with their boxes.
    worth_labelling
        Also print the paths of this many images that the model is least sure of, the most worth labelling first.
    precision
        auto is that of training where the hardware has it, and otherwise fp32.
    device
        auto, cpu, cuda or cuda:N.
    """
    from acclimate.deploy.outputs import Output, require_fitting_name

    require_probability(threshold or 0)
    if worth_labelling is not None and worth_labelling < 1:
        raise InputError(f"--worth-labelling {worth_labelling}: give the number of images to list, 1 or more.")
    require_model(model)
    require_existing(images)
    if format is not None:
        require_fitting_name(Path(out), format)

    from acclimate.deploy.predicting import write_predictions
    from acclimate.hardware import reusing_freed_memory

    loaded = load(model, device=device, precision=precision)
    pictures = None if draw is None else Path(draw)
    output = Output.choose(Path(out), format, loaded.info.task)
    with reusing_freed_memory():
        return write_predictions(loaded, Path(images), output, pictures, threshold, tile, worth_labelling)
