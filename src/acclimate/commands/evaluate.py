"""`acclimate evaluate`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from acclimate.commands.arguments import checked
from acclimate.commands.existing import require_model
from acclimate.commands.load import load
from acclimate.errors import InputError
from acclimate.options import Precision, require_probability

if TYPE_CHECKING:
    from acclimate.evaluation.scores import AnyScores


@checked
def evaluate(
    data: Path | str,
    *,
    model: Path | str | None = None,
    predictions: Path | str | None = None,
    threshold: float | None = None,
    tile: int | None = None,
    class_map: list[str] | dict[str, str | None] | None = None,
    precision: Precision = "auto",
    device: str = "auto",
    json: bool = False,
) -> AnyScores | dict[str, Any]:
    """Score a model, or a file of predictions, on labelled images.

    Parameters
    ----------
    data
        A label file or a data set's folder.
    model
        A model file or a run folder.
    predictions
        What `predict` wrote, in any format, or another model's COCO file or results list.
    threshold
        The score at which precision, recall, F1 and count error are given. Default: the model's. It never changes AP.
    tile
        Cut larger images into overlapping tiles of this side, in pixels; 0 for none. Default: as in training.
    class_map
        OLD=NEW renames or merges a class in the files, and OLD= drops it. A model keeps its own names.
    precision
        auto is that of training where the hardware has it, and otherwise fp32.
    device
        auto, cpu, cuda or cuda:N.
    json
        Give the scores as one JSON object.
    """
    from acclimate.data.classes import parse_class_map
    from acclimate.data.reading import read_labelled, read_labels_and_predictions
    from acclimate.evaluation.scores import score
    from acclimate.terminal import notify

    require_probability(threshold or 0)
    if (model is None) == (predictions is None):
        raise InputError("Pass either --model or --predictions, to say what is to be scored.")
    if model is None and (tile or precision != "auto"):
        raise InputError("--tile and --precision say how a model predicts. With --predictions, leave them out.")
    if Path(data).suffix == ".safetensors" or all(Path(data, name).is_file() for name in ("config.yaml", "log.jsonl")):
        raise InputError(f"{data} is a model or a run. Pass the labelled images first, and this as --model.")
    renames = parse_class_map(class_map)
    if model is not None:
        require_model(model)
        truth = read_labelled(Path(data), notify, renames, "test")

        from acclimate.deploy.evaluating import evaluate_model

        scores = evaluate_model(load(model, device=device, precision=precision), truth, Path(data), threshold, tile)
    elif predictions is not None:
        truth, found = read_labels_and_predictions(Path(data), Path(predictions), notify, renames)
        if truth.task == "classification" and threshold:
            raise InputError(f"--threshold is for boxes, and {data} gives one class for each image. Leave it out.")
        scores = score(truth, found, threshold)
    return scores.as_dict() if json else scores
