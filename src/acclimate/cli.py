"""The `acclimate` command. Results go to standard output, and progress and errors to standard error."""

import functools
import io
import json
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any

from cyclopts import App, CycloptsError, MissingArgumentError, Parameter

import acclimate
from acclimate.errors import AcclimateError, InputError

app = App(
    name="acclimate",
    help="Adapt an object detector or classifier to a new site, season or sensor from unlabelled images.",
    suppress_keyboard_interrupt=False,
    help_format="plaintext",
    default_parameter=Parameter(negative=(), consume_multiple=True),
)


def _printing(function: Callable[..., Any]) -> Callable[..., None]:
    @functools.wraps(function)
    def command(*args: Any, **kwargs: Any) -> None:
        result = function(*args, **kwargs)
        if function in (acclimate.train, acclimate.adapt, acclimate.compare):
            from acclimate.training.world import launched_place

            if (place := launched_place()) and place[0] > 0:
                return  # The job's first process prints the result.
        if function is acclimate.import_:
            print(f"Wrote {result.architecture.name} to {kwargs['out']}")
        else:
            print(json.dumps(result) if isinstance(result, dict) else result.text())

    # cyclopts evaluates every annotation, and the types of the results are imported only on use.
    command.__annotations__ = function.__annotations__ | {"return": None}
    return command


_COMMANDS: tuple[Callable[..., Any], ...] = (
    acclimate.demo,
    acclimate.check,
    acclimate.train,
    acclimate.adapt,
    acclimate.compare,
    acclimate.predict,
    acclimate.evaluate,
    acclimate.export,
    acclimate.import_,
    acclimate.report,
    acclimate.translate,
    acclimate.diagnose,
)
for _order, _function in enumerate(_COMMANDS):
    app.command(_printing(_function), name=_function.__name__.rstrip("_"), sort_key=_order)


def run(tokens: Sequence[str]) -> int:
    """Carry out a command line, and return its exit status."""
    try:
        app(tokens, exit_on_error=False, print_error=False, result_action="return_value")
    except MissingArgumentError as error:
        lists = [option for option in ("--class-map", "--classes", "--set") if option in tokens]
        hint = f" Put paths before {lists[0]}, which takes several values." if lists else ""
        return _fail(f"Error: {error}{hint}", 2)
    except (CycloptsError, InputError) as error:
        return _fail(f"Error: {error}", 2)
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
    sys.exit(run(sys.argv[1:]))
