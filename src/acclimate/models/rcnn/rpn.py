"""The region proposal network: a dense pass without gradients for proposals, and a sparse one for the losses."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.models.boxes import clip, has_area, pick
from acclimate.models.exportable import highest
from acclimate.models.layers.conv import Conv
from acclimate.models.layers.mixer import as_maps, as_rows
from acclimate.models.rcnn.anchors import Anchors
from acclimate.models.rcnn.deltas import RPN_WEIGHTS, decode, four_of
from acclimate.models.rcnn.pyramid import Pyramid
from acclimate.models.suppression import suppress

_NMS_OVERLAP = 0.7


@dataclass(frozen=True)
class Proposals:
    """`boxes` [N, P, 4], best first; the `anchors` [N, P] that they came from; `valid` [N, P], false on padding."""

    boxes: Tensor
    anchors: Tensor
    valid: Tensor


class ProposalNetwork(nn.Module):
    def __init__(self, channels: int, anchors_per_cell: int, convs: int = 1) -> None:
        super().__init__()
        self.earlier = nn.ModuleList(Conv(channels, channels, 3) for _ in range(convs - 1))
        self.conv = Conv(channels, channels, 3)
        self.objectness = nn.Linear(channels, anchors_per_cell)
        self.deltas = nn.Linear(channels, 4 * anchors_per_cell)
        for name, parameter in self.named_parameters():
            nn.init.normal_(parameter, std=0.01) if name.endswith("weight") else nn.init.zeros_(parameter)

    def at(self, pyramid: Pyramid, anchors: Anchors, indices: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [N, S] and deltas [N, S, 4] of the anchors [N, S] alone."""
        rows, on_map = anchors.neighbourhoods(indices, radius=1 + len(self.earlier))
        side = 3 + 2 * len(self.earlier)
        on_map = on_map.view(-1, 1, side, side)
        patches = as_maps(pyramid.table.index_select(0, rows.flatten()), len(on_map), side, side) * on_map
        for conv in self.earlier.children():  # Each takes a ring off the patch. Beyond the map there is only padding.
            assert isinstance(conv, Conv)
            on_map = on_map[:, :, 1:-1, 1:-1]
            patches = F.conv2d(patches, conv.weight, conv.bias).relu() * on_map
        kernels = as_rows(self.conv.weight).reshape(self.conv.out_channels, -1)
        hidden = F.linear(as_rows(patches).view(*indices.shape, -1), kernels, self.conv.bias).relu()
        logits = self.objectness(hidden).gather(2, indices[..., None] % anchors.per_cell)
        return logits[..., 0].float(), self._deltas_of(hidden, indices % anchors.per_cell)

    @torch.no_grad()
    def propose(self, pyramid: Pyramid, anchors: Anchors, candidates: int, most: int) -> Proposals:
        """The best `most` boxes that survive suppression among each level's best `candidates`."""
        parts, first = [], 0
        for number, level in enumerate(pyramid.maps):
            for conv in (*self.earlier, self.conv):
                level = conv(level).relu_()
            hidden = level.permute(0, 2, 3, 1).flatten(1, 2)
            logits = self.objectness(hidden).flatten(1).float()
            best, index = highest(logits, candidates)
            parts.append((best, pick(hidden, index // anchors.per_cell), first + index, torch.full_like(index, number)))
            first += logits.shape[1]
        logits, hidden, indices, levels = (torch.cat(part, 1) for part in zip(*parts, strict=True))
        logits, deltas = self._ranked(logits, self._deltas_of(hidden, indices % anchors.per_cell))
        boxes = clip(decode(deltas, anchors.at(indices), RPN_WEIGHTS), pyramid.sizes)
        usable, runs = has_area(boxes) & logits.isfinite(), [best.shape[1] for best, *_ in parts]
        kept, valid = suppress(boxes, logits, levels, usable, _NMS_OVERLAP, most, runs)
        return Proposals(pick(boxes, kept).where(valid[..., None], 0), pick(indices, kept), valid)

    def _deltas_of(self, hidden: Tensor, ratios: Tensor) -> Tensor:
        """From cells [N, S, C], the deltas [N, S, 4] of one ratio [N, S] each."""
        return four_of(self.deltas(hidden).unflatten(2, (-1, 4)), ratios).float()

    def _ranked(self, logits: Tensor, deltas: Tensor) -> tuple[Tensor, Tensor]:
        """What candidates are ranked by in suppression, and the deltas of their boxes."""
        return logits, deltas
