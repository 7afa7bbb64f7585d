"""A mistyped path is refused before PyTorch, which takes seconds to import."""

from pathlib import Path

from acclimate.errors import InputError


def require_existing(path: Path | str, remedy: str = "Check the path.") -> None:
    if not Path(path).exists():
        from acclimate.data.folders import similar_path

        raise InputError(f"{path}: no such file or folder.{similar_path(Path(path))} {remedy}")


def require_model(path: Path | str) -> None:
    require_existing(path, "Pass a model file, or the folder of a finished run.")
