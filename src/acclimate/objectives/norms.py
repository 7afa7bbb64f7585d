"""The running statistics of batch norms that train: which images they come from, in the student and in the teacher.

The teacher labels with them and is delivered with them. The student normalises by the micro-batch at hand, unless they
are frozen: then both networks keep the burn-in's, and only the norms' scales and shifts go on training.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from acclimate.config import Config, StageName
from acclimate.data.batch import Batch, Images
from acclimate.models.protocol import Detector
from acclimate.objectives.base import Domain

MeanOverProcesses = Callable[[Tensor], Tensor]

# The teacher's own estimate costs a pass. It is renewed at each step until the source has left it, and then only often
# enough to follow the weights, which are an average and move slowly.
_RENEWED_SHARE, _FIRST_STEPS, _LATER_INTERVAL = 0.1, 30, 4


def _records_statistics(module: nn.Module) -> bool:
    return isinstance(module, _BatchNorm) and module.training and module.track_running_stats


@contextmanager
def untracked(modules: Iterable[nn.Module]) -> Iterator[None]:
    """The norms among them still normalise by their batch, but keep no record of it."""
    paused: list[Any] = list(filter(_records_statistics, modules))
    for norm in paused:
        norm.track_running_stats = False
    try:
        yield
    finally:
        for norm in paused:
            norm.track_running_stats = True


@torch.no_grad()
def estimate_statistics(network: Detector, batches: Iterable[Images]) -> None:
    """AdaBN: the running statistics become plain averages over these images. The network is left in eval mode."""
    norms = {module: module.momentum for module in network.eval().modules() if isinstance(module, _BatchNorm)}
    seen = 0
    for images in batches:
        if len(images) > 1:  # One image may give a norm a single value, which has no variance.
            seen += len(images)
            for norm in norms:
                norm.train().momentum = len(images) / seen
            network.features(images)
    for norm, momentum in norms.items():
        norm.eval().momentum = momentum


class _Buffers:
    """The means, variances and counters of one network's norms, with a copy from the last `remember`."""

    def __init__(self, norms: Sequence[_BatchNorm]) -> None:
        buffers = [buffer for norm in norms for buffer in norm.buffers(recurse=False)]
        self.moments = [buffer for buffer in buffers if buffer.is_floating_point()]
        self.counters = [buffer for buffer in buffers if not buffer.is_floating_point()]

    def remember(self) -> None:
        self._old_moments, self._old_counters = torch.cat(self.moments), torch.stack(self.counters)

    def restore(self) -> None:
        self._write(self._old_moments, self._old_counters)

    def settle(self, mean: MeanOverProcesses, is_finite: Tensor) -> None:
        """Make all processes agree. Their numbers of passes may differ, so the counters count steps."""
        moments = mean(torch.cat(self.moments))
        # A variance can overflow while the losses stay finite, and its average would never recover.
        self._write(moments.where(moments.isfinite() & is_finite, self._old_moments), self._old_counters + is_finite)

    def follow(self, other: _Buffers, share: Tensor) -> None:
        self._write_moments(torch.cat(self.moments).lerp_(torch.cat(other.moments), share))

    def _write_moments(self, moments: Tensor) -> None:
        torch._foreach_copy_(self.moments, moments.split([len(moment) for moment in self.moments]))

    def _write(self, moments: Tensor, counters: Tensor) -> None:
        self._write_moments(moments)
        torch._foreach_copy_(self.counters, counters.unbind())


class Norms:
    """Keeps to `Config.norm_statistics`, a step at a time. Without norms that train, it does no work.

    `student` is in train mode, which frozen norms leave here, and `teacher` is a copy of it in eval mode.
    """

    def __init__(self, student: Detector, teacher: Detector, config: Config, stage: StageName) -> None:
        self._teacher, self._policy = teacher, config.norm_statistics
        modules = dict(student.named_modules())
        names = [name for name, module in modules.items() if _records_statistics(module)]
        if self._policy == "frozen" and stage == "adapt":
            for name in names:
                modules[name].eval()
            names = []
        self._student_norms: list[Any] = [modules[name] for name in names]
        self._teacher_norms: list[Any] = [teacher.get_submodule(name) for name in names]
        self._students, self._teachers = _Buffers(self._student_norms), _Buffers(self._teacher_norms)

    def begin_step(self) -> None:
        if self._student_norms:
            self._students.remember()

    def discard_passes(self) -> None:
        """Forget what the student has seen since the step began."""
        if self._student_norms:
            self._students.restore()

    def passes_over(self, domain: Domain) -> AbstractContextManager[None]:
        """Around the student's passes. An objective that takes both domains keeps to the policy by itself."""
        return untracked(self._student_norms if domain == "target" and self._policy != "mixed" else [])

    @torch.no_grad()
    def end_step(
        self, step: int, target: Sequence[Batch], share: Tensor, is_finite: Tensor, mean: MeanOverProcesses
    ) -> None:
        """Call it once the teacher's weights have gone that `share` of the way to the student's.

        `target` holds the step's micro-batches of that domain. Unless the step `is_finite`, it leaves no trace.
        """
        if not self._student_norms:
            return
        self._students.settle(mean, is_finite)
        if not target or self._policy != "target":
            self._teachers.follow(self._students, share)
        elif step < _FIRST_STEPS or step % _LATER_INTERVAL == 0:
            self._teachers.remember()
            self._estimate_on(target)
            self._teachers.settle(mean, is_finite)
        torch._foreach_copy_(self._teachers.counters, self._students.counters)

    def _estimate_on(self, batches: Sequence[Batch]) -> None:
        """Only the norms leave eval mode, so that dropout stays off. The teacher has no other use for its momentum."""
        for norm in self._teacher_norms:
            norm.train().momentum = 1 - (1 - _RENEWED_SHARE) ** (1 / len(batches))
        for batch in batches:
            self._teacher.features(batch.images)
        for norm in self._teacher_norms:
            norm.eval()
