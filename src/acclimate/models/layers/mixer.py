"""Sparse linear maps between tables whose rows are the pixels of channels-last feature maps.

ROIAlign, patch extraction and the Winograd transforms are all such maps, and `embedding_bag` applies them on a CPU at
close to the speed of its caches.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor


def _offsets(counts: Tensor) -> Tensor:
    return F.pad(counts.cumsum(0, dtype=torch.int32), (1, 0))


@dataclass(frozen=True)
class RowMixer:
    """Output row i is the sum of `weights[k] * table[sources[k]]` for k from `offsets[i]` to `offsets[i + 1]`."""

    sources: Tensor
    weights: Tensor
    offsets: Tensor
    table_rows: int

    @classmethod
    def from_dense(cls, matrix: Tensor) -> Self:
        rows, columns = matrix.nonzero(as_tuple=True)
        return cls(
            columns.int(), matrix[rows, columns], _offsets(rows.bincount(minlength=len(matrix))), matrix.shape[1]
        )

    @classmethod
    def separable(
        cls, along_y: Tensor, along_x: Tensor, *, y: Tensor, x: Tensor, origin: Tensor, width: Tensor, table_rows: int
    ) -> Self:
        """Output row i weights the pixels of one image by the outer product of `along_y[y[i]]` and `along_x[x[i]]`.

        That image starts at row `origin[i]` of the table and is `width[i]` wide. These four broadcast together.
        """
        y, x, origin, width = (part.flatten().int() for part in torch.broadcast_tensors(y, x, origin, width))
        vertical, horizontal = cls.from_dense(along_y), cls.from_dense(along_x)
        # A line is one image row of one output row; a tap is one pixel of a line.
        lines, output = vertical._entries(y)
        line_starts = origin[output] + width[output] * vertical.sources[lines]
        taps, line = horizontal._entries(x[output])
        return cls(
            line_starts.index_select(0, line) + horizontal.sources.index_select(0, taps),
            vertical.weights[lines].index_select(0, line) * horizontal.weights.index_select(0, taps),
            _offsets(vertical.offsets.diff()[y] * horizontal.offsets.diff()[x]),
            table_rows,
        )

    def _entries(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The entries of the given rows, one row after another, and for each its row's place in `rows`."""
        counts = self.offsets.diff().index_select(0, rows)
        owner = torch.repeat_interleave(counts)
        shift = self.offsets.index_select(0, rows) - _offsets(counts)[:-1]
        return torch.arange(len(owner), dtype=torch.int32) + shift.index_select(0, owner), owner

    @cached_property
    def transposed(self) -> RowMixer:
        order = self.sources.argsort(stable=True)
        rows = torch.repeat_interleave(self.offsets.diff())
        offsets = _offsets(self.sources.bincount(minlength=self.table_rows))
        return RowMixer(
            rows.index_select(0, order), self.weights.index_select(0, order), offsets, len(self.offsets) - 1
        )

    def __call__(self, table: Tensor) -> Tensor:
        """float32 [table_rows, C] to [output rows, C]."""
        return _Mix.apply(table, self)


class _Mix(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, mixer: RowMixer) -> Tensor:
        ctx.mixer = mixer
        # Detached, or embedding_bag would prepare for a backward pass of its own.
        table = table.detach().contiguous()
        return F.embedding_bag(
            mixer.sources, table, mixer.offsets, mode="sum", per_sample_weights=mixer.weights, include_last_offset=True
        )

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.mixer.transposed(gradient), None


def as_rows(maps: Tensor) -> Tensor:
    """[N, C, H, W] as [N * H * W, C]; a view if it is channels-last."""
    return maps.permute(0, 2, 3, 1).reshape(-1, maps.shape[1])


def as_maps(rows: Tensor, count: int, height: int, width: int) -> Tensor:
    """The inverse of `as_rows`, always a view."""
    return rows.view(count, height, width, -1).permute(0, 3, 1, 2)
