"""A classifier's predictions in a CSV file."""

from pathlib import Path

from acclimate.data.formats import class_table
from acclimate.data.formats.image_classes import NotClasses
from acclimate.data.formats.stated import Stated, places
from acclimate.data.formats.table import CLASS_COLUMNS, SCORE_COLUMNS, has_boxes, number_in, read_table
from acclimate.data.label_files import read_head
from acclimate.data.messages import refuse
from acclimate.errors import InputError

_PREDICTION_COLUMNS = ("prediction", "predicted", "pred", "predictedclass", "predictedlabel")
_REMEDY = "Pass a CSV file with the columns file, class and score, as `acclimate predict` writes for a classifier."


def read_stated(path: Path) -> Stated:
    """An image may have several rows, if they have scores."""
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
    images, classes = places(line.image for line in lines), places(line.label for line in lines)
    stated, problems = Stated(path, list(images), [(name, None) for name in classes]), []
    first_labels: dict[str, str] = {}
    for line, (_, cells) in zip(lines, table.rows, strict=True):
        try:
            if line.problem or not line.image or not line.label:
                raise ValueError(line.problem or "its file or its class is missing. Give both, or remove the line.")
            if score_column is None and first_labels.setdefault(line.image, line.label) != line.label:
                raise ValueError(f"'{line.image}' has a second class. Keep one, or add a column `score`.")
            score = 1.0 if score_column is None else number_in(cells[score_column], "the score")
            stated.add(images[line.image], classes[line.label], score)
        except ValueError as reason:
            problems.append(f"{path}, line {line.number}: {reason}")
    refuse(problems)
    return stated
