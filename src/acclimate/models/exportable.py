"""For code that runs on real sizes and also, while a model is exported, on symbolic ones."""

import math
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor


def cached_by_size[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """An exported graph has to compute the result itself, for whatever size it is given."""
    cached = cast(Callable[Arguments, Result], lru_cache(maxsize=64)(function))

    @wraps(function)
    def either(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return (function if torch.compiler.is_exporting() else cached)(*args, **kwargs)

    return either


def highest(values: Tensor, most: int, in_order: bool = True) -> tuple[Tensor, Tensor]:
    """The highest of each row's values [N, M] and their indices, both [N, at most `most`].

    An exported graph fills up to `most` with minus infinity, so that no later shape depends on the image's size.
    """
    if not torch.compiler.is_exporting():
        return values.topk(min(most, values.shape[1]), sorted=in_order)
    best, indices = F.pad(values, (0, most), value=-math.inf).topk(most)
    return best, indices.where(best > -math.inf, 0)
