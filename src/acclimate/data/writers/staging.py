"""Filling an output folder so that a failed run changes nothing in it, and no run removes what a user put there."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from acclimate.errors import InputError
from acclimate.files import locked, write_text

_SEAL, _LOCK, _NEW, _OLD = ".acclimate", ".acclimate-lock", ".acclimate-new", ".acclimate-old"
# A file manager leaves the last three in any folder that is looked at.
_NOT_CONTENT = (_SEAL, _LOCK, _NEW, ".DS_Store", "Thumbs.db", "desktop.ini")


def require_own_folder(folder: Path, option: str) -> None:
    """New, empty, or just as we left it. Labels that someone has corrected since are theirs."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{option} {folder} is a file, and this format is a folder. Name a new folder.")
    seal = folder / _SEAL
    if any(_listing(folder)) and not (seal.is_file() and seal.read_bytes() == _fingerprint(folder).encode()):
        cause = "has changed since this command wrote it" if seal.exists() else "holds files of its own"
        raise InputError(f"{option} {folder} {cause}, which would be lost. Name a new folder, or delete it.")


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A hidden folder within `folder`, which may be a mount point. It is removed at the end, with all that it holds."""
    is_new, stage = not folder.exists(), folder / _NEW
    try:
        with locked(folder / _LOCK, folder):
            try:
                shutil.rmtree(stage, ignore_errors=True)  # That of a run that was killed.
                stage.mkdir()
                yield stage
            finally:
                shutil.rmtree(stage, ignore_errors=True)
                with suppress(PermissionError):  # Windows removes it when it is released.
                    (folder / _LOCK).unlink()
    except BaseException:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
        raise


@contextmanager
def replacing(folder: Path, option: str) -> Iterator[Path]:
    """Give a folder whose content takes the place of `folder`'s once the block ends without an error."""
    with staging(folder) as stage:
        yield stage
        require_own_folder(folder, option)
        earlier = [path for path in folder.iterdir() if path.name not in _NOT_CONTENT]
        (folder / _OLD).mkdir(exist_ok=True)
        for source, destination in ((earlier, folder / _OLD), (list(stage.iterdir()), folder)):
            for path in source:
                path.rename(destination / path.name)
        shutil.rmtree(folder / _OLD)
        write_text(folder / _SEAL, _fingerprint(folder))


def _fingerprint(folder: Path) -> str:
    digest = hashlib.sha256()
    for entry in _listing(folder):
        digest.update(entry)
    return digest.hexdigest()


def _listing(folder: Path) -> Iterator[bytes]:
    """The name, size and time of each file and link."""
    for parent, folders, files in folder.walk():
        folders[:] = sorted(name for name in folders if name not in _NOT_CONTENT)
        for path in (parent / name for name in sorted(files) if name not in _NOT_CONTENT):
            facts = path.lstat()
            yield ascii((path.relative_to(folder).as_posix(), facts.st_size, facts.st_mtime_ns)).encode()
