"""The numbers, flags and names in label files, however a tool spells them."""

import math
import reprlib
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any


def number(value: Any, field: str) -> float:
    """A finite number, from a number or its text. Raises ValueError with the reason, for the caller to place."""
    try:
        result = float(value)
    except TypeError, ValueError, OverflowError:
        result = math.nan
    if not math.isfinite(result):
        found = "missing" if value is None else reprlib.repr(value)
        raise ValueError(f"{field} is {found}. Give a number, such as 12.5.")
    return result


def numbers(values: Sequence[Any], field: str) -> list[float]:
    """`number` of each. Sound values, of which a file may have millions, are converted in one go."""
    try:
        if math.isfinite(sum(results := list(map(float, values)))):
            return results
    except TypeError, ValueError, OverflowError:
        pass
    return [number(value, field) for value in values]


def flag(value: Any, field: str) -> bool:
    """A yes or no, however a tool spells it. Missing means no."""
    if not value or value == "0":
        return False
    text = str(value).strip().lower()
    if text in ("", "false", "no", "none", "unspecified"):
        return False
    return text in ("true", "yes") or number(value, field) != 0


def declared_size(height: Any, width: Any) -> tuple[int, int] | None:
    """The (height, width) that a label file states, or None where it holds a placeholder such as 0 or null."""
    try:
        size = round(number(height, "height")), round(number(width, "width"))
    except ValueError:
        return None
    return size if min(size) > 0 else None


@lru_cache(maxsize=4096)
def tidy_name(name: str) -> str:
    """A class name as typed, but without differences that nobody can see, which would make one class two."""
    return unicodedata.normalize("NFC", name).replace("\N{NO-BREAK SPACE}", " ").strip(" \t\r\n\0\u200b\u3000\ufeff")


def class_name(value: Any) -> str:
    name = tidy_name(str(value)) if isinstance(value, (str, int, float)) else ""
    if not name:
        raise ValueError("the class has no name. Give it one.")
    return name
