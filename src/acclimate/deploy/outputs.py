"""Which format `predict` writes, whether it may write there, and the writer for it."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from acclimate.config import Task
from acclimate.data.formats import coco
from acclimate.data.images import IMAGE_SUFFIXES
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
# These promise a format. Any other ending, such as that of "found-0.5", is just a part of the name.
_TELLING_SUFFIXES = {
    *(".json", ".jsonl", ".geojson", ".csv", ".tsv", ".txt", ".xml", ".yaml", ".yml", ".xls", ".xlsx", ".parquet"),
    *(".html", ".zip", ".gz", ".npy", ".npz", ".pkl", ".pt", ".pth", ".onnx", ".safetensors", *IMAGE_SUFFIXES),
}


@dataclass(frozen=True)
class Output:
    path: Path
    format: str
    task: Task

    @classmethod
    def choose(cls, path: Path, format: str | None, task: Task) -> Self:
        suffix = path.suffix.lower()
        if format is None and (path.is_dir() or suffix in _TELLING_SUFFIXES - {".json", ".csv"}):
            folders = ", or pass a folder with --format yolo or voc" if task == "detection" else ""
            kinds = ".json or .csv" if task == "detection" else ".csv"
            pictures = " For pictures with the results drawn in, add --draw DIR." * (suffix in IMAGE_SUFFIXES)
            raise InputError(f"--out {path}: name a {kinds} file{folders}.{pictures}")
        format = format or ("csv" if suffix == ".csv" or task == "classification" else "coco")
        if task == "classification" and format != "csv":
            raise InputError(f"--format {format} holds boxes, and this model is a classifier. Use csv.")
        require_fitting_name(path, format)
        return cls(path, format, task)

    @property
    def is_folder(self) -> bool:
        return not _SUFFIXES[self.format]

    @property
    def _seal(self) -> Path:
        """It holds the digest of a single file as it was written, for which CSV and a results list have no room."""
        return self.path.with_name(f".{self.path.name}.acclimate")

    def require_replaceable(self) -> None:
        """Earlier predictions are, unless someone has corrected them since. Without a seal, their start must do."""
        if self.is_folder:
            require_own_folder(self.path, "--out")
            return
        is_sealed = self.path.is_file() and self.path.stat().st_size and self._seal.is_file()
        if is_sealed and self._seal.read_bytes() != _digest(self.path):
            raise InputError(
                f"--out {self.path} has changed since this command wrote it, and the changes would be lost. "
                "Name a new file, or delete it."
            )
        require_own_file(self.path, "--out", _is_our_file)

    @contextmanager
    def writer(
        self, classes: Sequence[Category], as_labelled: Sequence[Category | None], names: Sequence[str], notify: Notify
    ) -> Iterator[Write]:
        """`as_labelled` are the classes with the ids that a results list gives them."""
        with self._format_writer(classes, as_labelled, names, notify) as write:
            yield write
            self.require_replaceable()  # Predicting may have taken hours.
            self._seal.unlink(missing_ok=True)  # A kill must not leave the old digest beside the new file.
        if not self.is_folder:
            self._seal.write_bytes(_digest(self.path))

    def _format_writer(
        self, classes: Sequence[Category], as_labelled: Sequence[Category | None], names: Sequence[str], notify: Notify
    ) -> AbstractContextManager[Write]:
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


def require_fitting_name(path: Path, format: str) -> None:
    if format not in _SUFFIXES:
        raise InputError(f"--format {format}: use one of {', '.join(_SUFFIXES)}.")
    if path.suffix.lower() in _TELLING_SUFFIXES - {suffix := _SUFFIXES[format]}:
        kind = "file" if suffix else "folder"
        raise InputError(f"--out {path}: it will be a {format} {kind}. Name it {path.stem}{suffix}.")


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()


def _is_our_file(head: bytes) -> bool:
    return coco.PREDICTIONS_MARK.encode() in head or is_our_table(head) or RESULTS_START.match(head) is not None
