"""A network's description: its transformers config as plain data, which names no class and nothing to download."""

import copy
import importlib
import json
from collections.abc import Mapping
from functools import cache
from typing import Any

import timm
from timm.models.resnet import ResNet

from acclimate.config.detr import DetrSpec
from acclimate.errors import InputError
from acclimate.models.backbones.pretrained import outline
from acclimate.models.detr.kinds import KINDS
from acclimate.models.protocol import matches

# These belong to one checkpoint, or name code or kernels to fetch, and say nothing about the network.
_LEFT_OUT = (
    *("id2label", "label2id", "num_labels", "architectures", "*dtype", "_name_or_path"),
    *("auto_map", "custom_*", "*_implementation*", "quantization_config"),
)


def library() -> Any:
    """transformers, once it is known that the solver of the matching is there too."""
    try:
        importlib.import_module("scipy")
        return importlib.import_module("transformers")
    except ImportError as error:
        raise InputError(
            f"DETR models need transformers and scipy ({error}). Install them: pip install transformers scipy"
        ) from error


def config_of(description: Mapping[str, Any], place: str) -> Any:
    """The transformers config. `place` is where the user would find the description."""
    model_type = description.get("model_type")
    if model_type not in list(KINDS):
        raise InputError(f"{place}: the model type '{model_type}' is not supported. Use one of {', '.join(KINDS)}.")
    config_class = library().CONFIG_MAPPING[model_type]
    try:
        config = config_class(**copy.deepcopy(_cleaned(description)))
    except Exception as error:  # Its checks raise errors of several libraries, with no common base.
        raise InputError(f"{place}: transformers refuses this configuration. Correct it.\n{error}") from error
    if getattr(config, "two_stage", False):
        raise InputError(f"{place}: two-stage Deformable DETR is not supported. Use a single-stage one, or RT-DETR.")
    name = backbone_name(config)
    if config.backbone_config.model_type == "timm_backbone" and (":" in name or not timm.is_model(name)):
        raise InputError(f"{place}: timm has no backbone '{name}'. Try one such as resnet50.")
    return config


def config_for(spec: DetrSpec, classes: int) -> Any:
    config = config_of(spec.network, "detector.network")
    config.update({"num_labels": classes, "num_queries": spec.queries or config.num_queries})
    return config


def described(config: Any) -> dict[str, Any]:
    """Every value is spelt out, so that a change in transformers' defaults cannot change a stored model."""
    return _cleaned(json.loads(config.to_json_string()))


def _cleaned(description: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in description.items() if not matches(str(key), _LEFT_OUT)}
    return {key: _cleaned(value) if isinstance(value, Mapping) else value for key, value in kept.items()}


def backbone_name(config: Any) -> str:
    """timm's name of the network, or else its model type in transformers."""
    backbone = config.backbone_config
    return str(backbone.backbone if backbone.model_type == "timm_backbone" else backbone.model_type)


@cache
def is_timm_resnet(name: str) -> bool:
    return ":" not in name and timm.is_model(name) and isinstance(outline(name), ResNet)
