"""Count what a training step asks of the host: operator calls, and waits for the device.

    python benchmarks/counting.py SCRIPT [ARGUMENTS]

Runs any training script until its optimiser's third step, and prints as JSON the counts since the second. It needs only
PyTorch and torchvision, so it runs in another project's environment too.

The CPU stands in for a GPU: tensors say that they are not on it, so that the script takes the routes of a GPU. A wait
is a read of values, a shape that depends on values, or a new tensor made of Python numbers. A read of a tensor that
would stay on the host counts too, and a copy by `.to` does not. Loader threads and processes are not counted.
"""

import copy
import json
import os
import runpy
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
import torchvision
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

_READS = {torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.cpu}
# A copy from ordinary host memory waits for all that is queued before it.
_UPLOADS = {torch.tensor, torch.as_tensor}


@dataclass
class Counts:
    """By operator. Views are left out of `operators`, since they start no kernel."""

    operators: Counter[str] = field(default_factory=Counter)
    waits: Counter[str] = field(default_factory=Counter)


def _waits(operator: Any, arguments: tuple[Any, ...]) -> bool:
    """Whether the host has to see a value, or a shape that depends on values."""
    name = operator.overloadpacket.__name__
    if name in ("index", "index_put", "index_put_", "_index_put_impl_"):
        fills = name != "index" and arguments[2].numel() == 1
        return not fills and any(index is not None and index.dtype == torch.bool for index in arguments[1])
    tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    return name == "nms" or bool(tags & set(operator.tags))


class _Operators(TorchDispatchMode):
    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = operator.overloadpacket.__name__
        if not operator.is_view and name != "_unsafe_view" and operator.namespace != "profiler":
            self.counts.operators[name] += 1
        if _waits(operator, args):
            self.counts.waits[name] += 1
        return operator(*args, **kwargs or {})


class _Functions(TorchFunctionMode):
    """What moves values between host and device with no operator of its own."""

    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self.counts = counts

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function == torch.Tensor.is_cpu.__get__:
            return False
        is_upload = function in _UPLOADS and kwargs.get("device") is not None and not torch.is_tensor(args[0])
        if is_upload or function in (*_READS, torch.Tensor.new_tensor):
            self.counts.waits[function.__name__] += 1
        return function(*args, **kwargs)


@contextmanager
def counting_as_on_a_gpu() -> Iterator[Counts]:
    counts = Counts()
    with _Functions(counts), _Operators(counts):
        yield counts


def _batch_like_a_gpu(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    """On a GPU, PyTorch's optimisers take all tensors in one call by default."""
    for group in optimizer.param_groups:
        if not group.get("fused") and group.get("foreach") is None:
            group["foreach"] = True


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] in ("-h", "--help"):
        sys.exit(__doc__)
    del sys.argv[0]
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    # Only on a CPU does torchvision suppress one group at a time.
    torchvision.ops.boxes._batched_nms_vanilla = torchvision.ops.boxes._batched_nms_coordinate_trick
    totals: dict[torch.optim.Optimizer, list[Counts]] = defaultdict(list)

    def report_the_third_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        totals[optimizer].append(copy.deepcopy(counts))
        if len(totals[optimizer]) == 3:
            before, after = map(vars, totals[optimizer][1:])
            print(json.dumps({kind: dict((after[kind] - before[kind]).most_common()) for kind in after}))
            sys.exit()

    register_optimizer_step_pre_hook(_batch_like_a_gpu)
    register_optimizer_step_post_hook(report_the_third_step)
    with counting_as_on_a_gpu() as counts:
        runpy.run_path(sys.argv[0], run_name="__main__")
    sys.exit("The script took fewer than three steps.")


if __name__ == "__main__":
    main()
