"""The errors that reach a user as one message, without a traceback."""


class AcclimateError(Exception):
    """The job cannot go on, for a reason that the message explains. The command exits with status 1."""


class InputError(AcclimateError, ValueError):
    """A mistake in the input or options. The message names the file, the place and the remedy. Exit status 2."""


class LostProcess(AcclimateError):
    """Another process of the same job has ended, so this one cannot go on."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a run, after it had saved."""
