"""Public files, fetched once into torch hub's cache. Only a file with the right checksum ever gets its final name."""

import hashlib
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Literal
from urllib.request import urlopen

import torch
from filelock import FileLock

from acclimate.errors import AcclimateError
from acclimate.files import atomic_write, remove_unfinished_writes
from acclimate.terminal import notify, progress

_MEGABYTE = 10**6
STALL_SECONDS = 30.0


class DownloadFailed(AcclimateError):
    """Holds the cause alone. The caller knows what else the user could do."""


@dataclass(frozen=True)
class PublicFile:
    """`digest` is hexadecimal: the whole, or as much of its start as is published."""

    url: str
    algorithm: Literal["sha256", "md5"]
    digest: str

    @property
    def path(self) -> Path:
        return Path(torch.hub.get_dir()) / "checkpoints" / self.url.rpartition("/")[2]

    def matches(self, path: Path) -> bool:
        with path.open("rb") as file:
            found = hashlib.file_digest(file, lambda: hashlib.new(self.algorithm, usedforsecurity=False))
        return found.hexdigest().startswith(self.digest)


def fetch(file: PublicFile) -> Path:
    """Of several processes, one downloads while the others wait. A filled cache may be read-only."""

    def is_cached() -> bool:
        return file.path.is_file() and file.matches(file.path)

    try:
        if not is_cached():
            with FileLock(file.path.with_name(".acclimate.lock")):
                if not is_cached():
                    _download(file)
    except (OSError, HTTPException) as error:
        raise DownloadFailed(str(error)) from error
    return file.path


def _download(file: PublicFile) -> None:
    if file.path.exists():
        notify(f"{file.path} does not have the right checksum.")
    notify(f"Downloading {file.url} to {file.path}")
    remove_unfinished_writes(file.path.parent)
    with atomic_write(file.path) as temporary, urlopen(file.url, timeout=STALL_SECONDS) as response:
        size = response.length or 0
        with temporary.open("wb") as written, progress("Megabytes", size // _MEGABYTE) as show:
            while chunk := response.read(_MEGABYTE):
                written.write(chunk)
                show(written.tell() // _MEGABYTE)
        if (received := temporary.stat().st_size) < size:
            raise DownloadFailed(f"the connection closed after {received:,} of {size:,} bytes")
        if not file.matches(temporary):
            raise DownloadFailed(f"what arrived does not have the {file.algorithm} checksum {file.digest}")
