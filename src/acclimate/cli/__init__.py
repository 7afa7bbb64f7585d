"""The `acclimate` command. Results go to standard output, and progress and errors to standard error."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

from cyclopts import CycloptsError

from acclimate.cli.mistakes import explain
from acclimate.cli.parser import app
from acclimate.errors import AcclimateError, InputError


def run(tokens: Sequence[str]) -> int:
    """Carry out a command line, and return its exit status."""
    try:
        app(tokens, exit_on_error=False, print_error=False, result_action="return_value")
    except CycloptsError as error:
        return _fail(f"Error: {explain(error, tokens)}", 2)
    except InputError as error:
        return _fail(f"Error: {error}", 2)
    except BrokenPipeError:  # The reader, such as `head`, has enough. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (AcclimateError, OSError) as error:
        return _fail(f"Error: {error}", 1)
    except KeyboardInterrupt as interrupt:
        return _fail(str(interrupt) or "Stopped.", 1)
    return 0


def _fail(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # PyTorch's modules are 400,000 objects that never die, and each full collection visits them all. Freezing them
    # would also shorten the exit, but then Triton prints a page about leaks.
    gc.set_threshold(10_000, 10, 100)
    sys.exit(run(sys.argv[1:]))
