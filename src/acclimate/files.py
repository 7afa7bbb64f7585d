"""Writing files so that a crash, a full disk or a second process never leaves half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from acclimate.errors import InputError


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Give a temporary path beside `path`, which takes its place once the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield temporary
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


@contextmanager
def locked(lock_file: Path, out: Path) -> Iterator[None]:
    """Keep other processes out of `out`. The system holds the lock, so it ends with a kill or a reboot too."""
    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(lock_file, blocking=False).acquire()
    except Timeout:
        raise InputError(f"{out} is in use by another process. Wait for it, or choose another --out.") from None
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"--out {out} cannot be written ({error.strerror}). Choose another.") from None
    with lock:
        yield


def remove_unfinished_writes(folder: Path) -> None:
    """Remove what `atomic_write` left behind when its process was killed."""
    for temporary in folder.glob(".*." + 8 * "[0-9a-f]" + ".tmp"):
        temporary.unlink()
