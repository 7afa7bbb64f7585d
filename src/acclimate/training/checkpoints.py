"""Checkpoint files: atomic, numbered, pruned, and verified before they are trusted."""

import io
import pickle
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from acclimate.files import atomic_write

_KEPT = 2


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _files(self, suffix: str = ".pt") -> list[Path]:
        """Oldest first."""
        return sorted(self.folder.glob("checkpoint-" + 8 * "[0-9]" + suffix))

    def all_files(self) -> list[Path]:
        return self._files() + self._files(".damaged")

    def save(self, state: dict[str, Any]) -> None:
        existing = self._files()
        number = int(existing[-1].stem.removeprefix("checkpoint-")) + 1 if existing else 1
        with atomic_write(self.folder / f"checkpoint-{number:08}.pt") as temporary, temporary.open("wb") as file:
            try:
                torch.save(state, file)
            except RuntimeError as error:  # torch hides a full disk behind its failure to close the archive.
                raise error.__context__ if isinstance(error.__context__, OSError) else error from None
        for old in self._files()[:-_KEPT]:
            old.unlink()

    def newest(self, notify: Callable[[str], None], set_aside: bool = True) -> dict[str, Any] | None:
        """The newest whole checkpoint. Damaged ones are set aside, so that they do not count among those kept."""
        for file in reversed(self._files()):
            content = io.BytesIO(file.read_bytes())
            try:
                # torch.load does not look at the archive's checksums.
                if zipfile.ZipFile(content).testzip() is None:
                    content.seek(0)
                    return torch.load(content, map_location="cpu", weights_only=True)
            except zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, ValueError, EOFError, zlib.error:
                pass
            notify(f"{file} is damaged. Going back to the checkpoint before it, or to the start if there is none.")
            if set_aside:
                file.replace(file.with_suffix(".damaged"))
        return None
