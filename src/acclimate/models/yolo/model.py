"""The parts of YOLOv5, joined behind the detector protocol."""

from collections.abc import Collection
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from acclimate.config import Distill, LossTerm
from acclimate.config.yolo import STRIDES, YoloSpec
from acclimate.data.batch import Boxes, Images, ScoredBoxes
from acclimate.models.backbones.base import Backbone
from acclimate.models.backbones.pretrained import Weights
from acclimate.models.backbones.staged import StagedBackbone
from acclimate.models.layers.normalise import Normalise
from acclimate.models.protocol import Detector
from acclimate.models.yolo.assigner import Assignment, assign
from acclimate.models.yolo.grid import Grid, detections, grid_for
from acclimate.models.yolo.losses import soft_losses, supervised_losses
from acclimate.models.yolo.network import CspBackbone, Head, Neck


@dataclass(frozen=True)
class YoloOutputs:
    """`logits` [N, places, 5 + K]: x, y, width, height, objectness and the classes."""

    logits: Tensor


@dataclass(frozen=True)
class YoloFeatures:
    """`maps` are P3, P4 and P5, each [N, C, H / stride, W / stride]; the head's `logits` are [N, places, 5 + K]."""

    maps: list[Tensor]
    logits: Tensor
    grid: Grid
    sizes: Tensor


class Yolo(Detector[YoloFeatures, Assignment, YoloOutputs]):
    loss_terms = YoloSpec.terms
    class_layers = ("head.*",)
    backbone: Backbone

    def __init__(self, spec: YoloSpec, classes: int, backbone_weights: Weights | None = None) -> None:
        super().__init__()
        self.spec = spec
        self.normalise = Normalise(spec)
        if spec.backbone is None:
            self.backbone = CspBackbone(spec)
        else:
            self.backbone = StagedBackbone(
                spec.backbone, backbone_weights, STRIDES, spec.frozen_stages, spec.frozen_norms
            )
        self.neck = Neck(self.backbone.channels, spec)
        self.head = Head(self.neck.channels, classes)
        self.map_channels = tuple(self.neck.channels)
        self.to(memory_format=torch.channels_last)

    def depth_of(self, name: str) -> int:
        return self.backbone.depth_of(name.removeprefix("backbone.")) if name.startswith("backbone.") else 0

    def features(self, images: Images) -> YoloFeatures:
        pixels = self.normalise(images.pixels, images.inside())
        if max(pixels.shape[2:]) == STRIDES[-1]:
            pixels = F.pad(pixels, (0, STRIDES[-1]))  # A batch norm cannot train on the one cell of such an image.
        maps = self.neck(self.backbone(pixels.contiguous(memory_format=torch.channels_last)))
        grid = grid_for(pixels.shape[2], pixels.shape[3], self.spec.anchors, pixels.device)
        return YoloFeatures(maps, self.head(maps), grid, images.sizes)

    def maps(self, features: YoloFeatures) -> list[Tensor]:
        return features.maps

    def sample(self, features: YoloFeatures, labels: Boxes, seeds: Tensor) -> Assignment:
        return assign(features.grid, labels)

    def outputs(self, features: YoloFeatures, sample: Assignment) -> YoloOutputs:
        return YoloOutputs(features.logits)

    def losses(self, outputs: YoloOutputs, sample: Assignment, terms: Collection[LossTerm]) -> dict[str, Tensor]:
        return supervised_losses(outputs.logits, sample, terms, self.spec.objectness_gain)

    def soft_losses(
        self, outputs: YoloOutputs, teacher: YoloOutputs, sample: Assignment, settings: Distill
    ) -> dict[str, Tensor]:
        return soft_losses(outputs.logits, teacher.logits, sample, settings, self.spec.objectness_gain)

    @torch.no_grad()
    def detect(self, features: YoloFeatures, threshold: float | None = None) -> ScoredBoxes:
        spec = self.spec
        threshold = spec.min_score if threshold is None else threshold
        return detections(
            features.logits, features.grid, features.sizes, threshold, spec.nms_overlap, spec.max_detections
        )
