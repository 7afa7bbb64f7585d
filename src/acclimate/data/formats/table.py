"""CSV files as spreadsheets and scripts save them: with any usual separator, and with or without a header."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from acclimate.data.cells import unguard
from acclimate.data.folders import fold, is_image_name
from acclimate.data.label_files import read_start, read_text
from acclimate.data.values import number, tidy_name
from acclimate.errors import InputError

SUFFIXES = (".csv", ".tsv")
# Column names as `Table.header` spells them, the most telling first.
FILE_COLUMNS = (
    *("file", "path", "filepath", "filepaths", "imagepath", "imgpath", "filename", "filenames", "imagefile", "image"),
    *("images", "img", "imagename", "imgname", "fname", "photo", "imageid", "imgid", "name", "id"),
)
CLASS_COLUMNS = ("class", "label", "classname", "labelname", "classlabel", "labels", "classes", "choice")
OTHER_CLASS_COLUMNS = (
    *("category", "categoryname", "species", "breed", "diagnosis", "target", "classid", "labelid", "categoryid"),
    *("classindex", "labelindex"),
)
SCORE_COLUMNS = ("score", "confidence", "probability", "conf", "prob")

_BOX_COLUMN = re.compile(
    r"(b?box)?([xy](min|max|[12]|c|cent(er|re))|(min|max|c|cent(er|re))[xy]|left|top)|b?box(es|[xy])?"
    r"|regionshapeattributes|predictionstring"
)
_SEPARATORS = ",;\t|"
_SAMPLED_ROWS = 50

Row = tuple[int, list[str]]


class Table(NamedTuple):
    """`header` has only the letters and digits of each name, in lower case, and is empty if there is none.

    `rows` are the line number and the cells of each row that holds something, at least as many as the header has.
    `titles` is the header as it was typed.
    """

    header: list[str]
    rows: list[Row]
    titles: Sequence[str] = ()

    def column(self, index: int) -> list[str]:
        return [cells[index] for _, cells in self.rows]


def read_table(path: Path) -> Table:
    text = read_text(path)
    return _table(list(_rows(text, _separator(text), path)))


def peek_table(path: Path) -> Table:
    """The first rows, to tell what a file holds. Whatever is wrong with it shows only when it is read."""
    text = read_start(path)
    return _table(list(islice(_rows(text, _separator(text)), _SAMPLED_ROWS)))


def has_boxes(table: Table) -> bool:
    if table.header:
        return any(map(_BOX_COLUMN.fullmatch, table.header)) or {"x", "y"} <= set(table.header)
    return any(sum(map(is_number, cells)) >= 4 for _, cells in table.rows)


def is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?", cell) is not None


def number_in(cell: str, field: str) -> float:
    """With a decimal point or a decimal comma."""
    return number(cell if "." in cell else cell.replace(",", "."), field)


def require_one_decimal_mark(cells: Sequence[str]) -> None:
    """Where some numbers have a point and others a comma, one of the two marks may part thousands."""
    text = " ".join(cells)
    if "," in text and "." in text and (grouped := re.search(r"(?<![^ -])[1-9]\d{0,2}[.,]\d{3}(?!\d)\S*", text)):
        raise ValueError(
            f"its numbers hold both points and commas, so '{grouped[0]}' may be in thousands. "
            "Write them with one decimal mark, and no separator of thousands."
        )


def column_name(cell: str) -> str:
    return re.sub(r"[\W_]", "", fold(cell))


def _rows(text: str, separator: str, path: Path | None = None) -> Iterator[Row]:
    """Without a path to name in a refusal, the rows end quietly where the text is malformed."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=bool(path))
    line, is_guarded = 1, "'" in text
    try:
        for cells in reader:
            if any(tidy := list(map(str.strip, cells))):
                yield line, list(map(unguard, tidy)) if is_guarded else tidy
            line = reader.line_num + 1
    except csv.Error as error:
        if path:
            raise InputError(f"{path}, line {line}: not valid CSV ({error}). Check the quotes in that row.") from None


def _separator(text: str) -> str:
    """The one that brings out known column names or, without those, the names of images."""

    def evidence(separator: str) -> tuple[int, int]:
        rows = [cells for _, cells in islice(_rows(start, separator), _SAMPLED_ROWS) if len(cells) > 1]
        return max(map(_known_names, rows), default=0), sum(any(map(is_image_name, cells)) for cells in rows)

    start = text[: 2**16]
    return max(_SEPARATORS, key=evidence)


def _known_names(cells: Sequence[str]) -> int:
    return sum(column_name(cell) in (*FILE_COLUMNS, *CLASS_COLUMNS, *OTHER_CLASS_COLUMNS) for cell in cells)


def _table(rows: list[Row]) -> Table:
    """The header is the likeliest row above the first that names an image. Titles above it are passed over."""
    sample = [cells for _, cells in rows[:_SAMPLED_ROWS]]
    start = next((row for row, cells in enumerate(sample) if any(map(is_image_name, cells))), len(sample))
    is_wide = any(len(cells) > 1 for cells in sample[start:])
    # A row with a file name in it is data, even if that file is no image.
    above = [row for row in range(start) if not any(re.search(r"\w\.[A-Za-z]\w{1,3}$", cell) for cell in sample[row])]
    named = [row for row in above if _known_names(sample[row]) or start < len(sample)]
    named = [row for row in named if not is_wide or sum(map(bool, sample[row])) > 1]
    titles: list[str] = []
    if named:
        header_row = max(named, key=lambda row: (_known_names(sample[row]), sum(map(bool, sample[row])), row))
        titles = [tidy_name(cell) for cell in sample[header_row]]
        rows = [row for row in rows[header_row + 1 :] if row[1] != sample[header_row]]
    elif start < len(sample):
        rows = [row for index, row in enumerate(rows) if index >= start or index not in above]
    width = len(titles) or max((len(cells) for _, cells in rows), default=0)
    for _, cells in rows:
        cells += [""] * (width - len(cells))
    return Table(list(map(column_name, titles)), rows, titles)
