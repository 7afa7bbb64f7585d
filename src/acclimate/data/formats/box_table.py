"""CSV with a row for each box, as `predict` writes it: to be scored, or to be read as labels."""

from array import array
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from acclimate.data.classes import ClassMap
from acclimate.data.draft import Draft, ImageEntry, Layout
from acclimate.data.folders import absolute, is_file
from acclimate.data.formats.coco_predictions import from_rows, match_classes, match_images
from acclimate.data.formats.image_classes import Line
from acclimate.data.formats.listed_images import locate
from acclimate.data.formats.table import Table, read_table
from acclimate.data.geometry import Box
from acclimate.data.label_files import class_name, number
from acclimate.data.messages import Notify, refuse
from acclimate.data.records import LabelledSet, Predictions
from acclimate.errors import InputError

_CORNERS = ("x1", "y1", "x2", "y2")
_NEEDED = ("file", "class", "score", *_CORNERS)


class _Row(NamedTuple):
    """`image` is a key that tells the images apart."""

    image: str
    line: int
    cells: dict[str, str]
    name: str
    score: float
    box: Box


def is_box_table(table: Table) -> bool:
    return set(_NEEDED) <= set(table.header)


def read_predictions(path: Path, truth: LabelledSet, notify: Notify, class_map: ClassMap) -> Predictions:
    """Images and classes are matched by name. An image without a row is one in which nothing was found."""
    rows = _read_rows(path)
    listed = {row.image: {"file_name": row.cells["file"]} for row in rows}
    image_rows = match_images(listed, truth.images, path, notify, lists_all=False)
    categories, class_rows = match_classes({row.name: (row.name, None) for row in rows}, truth, class_map, path, notify)
    values = array("d")
    for row in rows:
        values.extend((image_rows[row.image], class_rows[row.name], row.score, *row.box))
    return from_rows(values, truth, categories)


def find_layout(file: Path) -> Layout:
    return Layout("CSV of boxes", {"train": partial(_read_draft, file)})


def _read_draft(file: Path, with_labels: bool) -> Draft:
    draft, rows = Draft("line {}"), _read_rows(file)
    firsts = sorted({row.image: row for row in reversed(rows)}.values(), key=lambda row: row.line)
    paths = {row.line: path for row in firsts if is_file(path := file.parent / row.cells.get("path", ""))}
    elsewhere = [Line(file, row.line, row.cells["file"], "", "train") for row in firsts if row.line not in paths]
    for line, found in zip(elsewhere, locate(elsewhere, file), strict=True):
        paths[line.number] = found.image or file.parent / line.image
    places = {}
    for row in firsts:
        entry = ImageEntry(absolute(paths[row.line]), row.cells["file"], file, _as_id(row.cells.get("imageid")))
        places[row.image] = draft.add_image(entry)
    for row in rows:
        draft.category_ids.setdefault(row.name, _as_id(row.cells.get("classid")))
        draft.add_box(places[row.image], row.line, row.name, row.box)
    if with_labels:
        draft.notices.append(f"{file}: every box is read as true, whatever its score. It lists no image without one.")
    return draft


def _as_id(cell: str | None) -> int | str | None:
    return int(cell) if cell and cell.isdecimal() and str(int(cell)) == cell else cell or None


def _read_rows(path: Path) -> list[_Row]:
    table = read_table(path)
    if not is_box_table(table):
        missing = ", ".join(name for name in _NEEDED if name not in table.header)
        raise InputError(f"{path}: it has no column {missing}. Boxes need the columns {', '.join(_NEEDED)}.")
    problems: list[str] = []
    rows = list(_parsed(table, path, problems))
    refuse(problems)
    # Labels may list one file under several ids. But in tables that were joined, one id may stand for several files.
    ids = {(row.cells.get("imageid"), row.image) for row in rows}
    if len({image_id for image_id, _ in ids if image_id}) == len(ids):
        return [row._replace(image=row.cells["imageid"]) for row in rows]
    return rows


def _parsed(table: Table, path: Path, problems: list[str]) -> Iterator[_Row]:
    for line, values in table.rows:
        cells = dict(zip(table.header, values, strict=False))
        try:
            if any(values[len(table.header) :]):
                raise ValueError("it has more cells than the header. Put quotes around one that holds a separator.")
            if not cells["file"]:
                raise ValueError("it names no file. Give the image's name, or remove the line.")
            score, x1, y1, x2, y2 = (number(cells[name].replace(",", "."), name) for name in ("score", *_CORNERS))
            yield _Row(cells["file"], line, cells, class_name(cells["class"]), score, (x1, y1, x2, y2))
        except ValueError as reason:
            problems.append(f"{path}, line {line}: {reason}")
