"""CSV with a row for each box, as `predict` writes it: to be scored, or to be read as labels."""

from functools import partial
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from acclimate.data.draft import Draft, ImageEntry, Layout
from acclimate.data.folders import absolute
from acclimate.data.formats.image_classes import Line
from acclimate.data.formats.listed_images import locate
from acclimate.data.formats.stated import Stated, places
from acclimate.data.formats.table import Table, number_in, read_table, require_one_decimal_mark
from acclimate.data.geometry import Box
from acclimate.data.messages import refuse
from acclimate.data.values import class_name
from acclimate.errors import InputError

_COLUMNS = ("file", "class", "score", "x1", "y1", "x2", "y2")


class _Row(NamedTuple):
    line: int
    file: str
    name: str
    score: float
    box: Box
    class_id: str
    image_id: str
    path: str


def is_box_table(table: Table) -> bool:
    return set(table.header) >= set(_COLUMNS)


def read_stated(path: Path, unscored: float | None) -> Stated:
    """A table without a column of scores is refused, unless its boxes are to have that of `unscored`."""
    rows = _read_rows(path, unscored)
    keys = _image_keys(rows)
    files = {key: row.file for key, row in zip(keys, rows, strict=True)}
    images, classes = places(files), places(row.name for row in rows)
    stated = Stated(path, list(files.values()), [(name, None) for name in classes], list(files), lists_all=False)
    for key, row in zip(keys, rows, strict=True):
        stated.add(images[key], classes[row.name], row.score, row.box)
    return stated


def find_layout(file: Path) -> Layout:
    return Layout("CSV of boxes", {"train": partial(_read_draft, file)})


def _read_draft(file: Path, with_labels: bool) -> Draft:
    draft, rows = Draft("line {}"), _read_rows(file, None)
    keys = _image_keys(rows)
    firsts: dict[str, _Row] = {}
    for key, row in zip(keys, rows, strict=True):
        firsts.setdefault(key, row)
    paths = {row.line: path for row in firsts.values() if (path := file.parent / row.path).is_file()}
    elsewhere = [Line(file, row.line, row.file, "", "train") for row in firsts.values() if row.line not in paths]
    for line, found in zip(elsewhere, locate(elsewhere, file), strict=True):
        paths[line.number] = found.image or file.parent / line.image
    images = {
        key: draft.add_image(ImageEntry(absolute(paths[row.line]), row.file, file, _as_id(row.image_id)))
        for key, row in firsts.items()
    }
    for key, row in zip(keys, rows, strict=True):
        if row.name not in draft.category_ids:
            draft.category_ids[row.name] = _as_id(row.class_id)
        draft.add_box(images[key], row.line, row.name, row.box)
    if with_labels:
        draft.notices.append(f"{file}: every box is read as true, whatever its score. It lists no image without one.")
    return draft


def _as_id(cell: str) -> int | str | None:
    return int(cell) if cell.isdecimal() and str(int(cell)) == cell else cell or None


def _image_keys(rows: list[_Row]) -> list[str]:
    """For each row, what tells its image from the others.

    Labels may list one file under several ids. But in tables that were joined, one id may stand for several files.
    """
    pairs = {(row.image_id, row.file) for row in rows}
    by_id = len({image_id for image_id, _ in pairs if image_id}) == len(pairs)
    return [row.image_id if by_id else row.file for row in rows]


def _read_rows(path: Path, unscored: float | None) -> list[_Row]:
    table = read_table(path)
    needed = [name for name in _COLUMNS if name != "score" or unscored is None]
    if missing := [name for name in needed if name not in table.header]:
        raise InputError(f"{path}: it has no column {', '.join(missing)}. Boxes need the columns {', '.join(needed)}.")
    wanted = (*_COLUMNS, "classid", "imageid", "path")
    absent = {name: repeat(str(unscored) if name == "score" else "") for name in wanted if name not in table.header}
    columns = [absent.get(name) or table.column(table.header.index(name)) for name in wanted]
    rows, problems = [], []
    for (line, cells), file, name, score, x1, y1, x2, y2, *rest in zip(table.rows, *columns, strict=False):
        try:
            if any(cells[len(table.header) :]):
                raise ValueError("it has more cells than the header. Put quotes around one that holds a separator.")
            if not file:
                raise ValueError("it names no file. Give the image's name, or remove the line.")
            require_one_decimal_mark((score, x1, y1, x2, y2))
            box = number_in(x1, "x1"), number_in(y1, "y1"), number_in(x2, "x2"), number_in(y2, "y2")
            rows.append(_Row(line, file, class_name(name), number_in(score, "score"), box, *rest))
        except ValueError as reason:
            problems.append(f"{path}, line {line}: {reason}")
    refuse(problems)
    return rows
