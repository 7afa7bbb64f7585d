"""Whole COCO files, and COCO's bare list of results."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from acclimate.data.folders import name_within
from acclimate.data.geometry import corner_and_size
from acclimate.data.records import Category
from acclimate.data.writers.base import ImageBoxes, Write, text_file

RESULTS_START = re.compile(rb'\[\n(\]\n|\{"image_id": .+, "category_id": .+, "bbox": .+, "score": )')


class _List:
    """The entries of a JSON list, one to a line."""

    def __init__(self, file: TextIO) -> None:
        self.file, self.length = file, 0

    def append(self, entry: dict[str, Any]) -> None:
        self.file.write((",\n" if self.length else "\n") + json.dumps(entry))
        self.length += 1


@contextmanager
def coco_writer(path: Path, categories: Sequence[Category], mark: str, home: Path | None = None) -> Iterator[Write]:
    """Each image also gets a `path` from `home`, the folder that the file ends up in, by which it is found again."""
    folder = home.resolve() if home else path.resolve().parent
    declared = [{"id": category.id, "name": category.name} for category in categories]
    head = json.dumps({"info": {"description": mark}, "licenses": [], "categories": declared})
    with text_file(path) as file, tempfile.TemporaryFile("w+", encoding="utf-8", dir=path.parent) as waiting:
        file.write(head.removesuffix("}") + ', "images": [')
        images, annotations = _List(file), _List(waiting)

        def write(image: ImageBoxes) -> None:
            (height, width), found_at = image.size, name_within(image.path, folder)
            entry = {"id": image.id, "file_name": image.name, "width": width, "height": height, "path": found_at}
            images.append(entry | ({"copy": image.copy} if image.copy else {}))
            for row, result in enumerate(_results(image, categories)):
                area = round(result["bbox"][2] * result["bbox"][3], 4)
                crowd = int(image.ignored is not None and image.ignored[row])
                annotations.append({"id": annotations.length + 1, **result, "area": area, "iscrowd": crowd})

        yield write
        file.write('\n], "annotations": [')
        waiting.seek(0)
        shutil.copyfileobj(waiting, file)
        file.write("\n]}\n")


@contextmanager
def results_writer(path: Path, categories: Sequence[Category | None]) -> Iterator[Write]:
    """The boxes of a class that is None are left out."""
    with text_file(path) as file:
        file.write("[")
        results = _List(file)

        def write(image: ImageBoxes) -> None:
            for result in _results(image, categories):
                results.append(result)

        yield write
        file.write("\n]\n")


def _results(image: ImageBoxes, categories: Sequence[Category | None]) -> Iterator[dict[str, Any]]:
    for row, bbox in enumerate(corner_and_size(image.boxes).round(4).tolist()):
        if category := categories[image.classes[row]]:
            score = {} if image.scores is None else {"score": float(image.scores[row])}
            yield {"image_id": image.id, "category_id": category.id, "bbox": bbox, **score}
