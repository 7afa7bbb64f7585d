"""What differs between the supported model types. `network` is always a transformers model for object detection."""

import math
from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from acclimate.models.detr.layers import Float32Linear, SinePositions, ToFloat32
from acclimate.models.detr.scoring import Focal, Scoring, Softmax, Varifocal

_PRIOR_LOGIT = -math.log(99)

Prediction = tuple[Tensor, Tensor, list[Tensor]]


class Kind(ABC):
    scoring: Scoring
    # Whether the image processor normalises, where a repository does not say.
    normalises = True
    # Otherwise the encoder proposes the queries, and no weight depends on their number.
    learns_queries = True

    @abstractmethod
    def prepare(self, network: Any) -> None:
        """Share the heads that the model shares, and keep its coordinates in float32."""

    @abstractmethod
    def predict(self, network: Any, pixels: Tensor, inside: Tensor, sizes: Tensor, strides: list[int]) -> Prediction:
        """The logits, boxes and maps of `Queries`, from normalised pixels and the mask [N, H, W] of their images."""

    def levels(self, config: Any, of_backbone: list[int]) -> tuple[list[int], int]:
        """The strides of the encoder's maps, given those of the backbone's, and their width."""
        extra = getattr(config, "num_feature_levels", 1) - len(of_backbone)
        strides = of_backbone + [of_backbone[-1] * 2 ** (level + 1) for level in range(extra)]
        return strides if extra >= 0 else strides[-1:], config.d_model


class PlainDetr(Kind):
    scoring = Softmax()

    def prepare(self, network: Any) -> None:
        _end_in_float32(network.bbox_predictor)

    def predict(self, network: Any, pixels: Tensor, inside: Tensor, sizes: Tensor, strides: list[int]) -> Prediction:
        # transformers' `auxiliary_loss` would feed each layer's normalised output to the next, and so change the model.
        result = network.model(pixels, inside, output_hidden_states=True)
        earlier = [network.model.decoder.layernorm(state) for state in result.decoder_hidden_states[1:-1]]
        states = torch.stack([*earlier, result.last_hidden_state])
        maps = _as_maps(result.encoder_last_hidden_state, pixels, strides)
        return network.class_labels_classifier(states), network.bbox_predictor(states).sigmoid(), maps


class DeformableDetr(Kind):
    scoring = Focal()

    def prepare(self, network: Any) -> None:
        model = network.model
        self._initialise(network)
        model.reference_points = Float32Linear(model.reference_points)
        _give_float32(model.input_proj)
        for head in network.bbox_embed:
            _end_in_float32(head)
        if network.config.with_box_refine:
            model.decoder.bbox_embed = network.bbox_embed
        else:
            layers = network.config.decoder_layers
            network.class_embed = nn.ModuleList([network.class_embed[0]] * layers)
            network.bbox_embed = nn.ModuleList([network.bbox_embed[0]] * layers)

    @torch.no_grad()
    def _initialise(self, network: Any) -> None:
        """The paper's start. In transformers', every query is at the image's centre and scores 0.5 for every class."""
        model = network.model
        nn.init.normal_(model.query_position_embeddings.weight)
        for part in (model.input_proj, model.encoder, model.decoder):
            for name, weight in part.named_parameters():
                if weight.ndim > 1 and "sampling_offsets" not in name and "attention_weights" not in name:
                    nn.init.xavier_uniform_(weight)
        for classifier, head in zip(network.class_embed, network.bbox_embed, strict=True):
            classifier.bias.fill_(_PRIOR_LOGIT)
            head.layers[-1].weight.zero_()
        network.bbox_embed[0].layers[-1].bias[2:] = -2

    def predict(self, network: Any, pixels: Tensor, inside: Tensor, sizes: Tensor, strides: list[int]) -> Prediction:
        result = network.model(pixels, inside)
        states = result.intermediate_hidden_states.unbind(1)
        references = [result.init_reference_points, *result.intermediate_reference_points.unbind(1)[:-1]]
        # A reference is a point or, once refined, a whole box.
        starts = [nn.functional.pad(r.logit(1e-5), (0, 4 - r.shape[-1])) for r in references]
        logits = [classifier(state) for classifier, state in zip(network.class_embed, states, strict=True)]
        deltas = [head(state) for head, state in zip(network.bbox_embed, states, strict=True)]
        maps = _as_maps(result.encoder_last_hidden_state, pixels, strides)
        return torch.stack(logits), (torch.stack(starts) + torch.stack(deltas)).sigmoid(), maps


