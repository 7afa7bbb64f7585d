"""The errors that reach a user as one message, without a traceback."""


class AcclimateError(Exception):
    """The job cannot go on, for a reason that the message explains. The command exits with status 1."""


class InputError(AcclimateError, ValueError):
    """A mistake in the input or options. The message names the file, the place and the remedy. Exit status 2."""
