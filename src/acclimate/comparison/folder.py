"""A comparison's folder, and the record that keeps old results from being mixed with new settings."""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeInt, PositiveInt

from acclimate.comparison.twins import OracleKind
from acclimate.config import Section
from acclimate.data.label_files import read_head
from acclimate.data.messages import some
from acclimate.errors import InputError
from acclimate.files import locked, remove_unfinished_writes, write_text
from acclimate.job.versioned import versioned_json

FORMAT_VERSION = 1
_MARK = "acclimate_comparison"


class Choices(Section):
    """The options of `compare` that are not settings of a run."""

    methods: list[str] = Field(default=[])
    sweep: list[str] = Field(default=[])
    seeds: PositiveInt = 3
    oracle: OracleKind | None = None
    evaluations: NonNegativeInt = 4


class Lengths(Section):
    """The steps of a row that is given none of its own."""

    burn_in_steps: int
    steps: int


class Record(Section):
    """The last command, and under `trained` what decides the score of every model that was ever asked for."""

    acclimate_comparison: int = FORMAT_VERSION
    choices: Choices
    shared: dict[str, Any]
    lengths: Lengths
    trained: dict[str, dict[str, Any]]


class ComparisonFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.runs = path / "runs"
        self.translations = path / "translations"
        self.results = path / "results.json"
        self.markdown = path / "table.md"
        self.csv = path / "table.csv"
        self.json = path / "table.json"
        self.plot = path / "plot.png"
        self._record = path / "comparison.json"

    def _contents(self) -> list[Path]:
        ours = (self.results, self.markdown, self.csv, self.json, self.plot, self.runs, self.translations)
        return [path for path in ours if path.exists()]

    def require_ours(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"--out {self.path} is a file. Name a folder for the comparison.")
        is_ours = self._record.is_file() and _MARK.encode() in read_head(self._record)
        if not is_ours and (found := [self._record] if self._record.exists() else self._contents()):
            raise InputError(f"{found[0]} is not from a comparison, and one would replace it. Choose another --out.")

    def require_spared(self, inputs: Iterable[Any]) -> None:
        """Refuse to overwrite where a setting names something that `clear` removes."""
        for value in inputs:
            if isinstance(value, str) and any(Path(value).is_relative_to(doomed) for doomed in self._contents()):
                raise InputError(f"--overwrite would delete {value}, which the comparison needs. Choose another --out.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        with locked(self.path / ".lock", self.path):
            remove_unfinished_writes(self.path)
            yield

    def clear(self) -> None:
        """The record stays until it is replaced, so that a half-cleared folder still passes for ours."""
        for path in self._contents():
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()

    def read_record(self) -> Record | None:
        if not self._record.exists():
            return None
        with versioned_json(
            self._record, _MARK, FORMAT_VERSION, "Choose another --out, or pass --overwrite."
        ) as content:
            return Record.model_validate(content)

    def write_record(self, record: Record) -> None:
        write_text(self._record, record.model_dump_json(indent=2) + "\n")

    def require_unchanged(self, record: Record, trained: Mapping[str, Mapping[str, Any]]) -> None:
        for title, now in trained.items():
            before = record.trained.get(title, now)
            if changed := [key for key in now if key in before and before[key] != now[key]]:
                changes = (
                    f"the files of {key.removeprefix('files of ')} have changed"
                    if key.startswith("files of ")
                    else f"{key} was {before[key]} and is now {now[key]}"
                    for key in changed
                )
                raise InputError(
                    f"{self.path} holds another comparison. For {title}: {some(changes, 5)}. "
                    "Go on with what it started with, choose another --out, or replace it with --overwrite."
                )
