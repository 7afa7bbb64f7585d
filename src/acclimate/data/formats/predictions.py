"""Reading a detector's predictions from whatever `predict` wrote."""

from pathlib import Path

from acclimate.data.classes import ClassMap
from acclimate.data.folders import is_file, is_folder
from acclimate.data.formats import box_table, coco_predictions, table
from acclimate.data.formats.coco_predictions import SCORED_FILE
from acclimate.data.messages import Notify
from acclimate.data.records import LabelledSet, Predictions
from acclimate.errors import InputError


def read_box_predictions(
    path: Path, truth: LabelledSet, notify: Notify, class_map: ClassMap | None = None
) -> Predictions:
    """YOLO and VOC labels have no place for scores, so a folder of them is read from the COCO file beside them."""
    if path.suffix.lower() in table.SUFFIXES:
        return box_table.read_predictions(path, truth, notify, class_map or {})
    if is_folder(path) or path.suffix.lower() in (".yaml", ".yml"):
        folders = (path, path.parent) if path.name in ("labels", "Annotations", "data.yaml") else (path,)
        scored = next(filter(is_file, (folder / SCORED_FILE for folder in folders)), None)
        if scored is None:
            raise InputError(
                f"{path}: there is no {SCORED_FILE} with the scores that AP needs. "
                "Pass a COCO or CSV file with scores, or a folder that `acclimate predict` wrote."
            )
        path = scored
    return coco_predictions.read_predictions(path, truth, notify, class_map)
