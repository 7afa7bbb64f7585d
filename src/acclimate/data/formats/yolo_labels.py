"""The text file of one image in YOLO form: a class number and fractions of the image on each line."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from acclimate.data.draft import Draft
from acclimate.data.geometry import Box, centred, enclose
from acclimate.data.label_files import read_head, read_lines
from acclimate.data.values import numbers

# A box may overhang its image, but not by half of it.
_FRACTION_RANGE = (-0.5, 1.5)


class Schema(NamedTuple):
    """What a line means. Without `names`, a class is called by its number. `origin` is the file that says so."""

    names: Mapping[int, str] | None = None
    origin: Path | None = None
    keypoint_values: int = 0


def starts_like_labels(file: Path) -> bool:
    return re.search(rb"(^|[\r\n])[ \t]*\d[\d.e+]*([ \t,;]+-?[\d.][\d.,e+-]{0,30}){4}", read_head(file)) is not None


def read_file(draft: Draft, image: int, file: Path, schema: Schema) -> None:
    for line, text in read_lines(file):
        if not (text := text.partition("#")[0]):
            continue
        try:
            class_number, *values = _numbers(text)
            box = _box(values, schema.keypoint_values)
            name = _class_name(class_number, schema)
        except ValueError as reason:
            draft.add_problem(file, line, reason)
            continue
        if len(values) == 5:
            draft.skip(file, line, "sixth values on a line, taken for a score or a track id")
        draft.category_ids.setdefault(name, int(class_number))
        draft.add_box(image, line, name, box)


def _numbers(text: str) -> list[float]:
    if "," in text or ";" in text:
        # Where spaces or semicolons already part the values, a comma inside one is a decimal comma.
        fields = [field.strip(",").replace(",", ".") for field in text.replace(";", " ").split() if field.strip(",")]
        fields = fields if len(fields) >= 5 else text.replace(",", " ").split()
    else:
        fields = text.split()
    if len(fields) < 5:
        raise ValueError(f"it has {len(fields)} of the 5 values of a box. Write: class x_centre y_centre width height.")
    return numbers(fields, "a value")


def _box(values: list[float], keypoint_values: int) -> Box:
    if keypoint_values and len(values) not in (4, 4 + keypoint_values):
        raise ValueError(
            f"it has {len(values) + 1} values, but kpt_shape calls for {keypoint_values + 5}. Correct one of them."
        )
    is_box = bool(keypoint_values) or len(values) <= 5
    if not is_box and len(values) % 2:
        raise ValueError(
            f"its {len(values) + 1} values are neither a box nor a polygon. For keypoints, set kpt_shape in data.yaml."
        )
    fractions = values[:4] if is_box else values
    if min(fractions) < _FRACTION_RANGE[0] or max(fractions) > _FRACTION_RANGE[1]:
        raise ValueError(
            f"{max(fractions, key=abs):g} is not a fraction of the image from 0 to 1. "
            "If these are pixels, divide them by the image's width and height."
        )
    return centred(*fractions) if is_box else enclose(fractions)


def _class_name(class_number: float, schema: Schema) -> str:
    if not class_number.is_integer() or class_number < 0:
        raise ValueError(f"the class is {class_number:g}. Start the line with a whole number from 0.")
    if schema.names is None:
        return str(int(class_number))
    if class_number not in schema.names:
        raise ValueError(
            f"class {class_number:g} is not among the {len(schema.names)} classes of {schema.origin}, "
            "which count from 0. Add it there, or correct the number."
        )
    return schema.names[int(class_number)]
