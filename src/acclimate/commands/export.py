"""`acclimate export`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from acclimate.commands.arguments import checked
from acclimate.commands.existing import require_model
from acclimate.options import require_probability

if TYPE_CHECKING:
    from acclimate.exporting.run import Exported


@checked
def export(
    model: Path | str,
    *,
    out: Path | str,
    format: str = "onnx",
    threshold: float | None = None,
    check_on: Path | str | None = None,
) -> Exported:
    """Write a model as one ONNX file, from an image of any size to results, and check it with onnxruntime.

    Parameters
    ----------
    model
        A model file or a run folder.
    out
        The .onnx file to write. It may replace an earlier export, but nothing else.
    format
        onnx, the only one. The converters of other runtimes start from that file.
    threshold
        The lowest score that a detector's file gives. Default: the model's own, as in predict. For AP use 0.
    check_on
        A folder, one image or a data set. The check also runs on up to 20 of these images.
    """
    from acclimate.data.reading import read_images
    from acclimate.exporting.destination import require_destination
    from acclimate.terminal import notify

    require_probability(threshold or 0)
    require_model(model)
    require_destination(Path(out), format)
    images = () if check_on is None else read_images(Path(check_on), notify).paths

    from acclimate.exporting.run import export_model
    from acclimate.models.store import load_model

    return export_model(load_model(Path(model)), Path(out), threshold, images)
