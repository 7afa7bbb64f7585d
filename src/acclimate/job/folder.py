"""The run folder: who may write to it, and the plan that a resumed run is held to."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from acclimate.config import Config, Section
from acclimate.data.label_files import read_head
from acclimate.errors import InputError
from acclimate.files import locked, remove_unfinished_writes, write_text
from acclimate.job.config_file import HEADER, config_text
from acclimate.models.store import MODEL_FILE, ModelInfo
from acclimate.training.checkpoints import Checkpoints

RUN_FORMAT_VERSION = 3


class Plan(Section):
    """All that was settled before the first step. `given` is what the user asked for; `data` has a digest per set.

    `pupils` are the smaller models that learn from `model`, the student last.
    """

    format_version: int = RUN_FORMAT_VERSION
    given: dict[str, Any]
    config: Config
    reasons: dict[str, str]
    model: ModelInfo
    pupils: tuple[ModelInfo, ...] = ()
    data: dict[str, str]
    warnings: list[str]

    @property
    def models(self) -> tuple[ModelInfo, ...]:
        return self.model, *self.pupils


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / MODEL_FILE
        self.source_only = path / "source_only.safetensors"
        self.teacher = path / "teacher.safetensors"
        self.summary = path / "summary.json"
        self.log = path / "log.jsonl"
        self.config = path / "config.yaml"
        self.report = path / "report.html"
        self.checkpoints = path / "checkpoints"
        self.translation = path / "translation"
        self._plan = self.checkpoints / "plan.json"

    def _contents(self) -> list[Path]:
        """In the order of clearing: a half-cleared folder must not pass for a run to resume, but must pass for ours."""
        files = (self._plan, self.summary, self.model, self.source_only, self.teacher, self.log, self.report)
        return [file for file in (*files, *Checkpoints(self.checkpoints).all_files(), self.config) if file.exists()]

    def require_free(self, overwrite: bool, inputs: Mapping[str, Path], resumable: bool = True) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"--out {self.path} is a file. Name a folder for the run.")
        contents = self._contents()
        is_ours = self._plan.exists() or (self.config.is_file() and read_head(self.config).startswith(HEADER.encode()))
        if contents and not is_ours:
            raise InputError(f"{contents[0]} is not from a run, and a run would replace it. Choose another --out.")
        if contents and not overwrite:
            resume = "go on with it with --resume, " if resumable and self._plan.exists() else ""
            raise InputError(
                f"{self.path} already holds a run. Choose another --out, {resume}or replace it with --overwrite."
            )
        doomed = {file.resolve() for file in (self.path, *contents)} if contents else set()
        for option, path in inputs.items():
            if path.resolve() in doomed:
                raise InputError(
                    f"--overwrite would delete the {option} that the run starts from. Choose another --out."
                )

    @contextmanager
    def locked(self) -> Iterator[None]:
        with locked(self.checkpoints / "lock", self.path):
            for folder in (self.path, self.checkpoints):
                remove_unfinished_writes(folder)
            yield

    def begin(self, plan: Plan, overwrite: bool) -> None:
        """With the lock held. Overwriting removes a run's own files, and nothing else that the folder holds."""
        self.require_free(overwrite, {})
        for file in self._contents():
            file.unlink()
        self.write_plan(plan)

    def is_finished(self) -> bool:
        return self.summary.exists() and self.model.exists()

    def read_plan(self) -> Plan | None:
        if not self._plan.exists():
            return None
        try:
            content = json.loads(self._plan.read_bytes())
            if content["format_version"] > RUN_FORMAT_VERSION:
                raise InputError(f"{self.path}: run format {content['format_version']} needs a newer Acclimate.")
            if content["format_version"] == 1:  # Its optimiser state has no groups without weight decay.
                content["config"]["optimizer"]["decay_norms"] = True
            return Plan.model_validate(content | {"format_version": RUN_FORMAT_VERSION})
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, ValidationError):
            raise InputError(f"{self._plan} is damaged. Repeat the run with --config {self.config}.") from None

    def write_plan(self, plan: Plan) -> None:
        write_text(self._plan, plan.model_dump_json(indent=2))
        write_text(self.config, config_text(plan.config, plan.given))
