"""Pickles read as data. Nothing that a file names is imported or called: a call is only written down.

Trainers save their schedulers, configs and arguments beside the weights. `torch.load(weights_only=True)` refuses such
files, and has no counterpart for Detectron2's plain pickles.
"""

import pickle
from collections.abc import Iterable
from typing import IO, Any, NamedTuple, Self

# Not what keeps the reader safe. A checkpoint has no use for these, so its owner should hear of them.
_HOSTILE_MODULES = ("os", "posix", "nt", "subprocess")
_HOSTILE_BUILTINS = ("eval", "exec", "__import__", "open")


class HostilePickle(pickle.UnpicklingError):
    """Holds the name of the function that an ordinary reader would have called."""


class Call(dict[Any, Any]):
    """Stands for the result of calling `name`, with the `state` and the items that the file then gave it."""

    name = ""
    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any, **_: Any) -> Self:
        call = super().__new__(cls)
        call.arguments = arguments
        return call

    def __init__(self, *_: Any) -> None:
        super().__init__()

    def __call__(self, *arguments: Any) -> Call:
        return Call(*arguments)

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def extend(self, items: Iterable[Any]) -> None:
        """Takes the items of a list's subclass."""


class Pickled(NamedTuple):
    """`value` is made of built-in values and `Call`s. `references` are the ids of data that lies outside it."""

    value: Any
    references: list[tuple[Any, ...]]


class _Reader(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.references: list[tuple[Any, ...]] = []

    def find_class(self, module: str, name: str) -> type[Call]:
        if module in _HOSTILE_MODULES or (module in ("builtins", "__builtin__") and name in _HOSTILE_BUILTINS):
            raise HostilePickle(f"{module}.{name}")
        return type("Call", (Call,), {"name": f"{module}.{name}"})

    def persistent_load(self, reference: Any) -> Call:
        self.references.append(reference)
        return Call(*reference)


def read_pickle(file: IO[bytes]) -> Pickled:
    """The file's next pickle."""
    reader = _Reader(file)
    return Pickled(reader.load(), reader.references)
