"""A transformers detector behind the detector protocol."""

from collections.abc import Collection, Mapping, Sequence
from typing import Self

import torch
from torch import Tensor

from acclimate.config import Distill
from acclimate.config.detr import DetrSpec
from acclimate.data.batch import Boxes, Images, ScoredBoxes
from acclimate.data.messages import quoted
from acclimate.errors import InputError
from acclimate.models.boxes import clip, far_corners, has_area, pick
from acclimate.models.detr.description import library
from acclimate.models.detr.kinds import KINDS
from acclimate.models.detr.losses import Assignment, assign, set_losses
from acclimate.models.detr.names import stored_names
from acclimate.models.detr.network import backbone_strides, build_network
from acclimate.models.detr.queries import Queries, as_corners
from acclimate.models.layers.normalise import Normalise
from acclimate.models.protocol import Detector, matches


class Detr(Detector[Queries, Assignment, Queries]):
    """No part of the network depends on the labels, so `features` runs all of it, and `sample` is the matching."""

    loss_terms = DetrSpec.terms
    class_layers = ("*.class_labels_classifier.*", "*.class_embed.*", "*.enc_score_head.*")
    slow_layers = ("network.model.backbone.*", "*.reference_points.*", "*.sampling_offsets.*")
    copied_layers = ("*.query_position_embeddings.*",)

    def __init__(
        self,
        spec: DetrSpec,
        classes: int,
        backbone_weights: Mapping[str, Tensor] | None = None,
        published_weights: Mapping[str, Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.spec = spec
        self.normalise = Normalise(spec)
        self.network = build_network(spec, classes, backbone_weights, published_weights)
        self.kind = KINDS[self.network.config.model_type]
        self.strides, width = self.kind.levels(self.network.config, backbone_strides(self.network.eval()))
        self.finest_stride, self.map_channels = self.strides[0], (width,) * len(self.strides)
        self.to(memory_format=torch.channels_last)
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # Apart from dropout, training mode only adds a search for infinities to each encoder layer, and a host sync.
        self.network.model.encoder.train(mode and self.spec.dropout > 0)
        return self

    def depth_of(self, name: str) -> int:
        return int(not matches(name, self.class_layers))

    def features(self, images: Images) -> Queries:
        inside = images.inside()
        normalised = self.normalise(images.pixels, inside)
        pixels = normalised.contiguous(memory_format=torch.channels_last)
        logits, boxes, maps = self.kind.predict(self.network, pixels, inside[:, 0], images.sizes, self.strides)
        return Queries(logits.float(), boxes.float(), images.sizes, maps)

    def maps(self, features: Queries) -> list[Tensor]:
        return features.maps

    def sample(self, features: Queries, labels: Boxes, seeds: Tensor) -> Assignment:
        return assign(features, labels, self.kind.scoring)

    def outputs(self, features: Queries, sample: Assignment) -> Queries:
        return features

    def losses(self, outputs: Queries, sample: Assignment, terms: Collection[str]) -> dict[str, Tensor]:
        return set_losses(outputs, sample, self.kind.scoring, terms)

    def soft_losses(
        self, outputs: Queries, teacher: Queries, sample: Assignment, settings: Distill
    ) -> dict[str, Tensor]:
        """There are none: the same query need not find the same object in teacher and student."""
        return {}

    @torch.no_grad()
    def detect(self, features: Queries, threshold: float | None = None) -> ScoredBoxes:
        scores, queries, classes = self.kind.scoring.best(features.logits[-1], self.spec.max_detections)
        corners = clip(as_corners(pick(features.boxes[-1], queries)) * far_corners(features.sizes), features.sizes)
        valid = (scores > (self.spec.min_score if threshold is None else threshold)) & has_area(corners)
        return ScoredBoxes(corners, classes, valid, scores)

    def take_weights(self, trained: Self, same_class: Sequence[int | None]) -> None:
        """A class that the trained model knows keeps its row in every class layer, and so does "no object"."""
        weights = trained.state_dict()
        for name, own in self.state_dict().items():
            if matches(name, self.class_layers):
                rows, known = [*same_class, -1][: len(own)], weights[name]
                weights[name] = torch.stack([own[i] if row is None else known[row] for i, row in enumerate(rows)])
        self.load_state_dict(weights)

    def stored_weights(self) -> dict[str, Tensor]:
        state = self.network.state_dict()
        return {name: state[key] for key, name in stored_names(self.network).items()}

    def load_stored_weights(self, weights: Mapping[str, Tensor]) -> None:
        names = stored_names(self.network)
        if different := sorted(weights.keys() ^ set(names.values())):
            writer = self.spec.network.get("transformers_version")
            raise InputError(
                f"its weights are not those that transformers {library().__version__} expects: {quoted(different)} "
                f"differ. Copy the file again, or install transformers=={writer}, which wrote it."
            )
        self.network.load_state_dict({key: weights[name] for key, name in names.items()})
