"""What a step has measured. It travels to the host while the device goes on, and is waited for only when it is read."""

import math
from collections.abc import Mapping
from functools import cached_property
from itertools import islice

import torch
from torch import Tensor


class StepResult:
    """`sums` holds the `terms` one after another, each summed over the processes. `loss_scale` is fp16's, or 1."""

    def __init__(self, terms: Mapping[str, Tensor], sums: Tensor, loss_scale: Tensor, learning_rate: float) -> None:
        self._lengths = {name: len(term) if term.ndim else None for name, term in terms.items()}
        self._learning_rate = learning_rate
        self._on_host = torch.cat([sums, loss_scale[None]]).to("cpu", non_blocking=True)
        self._arrival = torch.cuda.current_stream(sums.device).record_event() if sums.is_cuda else None

    @cached_property
    def _numbers(self) -> list[float]:
        if self._arrival is not None:
            self._arrival.synchronize()
        return self._on_host.tolist()

    @cached_property
    def values(self) -> dict[str, float]:
        """Each a mean over its stream. A term with a value for each class has an entry for each that is not zero."""
        numbers, values = iter(self._numbers), {}
        for name, length in self._lengths.items():
            if length is None:
                values[name] = next(numbers)
            else:
                values |= {f"{name}_{index}": value for index, value in enumerate(islice(numbers, length)) if value}
        return values | {"learning_rate": self._learning_rate}

    @property
    def skipped(self) -> bool:
        return not all(map(math.isfinite, self.values.values()))

    @property
    def faults(self) -> list[str]:
        """The names of the values that are not finite, unless that is just how fp16's loss scale finds its level."""
        names = [name for name, value in self.values.items() if not math.isfinite(value)]
        return [] if names == ["gradient_norm"] and self._numbers[-1] > 1 else names
