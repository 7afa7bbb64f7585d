"""Notices and progress, on standard error. Users' text is printed as it is, never as markup."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_SECONDS_BETWEEN_LINES = 20
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def notify(text: str) -> None:
    _console.print(text)


def silence(text: str) -> None:
    """Takes the place of `notify` in all processes of a job but the first."""


@contextmanager
def progress(title: str, total: int, done: int = 0, shown: bool = True) -> Iterator[Callable[..., None]]:
    """A bar with the time left, or an occasional line where the output is a file.

    Gives a function of the work done so far and, optionally, a new estimate of the total.
    """
    live = shown and _console.is_terminal
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    bar = Progress(*columns, TextColumn("left"), console=_console, refresh_per_second=2, redirect_stdout=False)
    bar.add_task(title, total=total, completed=done)
    (task,) = bar.tasks
    last_line = time.monotonic()

    def update(done: int, total: int | None = None) -> None:
        nonlocal last_line
        bar.update(task.id, completed=done, total=total)
        if shown and not live and time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            left = "" if task.time_remaining is None else f", {timedelta(seconds=task.time_remaining)} left"
            notify(f"{title}: {done}/{task.total}{left}")

    if live:
        with bar:
            yield update
    else:
        if shown:
            notify(f"{title}: {total - done} to go")
        yield update
