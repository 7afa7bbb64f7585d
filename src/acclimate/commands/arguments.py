"""Checking a command's arguments against its signature, whether they were typed in a shell or passed from Python."""

import functools
import inspect
import os
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal, Union, Unpack, get_args, get_origin, get_type_hints

from acclimate.errors import InputError, did_you_mean


@dataclass(frozen=True)
class Kind:
    """What an argument takes. `convert` raises TypeError or ValueError for anything else, and `wanted` is the remedy.

    A command line gives it as `typed_as`, and the help shows it as `placeholder`.
    """

    convert: Callable[[Any], Any]
    wanted: str
    placeholder: str | None = None
    typed_as: Any = str


def _path(value: Any) -> Path | str:
    """Text stays text, since it may be a name, as of a model."""
    text = os.path.expanduser(value)  # noqa: PTH111 (Path's own fails on a file such as ~draft.json)
    if not text:  # As from an unset shell variable. It would stand for the current folder.
        raise ValueError
    return text if isinstance(value, str) else Path(text)


def _whole_number(value: Any) -> int:
    if not float(str(value)).is_integer():
        raise ValueError
    return int(Decimal(str(value)))


def _among(choices: tuple[Any, ...], value: Any) -> Any:
    return choices[choices.index(value)]


def _texts(value: Any) -> list[str]:
    """A single one needs no list around it."""
    if isinstance(value, Mapping):
        raise TypeError
    return [os.fspath(item) for item in ([value] if isinstance(value, str | os.PathLike) else value)]


def _pairs(value: Any) -> list[str] | Mapping[str, Any]:
    return value if isinstance(value, Mapping) else _texts(value)


# By the members of an argument's type, without None.
_KINDS: dict[tuple[Any, ...], Kind] = {
    (Path, str): Kind(_path, "one path", "PATH"),
    (str, Path): Kind(_path, "one name or path", "NAME|PATH"),
    (str,): Kind(str, "a name", "NAME"),
    (int,): Kind(_whole_number, "a whole number, such as 3", "N"),
    (float,): Kind(lambda value: float(str(value)), "a number, such as 2 or 0.5", "NUMBER"),
    (bool,): Kind(functools.partial(_among, (False, True)), "True or False", typed_as=bool),
    (list,): Kind(_texts, "a list of names", "NAME...", list[str]),
    (list, dict): Kind(_pairs, "a dict, or a list of 'key=value'", "KEY=VALUE...", list[str]),
}


def _kind_of(hint: Any) -> Kind:
    members = get_args(hint) if get_origin(hint) is Union else (hint,)
    if get_origin(members[0]) is Literal:
        choices = get_args(members[0])
        return Kind(functools.partial(_among, choices), f"one of {', '.join(choices)}", typed_as=members[0])
    return _KINDS[tuple(get_origin(member) or member for member in members if member is not type(None))]


@dataclass(frozen=True)
class Argument:
    """`described_by` is the function or class whose docstring has its help."""

    parameter: inspect.Parameter
    kind: Kind
    described_by: Callable[..., Any]

    @property
    def is_positional(self) -> bool:
        return self.parameter.kind is not self.parameter.KEYWORD_ONLY

    @property
    def label(self) -> str:
        """As on a command line."""
        name = self.parameter.name
        return name.upper() if self.is_positional else "--" + name.replace("_", "-")

    def converted(self, value: Any) -> Any:
        if value is None and self.parameter.default is not self.parameter.empty:
            return self.parameter.default
        try:
            return self.kind.convert(value)
        except TypeError, ValueError:
            hint = did_you_mean(str(value), (c for c in get_args(self.kind.typed_as) if isinstance(c, str)))
            raise InputError(f"{self.label} {reprlib.repr(value)}: give {self.kind.wanted}.{hint}") from None


@functools.cache
def arguments_of(function: Callable[..., Any]) -> dict[str, Argument]:
    """By name, with `**options` spelt out."""
    function = inspect.unwrap(function)
    # Not the type of the result, which is imported only on use.
    hints = get_type_hints(
        SimpleNamespace(__annotations__=function.__annotations__ | {"return": None}), function.__globals__
    )
    arguments = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if get_origin(hints[name]) is not Unpack:
            arguments[name] = Argument(parameter, _kind_of(hints[name]), function)
            continue
        (options,) = get_args(hints[name])
        for key, hint in get_type_hints(options).items():
            arguments[key] = Argument(
                inspect.Parameter(key, parameter.KEYWORD_ONLY, default=None), _kind_of(hint), options
            )
    return arguments


def checked[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Refuse unknown keywords and values of the wrong kind. Numbers may come as text, and None means the default."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Result:
        arguments = arguments_of(function)
        for name in kwargs.keys() - arguments.keys():
            _require_setting(name, function)
        inspect.signature(function).bind(*args, **kwargs)
        given = dict(zip(arguments, args, strict=False)) | kwargs
        values = {
            name: arguments[name].converted(value) if name in arguments else value for name, value in given.items()
        }
        return function(**values)  # type: ignore[call-arg]

    return call


def _require_setting(name: str, function: Callable[..., Any]) -> None:
    """A function that trains also takes a run's settings as keywords."""
    from acclimate.config.flat import KEYS

    settings = (*KEYS, "student") if "options" in inspect.signature(function).parameters else ()
    if name not in settings:
        known = arguments_of(function)
        hint = did_you_mean(name, [*settings, *known]) or f" It takes {', '.join(known)}."
        raise InputError(f"{function.__name__}() has no argument '{name}'.{hint}")
