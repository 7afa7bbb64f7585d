"""CSV with a row for each box, or for each image of a classifier. No cell is a formula to a spreadsheet."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from acclimate.data.cells import guard
from acclimate.data.folders import name_within
from acclimate.data.records import Category
from acclimate.data.writers.base import ImageBoxes, Write, text_file

_CLASS_COLUMNS = ("file", "class", "score")
_BOX_COLUMNS = (*_CLASS_COLUMNS, "x1", "y1", "x2", "y2", "class_id", "image_id", "path")


def is_our_table(head: bytes) -> bool:
    return any(head.startswith(f"{','.join(columns)}\r\n".encode()) for columns in (_CLASS_COLUMNS, _BOX_COLUMNS))


@contextmanager
def table_writer(path: Path, categories: Sequence[Category], with_boxes: bool) -> Iterator[Write]:
    """`path` in a row leads from the table's folder to the image."""
    folder = path.resolve().parent
    with text_file(path) as file:
        table = csv.writer(file)
        table.writerow(_BOX_COLUMNS if with_boxes else _CLASS_COLUMNS)

        def write(image: ImageBoxes) -> None:
            assert image.scores is not None
            found_at = name_within(image.path, folder)
            for box, index, score in zip(image.boxes.round(4).tolist(), image.classes, image.scores, strict=True):
                category = categories[index]
                # Nine digits tell any two float32 scores apart.
                row = [image.name, category.name, f"{score:.9g}"]
                row += [*box, category.id, image.id, found_at] if with_boxes else []
                table.writerow(guard(cell) if isinstance(cell, str) else cell for cell in row)

        yield write
