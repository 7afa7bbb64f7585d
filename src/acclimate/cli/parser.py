"""The Python functions as commands: their options, their help, and printing their results."""

import inspect
import json
import re
from collections.abc import Callable
from typing import Annotated, Any

from cyclopts import App, Group, Parameter

import acclimate
from acclimate.commands.arguments import Argument, arguments_of

COMMANDS: dict[str, Callable[..., Any]] = {
    name: getattr(acclimate, name)
    for name in (
        *("demo", "check", "train", "adapt", "compare", "predict", "evaluate"),
        *("export", "import", "report", "translate", "diagnose"),
    )
}
_TRAINING = ("train", "adapt", "compare")
# The commands that train have some thirty options, which their help shows in this order.
_SECTIONS = {
    "Main options": "source target out methods minutes",
    "More data": "source_val target_test target_val target_train target_labels pseudo_labels class_map",
    "Model and method": "model weights method student image_size tile",
    "Comparison": "sweep seeds oracle evaluations",
    "Training": "steps burn_in_steps batch_size seed resume overwrite",
    "Hardware": "device devices precision",
    "Settings": "config set recipe data_root",
}
_GROUPS = {
    name: group
    for order, (title, names) in enumerate(_SECTIONS.items())
    for group in [Group(title, sort_key=order)]
    for name in names.split()
}


def help_of(argument: Argument) -> str:
    """Its entry in the docstring, on one line."""
    entry = re.search(rf"^{argument.parameter.name}\n((    .*\n?)+)", inspect.getdoc(argument.described_by) or "", re.M)
    return " ".join(entry[1].split()) if entry else ""


def _parameter(argument: Argument, group: Group | str) -> inspect.Parameter:
    kind = argument.kind
    shown = Parameter(
        help=help_of(argument),
        group=group,
        metavar=kind.placeholder,
        show_default=False if kind.typed_as is bool else None,
        consume_multiple=1 if kind.typed_as == list[str] else None,
    )
    default = argument.parameter.default
    return argument.parameter.replace(
        annotation=Annotated[kind.typed_as | None, shown],
        default=str(default) if type(default) in (int, float) else default,  # Numbers reach the function as text.
    )


def _command(name: str) -> Callable[..., None]:
    def command(*args: Any, **kwargs: Any) -> None:
        result = COMMANDS[name](*args, **kwargs)
        if name == "import":
            print(f"Wrote {result.architecture.name} to {kwargs['out']}", flush=True)
        elif name not in _TRAINING or _is_first_process():
            print(json.dumps(result) if isinstance(result, dict) else result.text(), flush=True)

    arguments = arguments_of(COMMANDS[name])
    order = sorted(arguments, key=list(_GROUPS).index) if name in _TRAINING else arguments
    parameters = [_parameter(arguments[key], _GROUPS[key] if name in _TRAINING else "Arguments") for key in order]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = (inspect.getdoc(COMMANDS[name]) or "").partition("\nParameters\n")[0]
    return command


def _is_first_process() -> bool:
    from acclimate.training.world import launched_place

    place = launched_place()
    return place is None or place[0] == 0


app = App(
    name="acclimate",
    help=f"{acclimate.__doc__}\n\nStart with `acclimate demo`. `acclimate COMMAND --help` lists a command's options.",
    suppress_keyboard_interrupt=False,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
)
for _order, _name in enumerate(COMMANDS):
    app.command(_command(_name), name=_name, sort_key=_order)
