"""The wording that notices and refusals about data share."""

from collections.abc import Callable, Iterable, Sequence

from acclimate.errors import InputError

Notify = Callable[[str], None]

_LISTED_PROBLEMS = 20


def count(number: int, noun: str) -> str:
    ending = "" if number == 1 else "es" if noun.endswith(("s", "x")) else "s"
    return f"{number:,} {noun}{ending}"


def some(items: Iterable[object], limit: int = 3) -> str:
    """The first few items, and how many more there are."""
    listed = list(items)
    shown = ", ".join(str(item) for item in listed[:limit])
    return shown if len(listed) <= limit else f"{shown} and {len(listed) - limit:,} more"


def quoted(names: Iterable[str]) -> str:
    return some((f"'{name}'" for name in names), limit=20)


def refuse(problems: Sequence[str]) -> None:
    """Raise one error for all the problems, if there are any, so that they can be mended in one go."""
    distinct = list(dict.fromkeys(problems))
    if len(distinct) == 1:
        raise InputError(distinct[0])
    if distinct:
        lines = distinct[:_LISTED_PROBLEMS]
        if len(distinct) > _LISTED_PROBLEMS:
            lines.append(f"... and {len(distinct) - _LISTED_PROBLEMS:,} more.")
        raise InputError("\n  ".join([f"{count(len(distinct), 'problem')} in the data:", *lines]))
