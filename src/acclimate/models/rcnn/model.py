"""The stages of Faster R-CNN, joined behind the detector protocol."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from acclimate.config import Distill, LossTerm, RcnnSpec
from acclimate.data.batch import Boxes, Images, ScoredBoxes
from acclimate.models.layers.normalise import Normalise
from acclimate.models.protocol import Detector, Instances
from acclimate.models.rcnn.anchors import Anchors, anchors_for
from acclimate.models.rcnn.backbone import build_backbone
from acclimate.models.rcnn.head import BoxHead, detections
from acclimate.models.rcnn.learned_anchors import LearnedAnchors
from acclimate.models.rcnn.losses import RcnnOutputs, class_loss, soft_losses, supervised_losses
from acclimate.models.rcnn.pooling import POOLED_LEVELS, Regions
from acclimate.models.rcnn.pyramid import LEVEL_STRIDES, Pyramid, PyramidNetwork, SimplePyramid
from acclimate.models.rcnn.rpn import ProposalNetwork
from acclimate.models.rcnn.sampling import Matches, sample_anchors, sample_regions


@dataclass(frozen=True)
class RcnnSample:
    """The indices [N, S] of the sampled anchors and the sampled regions, each with their matches."""

    anchors: Tensor
    anchor_matches: Matches
    regions: Regions
    region_matches: Matches


class FasterRcnn(Detector[Pyramid, RcnnSample, RcnnOutputs]):
    loss_terms = RcnnSpec.terms
    class_layers: tuple[str, ...] = ("head.classifier.*", "head.regressor.*")
    undecayed_layers = ("*.pos_embed", "*_token", "learned_anchors.*")

    def __init__(self, spec: RcnnSpec, classes: int, backbone_weights: Mapping[str, Tensor] | None = None) -> None:
        super().__init__()
        self.spec = spec
        self.normalise = Normalise(spec)
        self.backbone = build_backbone(spec, backbone_weights)
        widths, channels = self.backbone.channels, spec.pyramid_channels
        self.pyramid = SimplePyramid(widths[0], channels) if len(widths) == 1 else PyramidNetwork(widths, channels)
        self.rpn = ProposalNetwork(channels, len(spec.anchor_ratios), spec.rpn_convs)
        self.head = BoxHead(spec, classes)
        self.learned_anchors = LearnedAnchors(len(spec.anchor_ratios)) if spec.learn_anchors else None
        self.map_channels = (channels,) * len(LEVEL_STRIDES)
        self.instance_width, self.instance_levels = spec.head_width, POOLED_LEVELS
        self._as_torchvision = spec.conventions == "torchvision"
        self.to(memory_format=torch.channels_last)

    def depth_of(self, name: str) -> int:
        return self.backbone.depth_of(name.removeprefix("backbone.")) if name.startswith("backbone.") else 0

    def features(self, images: Images) -> Pyramid:
        pixels = images.pixels.flip(1) if self.spec.bgr else images.pixels
        normalised = self.normalise(pixels, images.inside())
        stages = self.backbone(normalised.contiguous(memory_format=torch.channels_last))
        return Pyramid(self.pyramid(stages), images.sizes)

    def maps(self, features: Pyramid) -> list[Tensor]:
        return features.maps

    def anchors(self, features: Pyramid) -> Anchors:
        spec, device = self.spec, features.sizes.device
        fixed = anchors_for(features.shapes, spec.smallest_anchor, spec.anchor_ratios, device, self._as_torchvision)
        return fixed if self.learned_anchors is None else self.learned_anchors(fixed, features.shapes)

    def regions(self, features: Pyramid, boxes: Tensor) -> Regions:
        # The paper pools 224 px from p4 when its smallest anchor is 32 px. Smaller anchors move both alike.
        canonical_size = self.spec.canonical_size or 7 * self.spec.smallest_anchor
        return Regions(boxes, features.shapes, canonical_size, self._as_torchvision)

    def sample(self, features: Pyramid, labels: Boxes, seeds: Tensor) -> RcnnSample:
        """Nothing in it has a gradient, except the target deltas of anchors that learn."""
        anchors = self.anchors(features)
        proposals = self.rpn.propose(features, anchors, self.spec.train_candidates, self.spec.proposals)
        indices, anchor_matches = sample_anchors(anchors, labels, seeds, self.spec.sampled_anchors)
        boxes, region_matches = sample_regions(proposals, labels, seeds, self.spec.sampled_regions)
        return RcnnSample(indices, anchor_matches, self.regions(features, boxes), region_matches)

    def with_fixed_anchors(self, sample: RcnnSample) -> RcnnSample:
        matches = sample.anchor_matches
        return replace(sample, anchor_matches=replace(matches, deltas=matches.deltas.detach()))

    def outputs(self, features: Pyramid, sample: RcnnSample) -> RcnnOutputs:
        objectness, rpn_deltas = self.rpn.at(features, self.anchors(features), sample.anchors)
        vectors = self.head.embed(sample.regions.pool(features))
        logits, deltas = self.head(vectors)
        return RcnnOutputs(objectness, rpn_deltas, logits, deltas, vectors)

    def losses(self, outputs: RcnnOutputs, sample: RcnnSample, terms: Collection[LossTerm]) -> dict[str, Tensor]:
        return supervised_losses(
            outputs, sample.anchor_matches, sample.region_matches, self.spec.sampled_anchors, terms
        )

    def soft_losses(
        self, outputs: RcnnOutputs, teacher: RcnnOutputs, sample: RcnnSample, settings: Distill
    ) -> dict[str, Tensor]:
        return soft_losses(outputs, teacher, sample.anchor_matches.valid, sample.region_matches.valid, settings)

    @torch.no_grad()
    def region_features(self, features: Pyramid) -> tuple[Tensor, Tensor]:
        proposals = self.rpn.propose(features, self.anchors(features), self.spec.test_candidates, self.spec.proposals)
        pooled = self.regions(features, proposals.boxes).pool(features)
        return pooled.unflatten(2, (-1, self.spec.pyramid_channels)).mean(2), proposals.valid

    def confident_class_loss(self, outputs: RcnnOutputs, sample: RcnnSample) -> Tensor:
        return class_loss(outputs.logits, sample.region_matches, by_confidence=True)

    def instances(self, outputs: RcnnOutputs, sample: RcnnSample) -> Instances:
        regions = sample.regions
        return Instances(outputs.vectors, sample.region_matches.valid, regions.levels, regions.average)

    @torch.no_grad()
    def detect(self, features: Pyramid, threshold: float | None = None) -> ScoredBoxes:
        proposals = self.rpn.propose(features, self.anchors(features), self.spec.test_candidates, self.spec.proposals)
        logits, deltas = self.head(self.head.embed(self.regions(features, proposals.boxes).pool(features)))
        threshold = self.spec.min_score if threshold is None else threshold
        return detections(logits, deltas, proposals, features.sizes, threshold, self.spec.max_detections)
