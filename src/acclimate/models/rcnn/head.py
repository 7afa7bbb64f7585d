"""The box head, and the decoding of its outputs into detections."""

import torch
from timm.layers import LayerNorm2d
from torch import Tensor, nn

from acclimate.config import RcnnSpec
from acclimate.data.batch import ScoredBoxes
from acclimate.models.boxes import clip, has_area
from acclimate.models.layers.conv import Conv
from acclimate.models.layers.mixer import as_maps, as_rows
from acclimate.models.rcnn.deltas import HEAD_WEIGHTS, decode
from acclimate.models.rcnn.pooling import BINS
from acclimate.models.rcnn.rpn import Proposals
from acclimate.models.suppression import scored_boxes, suppress

_NMS_OVERLAP = 0.5


class BoxHead(nn.Module):
    def __init__(self, spec: RcnnSpec, classes: int) -> None:
        super().__init__()
        channels, width = spec.pyramid_channels, spec.head_width
        self.convs = nn.Sequential(*(_convolution(channels, spec.head_norm) for _ in range(spec.head_convs)))
        self.fc1 = nn.Linear(BINS * BINS * channels, width)
        self.fc2 = nn.Linear(width, width) if spec.head_layers == 2 else None
        self.classifier, self.regressor = nn.Linear(width, classes + 1), nn.Linear(width, 4 * classes)
        hidden = [layer for layer in (self.fc1, self.fc2) if layer is not None]
        for layer in hidden:
            nn.init.kaiming_uniform_(layer.weight, a=1)
        nn.init.normal_(self.classifier.weight, std=0.01)
        nn.init.normal_(self.regressor.weight, std=0.001)
        for layer in (*hidden, self.classifier, self.regressor):
            nn.init.zeros_(layer.bias)

    def embed(self, pooled: Tensor) -> Tensor:
        """[N, R, 49 * C] to vectors [N, R, width]."""
        if len(self.convs):
            maps = as_maps(pooled, pooled.shape[0] * pooled.shape[1], BINS, BINS)
            pooled = as_rows(self.convs(maps)).view(pooled.shape)
        hidden = self.fc1(pooled).relu()
        return hidden if self.fc2 is None else self.fc2(hidden).relu()

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [N, R, K + 1], with the background last, and deltas [N, R, K, 4]."""
        return self.classifier(vectors).float(), self.regressor(vectors).float().unflatten(2, (-1, 4))


def _convolution(channels: int, normed: bool) -> nn.Module:
    conv = Conv(channels, channels, 3, bias=not normed)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return nn.Sequential(conv, LayerNorm2d(channels) if normed else nn.Identity(), nn.ReLU(inplace=True))


def detections(
    logits: Tensor, deltas: Tensor, proposals: Proposals, sizes: Tensor, threshold: float, most: int
) -> ScoredBoxes:
    """The best `most` pairs of a proposal and a class that score above `threshold` and survive suppression."""
    return traced_detections(logits, deltas, proposals, sizes, threshold, most)[0]


def traced_detections(
    logits: Tensor,
    deltas: Tensor,
    proposals: Proposals,
    sizes: Tensor,
    threshold: float,
    most: int,
    certainty: Tensor | None = None,
) -> tuple[ScoredBoxes, Tensor]:
    """`detections`, and the proposal [N, M] of each. `certainty` [N, P, K] multiplies the scores that have passed."""
    scores = logits.softmax(-1)[..., :-1].where(proposals.valid[..., None], 0)
    # Probabilities sum to one, so few classes of a proposal can pass, however many there are.
    few = scores.shape[2] if torch.compiler.is_exporting() else int(1 / max(threshold, 1e-6))
    scores, classes = scores.topk(min(scores.shape[2], few))
    deltas = deltas.gather(2, classes[..., None].expand(-1, -1, -1, 4))
    boxes = clip(decode(deltas, proposals.boxes[:, :, None], HEAD_WEIGHTS).flatten(1, 2), sizes)
    passed, per_proposal = (scores > threshold).flatten(1), scores.shape[2]
    if certainty is not None:
        scores = scores * certainty.gather(2, classes)
    scores, classes = scores.flatten(1), classes.flatten(1)
    kept, valid = suppress(boxes, scores, classes, passed & has_area(boxes), _NMS_OVERLAP, most)
    return scored_boxes(boxes, classes, scores, kept, valid), kept // per_proposal
