"""The box head, and the decoding of its outputs into detections."""

from torch import Tensor, nn

from acclimate.data.batch import ScoredBoxes
from acclimate.models.rcnn.boxes import HEAD_WEIGHTS, clip, decode, has_area, pick, suppress
from acclimate.models.rcnn.pooling import BINS
from acclimate.models.rcnn.rpn import Proposals

_NMS_OVERLAP = 0.5


class BoxHead(nn.Module):
    def __init__(self, channels: int, width: int, classes: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(BINS * BINS * channels, width), nn.Linear(width, width)
        self.classifier, self.regressor = nn.Linear(width, classes + 1), nn.Linear(width, 4 * classes)
        nn.init.kaiming_uniform_(self.fc1.weight, a=1)
        nn.init.kaiming_uniform_(self.fc2.weight, a=1)
        nn.init.normal_(self.classifier.weight, std=0.01)
        nn.init.normal_(self.regressor.weight, std=0.001)
        for layer in (self.fc1, self.fc2, self.classifier, self.regressor):
            nn.init.zeros_(layer.bias)

    def forward(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """[N, R, 49 * C] to logits [N, R, K + 1], with the background last, and deltas [N, R, K, 4]."""
        hidden = self.fc2(self.fc1(pooled).relu()).relu()
        return self.classifier(hidden).float(), self.regressor(hidden).float().unflatten(2, (-1, 4))


def detections(
    logits: Tensor, deltas: Tensor, proposals: Proposals, sizes: Tensor, threshold: float, most: int
) -> ScoredBoxes:
    """The best `most` pairs of a proposal and a class that score above `threshold` and survive suppression."""
    scores = logits.softmax(-1)[..., :-1].where(proposals.valid[..., None], 0)
    # Probabilities sum to one, so few classes of a proposal can pass, however many there are.
    scores, classes = scores.topk(min(scores.shape[2], int(1 / max(threshold, 1e-6))))
    deltas = deltas.take_along_dim(classes[..., None], 2)
    boxes = clip(decode(deltas, proposals.boxes[:, :, None], HEAD_WEIGHTS).flatten(1, 2), sizes)
    scores, classes = scores.flatten(1), classes.flatten(1)
    kept, valid = suppress(boxes, scores, classes, (scores > threshold) & has_area(boxes), _NMS_OVERLAP, most)
    return ScoredBoxes(
        pick(boxes, kept).where(valid[..., None], 0), pick(classes, kept), valid, pick(scores, kept).where(valid, 0)
    )
