"""Writing files so that a crash, a full disk or a second process never leaves half of one."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from acclimate.errors import InputError


@contextmanager
def _refusing_unwritable(place: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):  # A full disk is no mistake in the options.
            raise
        raise InputError(f"{place} cannot be written ({error.strerror}). Choose another place.") from None


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Give a temporary path beside `path`, which takes its place once the block ends without an error."""
    temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    with _refusing_unwritable(str(path)):
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch()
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
    from filelock import FileLock, Timeout  # It imports asyncio, which commands that only read should not wait for.

    with _refusing_unwritable(f"--out {out}"):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(lock_file, blocking=False).acquire()
        except Timeout:
            raise InputError(f"{out} is in use by another process. Wait for it, or choose another --out.") from None
    with lock:
        yield


def remove_unfinished_writes(folder: Path) -> None:
    """Remove what `atomic_write` left behind when its process was killed."""
    for temporary in folder.glob(".*." + 8 * "[0-9a-f]" + ".tmp"):
        temporary.unlink()
