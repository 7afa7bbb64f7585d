"""Roboflow's `_classes.csv`: the images' column, and then a column of 0 and 1 for each class."""

from collections.abc import Iterator
from pathlib import Path

from acclimate.data.formats.image_classes import Line
from acclimate.data.formats.table import Table, peek_table
from acclimate.data.messages import quoted
from acclimate.data.splits import Split

_NO_CLASS = "Unlabeled"


def is_one_hot(file: Path) -> bool:
    if file.name != "_classes.csv":
        return False
    start = peek_table(file)
    return bool(start.header) and any(cells.count("0") + cells.count("1") > 1 for _, cells in start.rows)


def read_lines(table: Table, file: Path, split: Split) -> Iterator[Line]:
    for number, (image, *marks) in table.rows:
        pairs = zip(table.titles[1:], marks, strict=False)
        names = [name for name, mark in pairs if mark == "1" and name != _NO_CLASS]
        problem = None
        if not set(marks) <= {"0", "1", ""} or any(marks[len(table.titles) - 1 :]):
            problem = "it should have a 0 or a 1 under each class, and nothing else."
        elif len(names) > 1:
            problem = f"it marks several classes ({quoted(names)}), but a classifier gives one. Keep one 1 in each row."
        yield Line(file, number, image, names[0] if names else "", split, problem)
