"""A classifier behind the detector protocol: its one detection is the whole image. So it shares every objective."""

from collections.abc import Collection
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.config import ClassifierSpec, Distill, LossTerm
from acclimate.data.batch import Boxes, Images, ScoredBoxes
from acclimate.hardware import without_autocast
from acclimate.models.backbones.pretrained import Weights, without_classifier
from acclimate.models.classifier.body import Body, plain_network
from acclimate.models.layers.depthwise import use_float32_depthwise
from acclimate.models.layers.normalise import Normalise
from acclimate.models.protocol import Detector


@dataclass(frozen=True)
class ClassFeatures:
    """`pooled` [N, D] and `logits` [N, K] are float32. `stages` holds maps [N, C, H, W] if they were asked for."""

    pooled: Tensor
    logits: Tensor
    stages: list[Tensor]
    sizes: Tensor


class Classifier(Detector[ClassFeatures, Boxes, Tensor]):
    task = "classification"
    loss_terms = ClassifierSpec.terms
    class_layers = ("head.*",)
    undecayed_layers = ("*.pos_embed", "*_token")

    def __init__(self, spec: ClassifierSpec, classes: int, backbone_weights: Weights | None = None) -> None:
        super().__init__()
        self.spec = spec
        self.normalise = Normalise(spec)
        net = plain_network(spec)
        if spec.pruned:
            from acclimate.models.classifier.pruning import cut_channels

            cut_channels(
                net, {neck: range(neck.width, net.get_submodule(neck.norm).num_features) for neck in spec.pruned}
            )
        if backbone_weights is not None:
            net.load_state_dict(without_classifier(backbone_weights, net, spec.backbone))
        use_float32_depthwise(net)
        self.backbone = Body(net, spec.backbone)
        self.head = nn.Linear(self.backbone.width, classes)
        nn.init.normal_(self.head.weight, std=0.005)
        nn.init.zeros_(self.head.bias)
        for module in self.modules():  # `to` would also turn other weights of four dimensions, such as position tables.
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)

    def features(self, images: Images, with_stages: bool = False) -> ClassFeatures:
        """The images fill their canvas."""
        pixels = self.normalise(images.pixels, images.inside()).contiguous(memory_format=torch.channels_last)
        pooled, stages = self.backbone(pixels, with_stages)
        with without_autocast(pixels):
            return ClassFeatures(pooled.float(), self.head(pooled.float()), stages, images.sizes)

    def maps(self, features: ClassFeatures) -> list[Tensor]:
        return [features.pooled[..., None, None]]

    def region_features(self, features: ClassFeatures) -> tuple[Tensor, Tensor]:
        return features.pooled[:, None], torch.ones_like(features.pooled[:, :1], dtype=torch.bool)

    def sample(self, features: ClassFeatures, labels: Boxes, seeds: Tensor) -> Boxes:
        return labels

    def outputs(self, features: ClassFeatures, sample: Boxes) -> Tensor:
        return features.logits

    def losses(self, outputs: Tensor, sample: Boxes, terms: Collection[LossTerm]) -> dict[str, Tensor]:
        """An image without a label, as one that the teacher is unsure of, counts as no loss."""
        errors = F.cross_entropy(outputs, sample.classes[:, 0], reduction="none")
        return {"class": (errors * sample.valid[:, 0]).mean()} if "class" in terms else {}

    def soft_losses(self, outputs: Tensor, teacher: Tensor, sample: Boxes, settings: Distill) -> dict[str, Tensor]:
        return {"class": F.cross_entropy(outputs, (teacher / settings.class_temperature).softmax(1))}

    @torch.no_grad()
    def detect(self, features: ClassFeatures, threshold: float | None = None) -> ScoredBoxes:
        scores, classes = features.logits.softmax(1).max(1, keepdim=True)
        corners = F.pad(features.sizes.flip(1).float(), (2, 0))[:, None]
        return ScoredBoxes(corners, classes, scores > (threshold or 0), scores)
