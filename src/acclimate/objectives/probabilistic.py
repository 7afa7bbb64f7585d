"""Learning from all of a Gaussian teacher's detections, each as far as the teacher is sure of it."""

from collections.abc import Collection

from torch import Tensor

from acclimate.config import LossTerm
from acclimate.models.protocol import Detector
from acclimate.models.rcnn.entropy_focal import anchor_losses, region_losses
from acclimate.models.rcnn.gaussian import GaussianRcnn
from acclimate.models.rcnn.pyramid import Pyramid
from acclimate.objectives.base import Terms


def probabilistic_terms(
    student: Detector, teacher: Detector, features: Pyramid, teacher_features: Pyramid, terms: Collection[LossTerm]
) -> Terms:
    assert isinstance(student, GaussianRcnn) and isinstance(teacher, GaussianRcnn)
    found = teacher.detect_gaussians(teacher_features, teacher.spec.min_score)
    losses: dict[str, Tensor] = {}
    if "objectness" in terms or "rpn_box" in terms:
        losses |= anchor_losses(student, features, found)
    if "class" in terms or "roi_box" in terms:
        losses |= region_losses(student, features, found)
    named = {f"loss_probabilistic_{term}": loss for term, loss in losses.items() if term in terms}
    return Terms(named, {"pseudo_boxes": found.valid.sum(1).float().mean()})
