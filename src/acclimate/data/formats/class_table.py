"""Which columns of a CSV file hold the image, its class and its split."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from acclimate.data.folders import is_image_name
from acclimate.data.formats.image_classes import Line, NotClasses
from acclimate.data.formats.table import (
    CLASS_COLUMNS,
    FILE_COLUMNS,
    OTHER_CLASS_COLUMNS,
    SCORE_COLUMNS,
    Table,
    has_boxes,
    is_number,
)
from acclimate.data.messages import quoted
from acclimate.data.splits import Split, split_called
from acclimate.data.values import tidy_name
from acclimate.errors import InputError

_SPLIT_COLUMNS = ("split", "subset", "set", "dataset", "partition", "phase", "usage")
_NAME_THE_COLUMNS = "Start it with a header that calls the images' column `file` and the classes' column `class`."


class Columns(NamedTuple):
    file: int
    label: int | None = None
    split: int | None = None


def file_column(table: Table) -> int | None:
    """One that holds the names of images. Failing that, one that is called so: its names may lack their suffix."""
    named = [table.header.index(name) for name in FILE_COLUMNS if name in table.header]
    sample = Table(table.header, table.rows[:100])
    holding = [index for index in (*named, *range(_width(table))) if any(map(is_image_name, sample.column(index)))]
    if with_folders := [index for index in holding if index in named and "path" in table.header[index]]:
        return with_folders[0]
    return next(iter(holding or named), None)


def find_columns(table: Table, file: Path) -> Columns:
    """Raises NotClasses if the table lists images, but does not say beyond doubt what their classes are."""
    if (image := file_column(table)) is None or not table.rows:
        raise InputError(f"{file}: no column lists images. {_NAME_THE_COLUMNS} Then give one row for each image.")
    require_no_boxes(table, file)
    split = _split_column(table)
    rest = [index for index in range(_width(table)) if index not in (image, split) and any(table.column(index))]
    for names in (CLASS_COLUMNS, OTHER_CLASS_COLUMNS):
        named = [index for index, name in enumerate(table.header) if name in names and index in rest]
        worded = [index for index in named if not all(map(is_number, filter(None, table.column(index))))]
        if candidates := worded or named:
            _require_agreement(table, candidates, file)
            return Columns(image, candidates[0], split)
    if len(rest) == 1 and not has_class_column(table) and _could_be_classes(table, rest[0]):
        return Columns(image, rest[0], split)
    if not rest or has_class_column(table):
        raise NotClasses(f"{file} lists images, but no classes. Give each one's class in a column called `class`.")
    raise NotClasses(f"It is unclear which column of {file} holds the classes. {_NAME_THE_COLUMNS}")


def require_no_boxes(table: Table, file: Path) -> None:
    if has_boxes(table) and file_column(table) is not None:
        raise NotClasses(
            f"{file} holds boxes or points, in columns that are not read. For detection, convert it to COCO. "
            "For one class an image, remove those columns."
        )


def has_class_column(table: Table) -> bool:
    return any(name in (*CLASS_COLUMNS, *OTHER_CLASS_COLUMNS) for name in table.header)


def has_image_ids(table: Table, column: int, stems: Collection[str]) -> bool:
    """Whether a column's ids are mostly images. A table with one row for each class numbers the classes instead."""
    named = [index for index, name in enumerate(table.header) if name in (*CLASS_COLUMNS, *OTHER_CLASS_COLUMNS)]
    repeats = any(len(set(table.column(index))) < len(table.rows) for index in named)
    return repeats and 2 * sum(cell in stems for cell in table.column(column)) > len(table.rows)


def is_predictions(table: Table) -> bool:
    return any(name in SCORE_COLUMNS for name in table.header)


def read_lines(table: Table, columns: Columns, file: Path, split: Split) -> Iterator[Line]:
    """`split` is that of the rows which state none."""
    for number, cells in table.rows:
        label = "" if columns.label is None else tidy_name(cells[columns.label])
        stated = "" if columns.split is None else cells[columns.split]
        own_split = split_called(stated) if stated else split
        problem = None
        if own_split is None:
            problem = f"the split is '{stated}'. Write train, val or test."
        elif table.header and any(cells[len(table.header) :]):
            problem = "it has more cells than the header. Put quotes around a name that holds the separator."
        yield Line(file, number, cells[columns.file], label, own_split or split, problem)


def _could_be_classes(table: Table, index: int) -> bool:
    """Under a header of another name, numbers are more likely measurements. Without a header, only fractions are."""
    cells = set(table.column(index)) - {""}
    numbers = [cell for cell in cells if is_number(cell) and (table.header or float(cell.replace(",", ".")) % 1)]
    return not numbers and not any(map(is_image_name, cells))


def _width(table: Table) -> int:
    return len(table.header) or max((len(cells) for _, cells in table.rows), default=0)


def _split_column(table: Table) -> int | None:
    if "split" in table.header:
        return table.header.index("split")
    for index in range(_width(table)):
        name = table.header[index] if table.header else ""
        if name in _SPLIT_COLUMNS and any(map(split_called, set(table.column(index)))):
            return index
        if name not in (*CLASS_COLUMNS, *OTHER_CLASS_COLUMNS) and all(map(split_called, set(table.column(index)))):
            return index
    return None


def _require_agreement(table: Table, candidates: list[int], file: Path) -> None:
    """Several columns of classes are fine if they are the same classes in other words."""
    columns = [table.column(index) for index in candidates]
    if len(set(zip(*columns, strict=True))) > min(len(set(column)) for column in columns):
        names = quoted(table.header[index] for index in candidates)
        raise NotClasses(
            f"In {file}, the columns {names} give different classes. Call the right one `class`, and rename the rest."
        )
