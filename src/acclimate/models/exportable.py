"""For code that runs on real sizes and also, while a model is exported, on symbolic ones."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import ParamSpec, TypeVar, cast

import torch

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def cached_by_size(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """An exported graph has to compute the result itself, for whatever size it is given."""
    cached = cast(Callable[Arguments, Result], lru_cache(maxsize=64)(function))

    @wraps(function)
    def either(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return (function if torch.compiler.is_exporting() else cached)(*args, **kwargs)

    return either
