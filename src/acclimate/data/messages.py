"""The wording that notices and refusals about data share."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import islice

from acclimate.errors import InputError

Notify = Callable[[str], None]

_LISTED_PROBLEMS = 20


def count(number: int, noun: str) -> str:
    ending = "" if number == 1 else "es" if noun.endswith(("s", "x")) else "s"
    return f"{number:,} {noun}{ending}"


def some(items: Iterable[object], limit: int = 3) -> str:
    """The first few items, and how many more there are."""
    listed = items if isinstance(items, Collection) else list(items)  # Not copied, since each problem may name them.
    shown = ", ".join(map(str, islice(listed, limit)))
    return shown if len(listed) <= limit else f"{shown} and {len(listed) - limit:,} more"


def quoted(names: Iterable[str]) -> str:
    return some((f"'{name}'" for name in names), limit=20)


class DataProblems(InputError):
    """Several problems in one error, so that they can be mended in one go. Only `check` lists more than the first."""

    def __init__(self, problems: Sequence[str]) -> None:
        super().__init__(problems)
        self.problems = problems

    def text(self, limit: int | None = None) -> str:
        lines = [f"{count(len(self.problems), 'problem')} in the data:", *self.problems[:limit]]
        if limit is not None and len(self.problems) > limit:
            lines.append(f"... and {len(self.problems) - limit:,} more. `acclimate check` lists them all.")
        return "\n  ".join(lines)

    def __str__(self) -> str:
        return self.text(_LISTED_PROBLEMS)


def refuse(problems: Sequence[str]) -> None:
    distinct = list(dict.fromkeys(problems))
    if len(distinct) == 1:
        raise InputError(distinct[0])
    if distinct:
        raise DataProblems(distinct)
