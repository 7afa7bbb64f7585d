"""The errors that reach a user as one message, without a traceback."""

import difflib
from collections.abc import Iterable


class AcclimateError(Exception):
    """The job cannot go on, for a reason that the message explains. The command exits with status 1."""


class InputError(AcclimateError, ValueError):
    """A mistake in the input or options. The message names the file, the place and the remedy. Exit status 2."""


class LostProcess(AcclimateError):
    """Another process of the same job has ended, so this one cannot go on."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a run, after it had saved."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence with the closest choice, after a space. Nothing if none is close."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.65)
    return f" Did you mean {by_lower_case[close[0]]}?" if close else ""
