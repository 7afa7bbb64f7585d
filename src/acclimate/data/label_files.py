"""Reading label files as bytes, text, JSON or YAML, with refusals that name the place."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from acclimate.errors import InputError

MAX_LABEL_BYTES = 2 * 2**30
MAX_TEXT_BYTES = 256 * 2**20
MAX_CONFIG_BYTES = 2**20


def read_bytes(path: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise InputError(
                f"{path}: the file is larger than the limit of {limit // 2**20:,} MiB for its kind. "
                "Split the data set into smaller ones."
            )
        return path.read_bytes()
    except OSError as error:
        raise _unreadable(path, error) from None


def read_head(path: Path, size: int = 4096) -> bytes:
    """The start of a file, to look for a format's ASCII keywords. Without zero bytes, they show in UTF-16 too."""
    try:
        with path.open("rb") as file:
            return file.read(size).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    except OSError as error:
        raise _unreadable(path, error) from None


def read_start(path: Path) -> str:
    """The first lines of a text file, to tell what it holds. Never refuses it for its encoding."""
    return read_head(path, 2**14).decode(errors="replace")


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_utf8(path, error) from None


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that hold something, stripped, with their numbers."""
    lines = enumerate(read_text(path).splitlines(), start=1)
    return [(number, stripped) for number, line in lines if (stripped := line.strip())]


def read_json(path: Path, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return json.loads(read_bytes(path, MAX_LABEL_BYTES), object_hook=object_hook)
    except UnicodeDecodeError as error:
        raise _not_utf8(path, error) from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
            "Mend it there or, if the file is cut short, export it again."
        ) from None
    except RecursionError:
        raise InputError(f"{path}: the JSON is nested too deeply to be labels. Export it again.") from None


def read_yaml(path: Path, loader: type[yaml.BaseLoader | yaml.SafeLoader]) -> Any:
    text = read_text(path, MAX_CONFIG_BYTES)
    try:
        return yaml.load(text, Loader=loader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        reason = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise InputError(f"{path}{place}: not valid YAML ({reason}). Mend it there.") from None


def _not_utf8(path: Path, error: UnicodeDecodeError) -> InputError:
    line = error.object.count(b"\n", 0, error.start) + 1
    return InputError(f"{path}, line {line}: the text is not UTF-8. Save the file with the encoding UTF-8.")


def _unreadable(path: Path, error: OSError) -> InputError:
    return InputError(f"{path}: cannot be read ({error.strerror}). Check the path and its permissions.")
