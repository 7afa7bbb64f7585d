"""Which format `predict` writes, whether it may write there, and the writer for it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from acclimate.config import Task
from acclimate.data.formats import coco
from acclimate.data.messages import Notify
from acclimate.data.records import Category
from acclimate.data.writers.base import Write, require_own_file
from acclimate.data.writers.coco import RESULTS_START, coco_writer, results_writer
from acclimate.data.writers.data_sets import voc_writer, yolo_numbers, yolo_writer
from acclimate.data.writers.staging import require_own_folder
from acclimate.data.writers.table import is_our_table, table_writer
from acclimate.errors import InputError

# The suffix of each format's file. The others are folders.
_SUFFIXES = {"coco": ".json", "coco-results": ".json", "csv": ".csv", "yolo": "", "voc": ""}
_TELLING_SUFFIXES = (".json", ".csv", ".txt", ".xml", ".yaml", ".yml")


@dataclass(frozen=True)
class Output:
    path: Path
    format: str
    task: Task

    @classmethod
    def choose(cls, path: Path, format: str | None, task: Task) -> Self:
        suffix = path.suffix.lower()
        if format is None and (path.is_dir() or suffix in _TELLING_SUFFIXES[2:]):
            folders = ", or pass a folder with --format yolo or voc" if task == "detection" else ""
            kinds = ".json or .csv" if task == "detection" else ".csv"
            raise InputError(f"--out {path}: name a {kinds} file{folders}.")
        format = format or ("csv" if suffix == ".csv" or task == "classification" else "coco")
        if format not in _SUFFIXES:
            raise InputError(f"--format {format}: use one of {', '.join(_SUFFIXES)}.")
        if task == "classification" and format != "csv":
            raise InputError(f"--format {format} holds boxes, and this model is a classifier. Use csv.")
        if suffix in _TELLING_SUFFIXES and suffix != _SUFFIXES[format]:
            kind = "file" if _SUFFIXES[format] else "folder"
            raise InputError(f"--out {path}: it will be a {format} {kind}. Name it {path.stem}{_SUFFIXES[format]}.")
        return cls(path, format, task)

    @property
    def is_folder(self) -> bool:
        return not _SUFFIXES[self.format]

    def require_replaceable(self) -> None:
        if self.is_folder:
            require_own_folder(self.path, "--out")
        else:
            require_own_file(self.path, "--out", _is_our_file)

    def writer(
        self, classes: Sequence[Category], as_labelled: Sequence[Category | None], names: Sequence[str], notify: Notify
    ) -> AbstractContextManager[Write]:
        """`as_labelled` are the classes with the ids that a results list gives them."""
        if self.format == "coco":
            return coco_writer(self.path, classes, coco.PREDICTIONS_MARK)
        if self.format == "coco-results":
            return results_writer(self.path, as_labelled)
        if self.format == "csv":
            return table_writer(self.path, classes, with_boxes=self.task == "detection")
        if self.format == "yolo" and list(map(str, yolo_numbers(classes))) != [str(of.id) for of in classes]:
            notify("YOLO counts classes from 0 without gaps, so they are numbered anew. data.yaml has their names.")
        writer = yolo_writer if self.format == "yolo" else voc_writer
        return writer(self.path, classes, names)


def _is_our_file(head: bytes) -> bool:
    return coco.PREDICTIONS_MARK.encode() in head or is_our_table(head) or RESULTS_START.match(head) is not None
