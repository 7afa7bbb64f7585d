"""`log.jsonl`: one line a step."""

import json
import math
import os
from pathlib import Path
from typing import Any


class StepLog:
    """Opening it drops the lines after the first `length` bytes: those of steps that a resumed run takes again."""

    def __init__(self, path: Path, length: int) -> None:
        self.path = path
        with path.open("ab") as file:
            file.truncate(min(length, file.tell()))

    def write(self, entry: dict[str, Any]) -> None:
        # JSON has no NaN.
        entry = {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in entry.items()}
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(entry) + "\n")

    def sync(self) -> int:
        """Put all lines on the disk, and return their length in bytes."""
        with self.path.open("ab") as file:
            os.fsync(file.fileno())
            return file.tell()


def read_log(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]
