"""Text files with an image's path and its class on each line."""

import re
from collections.abc import Iterator
from pathlib import Path

from acclimate.data.formats.image_classes import Line
from acclimate.data.images import IMAGE_SUFFIXES
from acclimate.data.label_files import read_lines, read_start
from acclimate.data.splits import Split
from acclimate.data.values import tidy_name

# The path ends with the last image suffix, so that both it and the class may hold spaces.
_LINE = re.compile(
    rf"[\"']?(.+(?:{'|'.join(map(re.escape, sorted(IMAGE_SUFFIXES)))}))[\"']?(?:[\s,;]+(.*))?", re.IGNORECASE
)
# What other lists have after the path: boxes, several classes, a measurement, or the image's own label file.
_NO_CLASS = re.compile(
    r"(.*[\s,;])?(-?[\d.]+[\s,;]+){3}-?\d.*|[\[{].*|[\d.]+[\s,;]+-?\d[-\d.\s,;]*|-?\d+\.0*[1-9]\d*|.*\.(xml|txt|json|npy)"
)
_LONGEST_LINE = 4096


def is_label_list(file: Path) -> bool:
    """Whether most of the first lines give an image and a class."""
    lines = [text for line in read_start(file).splitlines() if (text := line.strip()) and not text.startswith("#")]
    labels = [_parts(text)[1] for text in lines[:50]]
    labelled = sum(bool(label) and not _NO_CLASS.fullmatch(label) for label in labels)
    return labelled > 0 and 2 * labelled >= len(labels)


def read_list(file: Path, split: Split) -> Iterator[Line]:
    """Comments are passed over, and so are a title and a header, which come first and name no file."""
    started = False
    for number, text in read_lines(file):
        name, label = _parts(text)
        if (text.startswith("#") and (not name or text[1].isspace())) or not (
            started or re.search(r"\.[A-Za-z]", text)
        ):
            continue
        started = True
        problem = None
        if not name:
            problem = "it names no JPEG, PNG, TIFF, BMP or WebP file. Write the image's path, a space and its class."
        elif _NO_CLASS.fullmatch(label):
            problem = f"'{label}' is not one class. Write the image's path, a space and its class."
        yield Line(file, number, name, label, split, problem)


def _parts(text: str) -> tuple[str, str]:
    match = _LINE.fullmatch(text) if len(text) <= _LONGEST_LINE else None
    return (match[1], tidy_name((match[2] or "").strip('",;'))) if match else ("", "")
