"""Reading the JSON file in which a folder of ours records its format and its settings."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from acclimate.errors import InputError


@contextmanager
def versioned_json(file: Path, version_key: str, newest: int, remedy: str) -> Iterator[dict[str, Any]]:
    """Gives the content. If the block finds something missing or invalid in it, the file counts as damaged too."""
    try:
        content = json.loads(file.read_bytes())
        if content[version_key] > newest:
            raise InputError(f"{file}: format {content[version_key]} needs a newer Acclimate. Upgrade it.")
        yield content
    except json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, ValidationError:
        raise InputError(f"{file} is damaged. {remedy}") from None
