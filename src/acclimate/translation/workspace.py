"""The folder that a translation writes to. Only files that its own plan names are ever replaced or removed."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import ValidationError

from acclimate.data.folders import fold, list_files
from acclimate.data.records import ImageSet
from acclimate.errors import InputError
from acclimate.files import locked, remove_unfinished_writes, write_text
from acclimate.training.checkpoints import Checkpoints
from acclimate.translation.record import DOMAINS, FORMAT_VERSION, Plan, TranslationSummary


def copy_names(images: ImageSet) -> list[str]:
    """Paths below the folder that all the images share, as PNG. Labels' own names may be URLs, or lead anywhere."""
    root = os.path.commonpath([path.parent for path in images.paths])
    names: dict[str, str] = {}
    for path in images.paths:
        stem = path.relative_to(root).with_suffix("").as_posix()
        name, number = f"{stem}.png", 1
        while fold(name) in names:
            name = f"{stem}-{(number := number + 1)}.png"
        names[fold(name)] = name
    return list(names.values())


class Workspace:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._summary = path / "translation.json"
        self._state = path / "translation-state"
        self._plan = self._state / "plan.json"
        self.checkpoints = Checkpoints(self._state)

    def read_summary(self) -> TranslationSummary | None:
        summary = _read(self._summary, TranslationSummary)
        return summary and summary.model_copy(update={"folder": self.path, "reused": True})

    def read_plan(self) -> Plan | None:
        summary = self.read_summary()
        return summary.plan if summary else _read(self._plan, Plan)

    def copies(self, plan: Plan | None) -> list[Path]:
        return [self.path / domain / name for domain in DOMAINS for name in plan.copies[domain]] if plan else []

    def require_only_own_files(self, inputs: Iterable[Path]) -> None:
        """Before starting anew, which removes the earlier copies."""
        folders = [self.path / domain for domain in DOMAINS]
        for folder in (self.path, *folders):
            if os.path.lexists(folder) and not folder.is_dir():
                raise InputError(f"{folder} is a file, where the translation needs a folder. Choose another --out.")
        own = set(self.copies(self.read_plan()))
        for file in (file for folder in folders if folder.exists() for file in list_files(folder)):
            if file not in own:
                raise InputError(
                    f"{file} is not from a translation, but lies where the copies go. Choose another --out."
                )
        if own and {file.resolve() for file in own} & {path.resolve() for path in inputs}:
            raise InputError(f"The images to translate are copies in {self.path}. Choose another --out.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """A new folder goes again if the request is refused before there is a plan."""
        is_new, lock = not self.path.exists(), self._state / "lock"
        with locked(lock, self.path):
            for folder in {self.path, self._state, *(file.parent for file in self.copies(self.read_plan()))}:
                remove_unfinished_writes(folder)
            try:
                yield
            finally:
                if is_new and not self._plan.exists():
                    with suppress(OSError):
                        lock.unlink()
                        self._state.rmdir()
                        self.path.rmdir()

    def begin(self, plan: Plan) -> None:
        for file in (*self.copies(self.read_plan()), *self.checkpoints.all_files(), self._summary):
            file.unlink(missing_ok=True)
        write_text(self._plan, plan.model_dump_json(indent=2))

    def reopen(self, plan: Plan) -> None:
        """The summary marks a whole folder, so it goes while there is work to do."""
        write_text(self._plan, plan.model_dump_json(indent=2))
        self._summary.unlink(missing_ok=True)

    def finish(self, summary: TranslationSummary) -> None:
        write_text(self._summary, summary.model_dump_json(indent=2))
        for file in self.checkpoints.all_files()[:-1]:
            file.unlink()


def _read[Record: (Plan, TranslationSummary)](path: Path, kind: type[Record]) -> Record | None:
    if not path.exists():
        return None
    try:
        content = json.loads(path.read_bytes())
        if content.get("plan", content)["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} needs a newer Acclimate.")
        return kind.model_validate(content)
    except json.JSONDecodeError, UnicodeDecodeError, AttributeError, KeyError, TypeError, ValidationError:
        raise InputError(f"{path} is damaged, or is not from a translation. Move it, or use another folder.") from None
