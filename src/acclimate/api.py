"""A function for each command, with the command's arguments. The docstrings are the commands' help.

Imports are made in the functions, so that `--help` and `check` never wait for PyTorch.
"""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

from acclimate.errors import InputError
from acclimate.options import DEFAULT_THRESHOLD, RunOptions, require_probability

if TYPE_CHECKING:
    from acclimate.data.checking import CheckReport
    from acclimate.data.records import Predictions
    from acclimate.deploy.model import Model
    from acclimate.evaluation.detection import DetectionScores
    from acclimate.models.store import ModelInfo
    from acclimate.report.summary import Summary


def demo(*, out: Path | str | None = None, seed: int = 0, device: str = "auto", overwrite: bool = False) -> Summary:
    """Draw a small data set with a shift, adapt a detector to it, and compare with source-only training.

    Parameters
    ----------
    out
        The run folder. Default: runs/demo, or runs/demo-2 and so on if that exists.
    seed
        The seed of the images and of the training.
    device
        auto, cpu, cuda or cuda:N.
    overwrite
        Replace the run in --out.
    """
    started = time.monotonic()
    from acclimate.demonstration.run import run_demo

    return run_demo(None if out is None else Path(out), seed, device, overwrite, started)


def check(
    data: Path | str, *, save_coco: Path | str | None = None, class_map: list[str] | dict[str, str | None] | None = None
) -> CheckReport:
    """Read a data set and its images, and list its contents and its problems.

    Parameters
    ----------
    data
        A label file, a data set's folder, or a folder of images.
    save_coco
        Write the data set, as it was read, to this COCO file.
    class_map
        OLD=NEW renames or merges a class; OLD= drops it.
    """
    from acclimate.data.checking import check_data
    from acclimate.data.classes import parse_class_map
    from acclimate.data.writing import require_replaceable, write_coco

    if save_coco is not None:
        require_replaceable(Path(save_coco), "--save-coco", scored=False)
    report = check_data(Path(data), parse_class_map(class_map))
    if save_coco is not None:
        write_coco(report.data, Path(save_coco))
    return report


def train(*, out: Path | str, **options: Unpack[RunOptions]) -> Summary:
    """Train a detector on labelled images alone.

    Parameters
    ----------
    out
        The run folder.
    """
    started = time.monotonic()
    from acclimate.job.request import make_request

    request = make_request(out, {**options}, started, train_only=True)
    from acclimate.job.launch import launch

    return launch(request)


def adapt(
    *, out: Path | str, target: Path | str | None = None, method: str | None = None, **options: Unpack[RunOptions]
) -> Summary:
    """Train a detector on labelled source images, and adapt it to unlabelled target images.

    Parameters
    ----------
    out
        The run folder.
    target
        The new images: a folder, one image, or a data set, whose labels are then not read.
    method
        auto (the default, which is aldi++), aldi++, mean-teacher or source-only.
    """
    started = time.monotonic()
    from acclimate.job.request import make_request

    request = make_request(out, {"target": target, "method": method, **options}, started)
    from acclimate.job.launch import launch

    return launch(request)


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
        The lowest score to keep. For a file whose AP is to be measured use 0, which keeps all above 0.05.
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
