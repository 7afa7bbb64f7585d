"""The run folder: its files, and who may write to it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from acclimate.data.label_files import read_head
from acclimate.errors import InputError
from acclimate.files import locked, remove_unfinished_writes, write_text
from acclimate.job.config_file import HEADER, config_text
from acclimate.job.plan import RUN_FORMAT_VERSION, Plan
from acclimate.job.versioned import versioned_json
from acclimate.models.store import MODEL_FILE
from acclimate.reporting.summary import Summary
from acclimate.training.checkpoints import Checkpoints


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

    def candidate(self, step: int) -> Path:
        """A model that selection may deliver, from that step of adaptation."""
        return self.checkpoints / f"candidate-{step:08}.safetensors" if step else self.source_only

    def candidates(self) -> list[Path]:
        return sorted(self.checkpoints.glob("candidate-" + 8 * "[0-9]" + ".safetensors"))

    def remove_candidates(self) -> None:
        for file in self.candidates():
            file.unlink()

    def _contents(self) -> list[Path]:
        """In the order of clearing: a half-cleared folder must not pass for a run to resume, but must pass for ours."""
        files = (self._plan, self.summary, self.model, self.source_only, self.teacher, self.log, self.report)
        saved = *Checkpoints(self.checkpoints).all_files(), *self.candidates()
        return [file for file in (*files, *saved, self.config) if file.exists()]

    def require_free(self, overwrite: bool, inputs: Mapping[str, Path], resumable: bool = True) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"--out {self.path} is a file. Name a folder for the run.")
        contents = self._contents()
        if contents and not self.holds_a_run():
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

    def holds_a_run(self) -> bool:
        """The plan goes with `checkpoints`, which users may delete."""
        return self._plan.exists() or (self.config.is_file() and read_head(self.config).startswith(HEADER.encode()))

    def is_finished(self) -> bool:
        return self.summary.exists() and self.model.exists()

    def read_summary(self) -> Summary:
        try:
            return Summary.model_validate_json(self.summary.read_bytes())
        except ValidationError:
            raise InputError(f"{self.summary} is damaged. Delete it, and write it anew with --resume.") from None

    def read_plan(self) -> Plan | None:
        if not self._plan.exists():
            return None
        remedy = f"Repeat the run with --config {self.config}."
        with versioned_json(self._plan, "format_version", RUN_FORMAT_VERSION, remedy) as content:
            if content["format_version"] == 1:  # Its optimiser state has no groups without weight decay.
                content["config"]["optimizer"]["decay_norms"] = True
            return Plan.model_validate(content | {"format_version": RUN_FORMAT_VERSION})

    def write_plan(self, plan: Plan) -> None:
        write_text(self._plan, plan.model_dump_json(indent=2))
        write_text(self.config, config_text(plan.config, plan.given))
