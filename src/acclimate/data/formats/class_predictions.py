"""A classifier's predictions in a CSV file, lined up with the labelled images that they are to be scored on."""

from pathlib import Path

import numpy as np

from acclimate.data.classes import ClassMap, mapped_name, merge_categories
from acclimate.data.formats import class_table
from acclimate.data.formats.coco_predictions import match_images
from acclimate.data.formats.image_classes import NotClasses
from acclimate.data.formats.table import CLASS_COLUMNS, SCORE_COLUMNS, has_boxes, read_table
from acclimate.data.label_files import number, read_head
from acclimate.data.messages import Notify, quoted, refuse
from acclimate.data.records import LabelledSet, Predictions, group_by_image
from acclimate.errors import InputError

_PREDICTION_COLUMNS = ("prediction", "predicted", "pred", "predictedclass", "predictedlabel")
_REMEDY = "Pass a CSV file with the columns file, class and score, as `acclimate predict` writes for a classifier."


def read_predictions(path: Path, truth: LabelledSet, notify: Notify, class_map: ClassMap | None = None) -> Predictions:
    """Images and classes are matched by name. An image may have several rows, if they have scores."""
    if read_head(path).startswith((b"{", b"[")) or has_boxes(table := read_table(path)):
        raise InputError(f"{path}: it is JSON or holds boxes, but the labels give one class an image. {_REMEDY}")
    # Beside a column of predictions, one called `class` or `label` holds the truth.
    if predicted := next((name for name in table.header if name in _PREDICTION_COLUMNS), None):
        renamed = dict.fromkeys(CLASS_COLUMNS, "") | {predicted: "class"}
        table = table._replace(header=[renamed.get(name, name) for name in table.header])
    try:
        columns = class_table.find_columns(table, path)._replace(split=None)
    except NotClasses as doubt:
        raise InputError(str(doubt)) from None
    score_column = next((index for index, name in enumerate(table.header) if name in SCORE_COLUMNS), None)

    lines = list(class_table.read_lines(table, columns, path, "test"))
    scores, problems = [], []
    first_labels: dict[str, str] = {}
    for line, (_, cells) in zip(lines, table.rows, strict=True):
        try:
            if line.problem or not line.image or not line.label:
                raise ValueError(line.problem or "its file or its class is missing. Give both, or remove the line.")
            if score_column is None and first_labels.setdefault(line.image, line.label) != line.label:
                raise ValueError(f"'{line.image}' has a second class. Keep one, or add a column `score`.")
            scores.append(1.0 if score_column is None else number(cells[score_column].replace(",", "."), "the score"))
        except ValueError as reason:
            problems.append(f"{path}, line {line.number}: {reason}")
    refuse(problems)

    image_rows = match_images({line.image: {"file_name": line.image} for line in lines}, truth.images, path, notify)
    class_map = class_map or {}
    categories = merge_categories(((line.label, None) for line in lines), class_map)
    class_rows: dict[str | None, int] = {category.name: row for row, category in enumerate(categories)}
    if unknown := [category.name for category in categories if category.name not in truth.class_names()]:
        notify(f"{path}: the labels have no class {quoted(unknown)}, so these predictions count as wrong.")
    owners = np.array([image_rows[line.image] for line in lines], np.int64)
    classes = np.array([class_rows.get(mapped_name(class_map, line.label), -1) for line in lines], np.int64)
    kept = np.flatnonzero((owners >= 0) & (classes >= 0))
    order, offsets = group_by_image(owners[kept], len(truth))
    rows = kept[order]
    return Predictions(
        truth.images, categories, offsets, truth.boxes[owners[rows]], classes[rows], np.array(scores)[rows]
    )