class RtDetr(Kind):
    scoring = Varifocal()
    normalises = False
    learns_queries = False

    def prepare(self, network: Any) -> None:
        _give_float32(network.model.decoder_input_proj)
        for layer in network.model.encoder.aifi:
            layer.position_embedding = SinePositions(layer.position_embedding)

    def predict(self, network: Any, pixels: Tensor, inside: Tensor, sizes: Tensor, strides: list[int]) -> Prediction:
        """These models ignore the mask, so their boxes are in shares of the canvas. The first layer is the encoder."""
        height, width = pixels.shape[2:]
        margin = _room_for_queries(height, width, strides, network.config.num_queries)
        if torch.compiler.is_exporting() or margin:
            pixels = nn.functional.pad(pixels, (0, margin, 0, margin))
        result = network.model(pixels)
        logits = torch.cat([result.enc_topk_logits[None], result.intermediate_logits.transpose(0, 1)])
        boxes = torch.cat([result.enc_topk_bboxes[None], result.intermediate_reference_points.transpose(0, 1)])
        to_image = torch.stack([pixels.shape[3] / sizes[:, 1], pixels.shape[2] / sizes[:, 0]], 1)
        encoded = zip(result.encoder_last_hidden_state, strides, strict=True)
        maps = [level[:, :, : height // stride, : width // stride] for level, stride in encoded]
        return logits, boxes * to_image.repeat(1, 2)[:, None], maps

    def levels(self, config: Any, of_backbone: list[int]) -> tuple[list[int], int]:
        return of_backbone, config.encoder_hidden_dim


class DFine(RtDetr):
    def prepare(self, network: Any) -> None:
        super().prepare(network)
        del network.class_embed, network.bbox_embed  # Only the decoder's own copies ever run.


KINDS: dict[str, Kind] = {
    "detr": PlainDetr(),
    "deformable_detr": DeformableDetr(),
    "rt_detr": RtDetr(),
    "rt_detr_v2": RtDetr(),
    "d_fine": DFine(),
}


def _end_in_float32(head: Any) -> None:
    head.layers[-1] = Float32Linear(head.layers[-1])


def _give_float32(projections: nn.ModuleList) -> None:
    """Each is a sequence of layers, or an identity."""
    for level, projection in enumerate(projections):
        projections[level] = nn.Sequential(*projection.children(), ToFloat32())


def _as_maps(tokens: Tensor, pixels: Tensor, strides: list[int]) -> list[Tensor]:
    """The encoder's [N, tokens, C] as a map for each level."""
    shapes = [[-(-side // stride) for side in pixels.shape[2:]] for stride in strides]
    levels = tokens.transpose(1, 2).split([height * width for height, width in shapes], 2)
    return [level.unflatten(2, shape) for level, shape in zip(levels, shapes, strict=True)]


def _room_for_queries(height: int, width: int, strides: list[int], queries: int) -> Any:
    """The rows and columns to add to a canvas so that its feature maps have a place for every query.

    It is an int, which is symbolic in an export.
    """
    step = max(strides)
    enough = math.ceil(math.sqrt(queries / sum((step // s) ** 2 for s in strides)))
    places = (sum(((height + n * step) // s) * ((width + n * step) // s) for s in strides) for n in range(enough))
    # Margins that are too small are counted, not searched, so that an exported graph can do the same.
    return step * sum(torch.sym_min(1, torch.sym_max(0, queries - count)) for count in places)
