"""Digests of all the files that decide a run's result."""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

from acclimate.config import Config
from acclimate.data.folders import list_images
from acclimate.data.run_data import RunData
from acclimate.models.store import MODEL_FILE


def fingerprints(config: Config, data: RunData) -> dict[str, str]:
    """By the setting that names the files."""
    paths = {f"translation.{domain}": getattr(config.translation, domain) for domain in config.translated_domains}
    paths |= {"method": Path(config.method)} if config.has_own_objectives else {}
    return data.fingerprints() | {key: digest_of_path(path) for key, path in paths.items() if path}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def digest_of_path(path: Path) -> str:
    """Of a file, a run folder's model, or a folder's images. What is missing is refused by its own reader."""
    files = [path] if not path.is_dir() else [path / MODEL_FILE] if (path / MODEL_FILE).exists() else list_images(path)
    return digest([_digest_of_file(file, file.stat().st_mtime_ns) for file in files if file.exists()])


@cache
def _digest_of_file(file: Path, changed: int) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
