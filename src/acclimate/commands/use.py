"""`acclimate predict` and `acclimate evaluate`, and loading a model."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from acclimate.errors import InputError
from acclimate.options import DEFAULT_THRESHOLD, require_probability

if TYPE_CHECKING:
    from acclimate.data.records import Predictions
    from acclimate.deploy.model import Model
    from acclimate.evaluation.detection import DetectionScores


def load(path: Path | str, *, device: str = "auto") -> Model:
    """Load a model file, or a run folder's model. It needs no network."""
    from acclimate.deploy.model import Model
    from acclimate.hardware import choose_device
    from acclimate.models.store import load_model

    return Model(load_model(Path(path)), choose_device(device))


def predict(
    model: Path | str,
    images: Path | str,
    *,
    out: Path | str,
    format: Literal["coco"] = "coco",
    threshold: float = DEFAULT_THRESHOLD,
    device: str = "auto",
) -> Predictions:
    """Detect objects in images, and write them to a file.

    Parameters
    ----------
    model
        A model file or a run folder.
    images
        A folder, one image, or a data set, whose labels are then not read.
    out
        The file to write. It may replace earlier predictions, but nothing else.
    format
        A whole COCO file, with a score on each box.
    threshold
        The lowest score to keep. For a file whose AP is to be measured use 0, which keeps all that the model reports.
    device
        auto, cpu, cuda or cuda:N.
    """
    from acclimate.data.reading import read_images
    from acclimate.data.writing import require_replaceable, write_coco
    from acclimate.terminal import notify

    require_probability(threshold)
    if format != "coco":
        raise InputError(f"--format {format}: use coco.")
    require_replaceable(Path(out), "--out", scored=True)
    predictions = load(model, device=device).predict_set(read_images(Path(images), notify), threshold)
    write_coco(predictions, Path(out))
    return predictions


def evaluate(
    data: Path | str,
    *,
    model: Path | str | None = None,
    predictions: Path | str | None = None,
    threshold: float | None = None,
    class_map: list[str] | dict[str, str | None] | None = None,
    device: str = "auto",
    json: bool = False,
) -> DetectionScores | dict[str, Any]:
    """Score a model, or a file of predictions, on labelled images.

    Parameters
    ----------
    data
        A label file or a data set's folder.
    model
        A model file or a run folder.
    predictions
        A COCO file with scores, or a COCO results list.
    threshold
        Also give precision, recall and F1 at this score. It never changes AP.
    class_map
        OLD=NEW renames or merges a class in the files, and OLD= drops it. A model keeps its own names.
    device
        auto, cpu, cuda or cuda:N.
    json
        Give the scores as one JSON object.
    """
    from acclimate.data.classes import notice_unknown_classes, parse_class_map
    from acclimate.data.reading import read_labelled, read_predictions
    from acclimate.evaluation.detection import score_detections
    from acclimate.terminal import notify

    require_probability(threshold or 0)
    if (model is None) == (predictions is None):
        raise InputError("Pass either --model or --predictions, to say what is to be scored.")
    renames = parse_class_map(class_map)
    truth = read_labelled(Path(data), notify, renames, "test")
    if model is not None:
        loaded = load(model, device=device)
        notice_unknown_classes("The data set", truth, "the model", [c.name for c in loaded.classes], notify)
        found = loaded.predict_set(truth.images, 0)
    elif predictions is not None:
        found = read_predictions(Path(predictions), truth, notify, renames)
    scores = score_detections(truth, found, threshold)
    return scores.as_dict() if json else scores
