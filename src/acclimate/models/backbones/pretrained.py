"""What timm knows of a network by its name: its outline, its pixel statistics and its ImageNet weights."""

import inspect
import json
from collections.abc import Mapping
from functools import cache
from typing import Any

import timm
import torch
from huggingface_hub import constants as hub_settings
from torch import Tensor

from acclimate.errors import InputError, did_you_mean

Weights = Mapping[str, Tensor]
Colour = tuple[float, float, float]

# Transformers take one image size unless they are told otherwise, each kind by another keyword.
_ANY_SIZE = {"dynamic_img_size": True, "strict_img_size": False}

# Some mirrors advise a timeout of decades. Past 24 days, it overflows the wait for a connection and no download starts.
hub_settings.HF_HUB_ETAG_TIMEOUT = min(hub_settings.HF_HUB_ETAG_TIMEOUT, 24 * 60 * 60)


def create(name: str, **options: Any) -> Any:
    """With random weights, unless the options bring some. The tag after a dot only names weights, and is ignored."""
    architecture = name.split(".")[0]
    if not timm.is_model(architecture) or ":" in name:
        remedy = did_you_mean(architecture, timm.list_models()) or " Try one such as resnet34."
        raise InputError(f"--model or detector.backbone: timm has no model '{name}'.{remedy}")
    try:
        return timm.create_model(architecture, **options)
    except (TypeError, RuntimeError, AssertionError, ValueError) as error:
        raise InputError(
            f"timm cannot build '{name}' as a backbone: {error}\nChoose another, or check its options."
        ) from error


def outline(name: str, **options: Any) -> Any:
    """The whole network without its classifier, with shapes but no values. Callers share it, and only read it."""
    return _outline(name, json.dumps(options, default=str))


@cache
def _outline(name: str, options: str) -> Any:
    with torch.device("meta"):
        return create(name, num_classes=0, **json.loads(options))


def for_any_size(net: Any) -> dict[str, bool]:
    accepted = {keyword for kind in type(net).__mro__ for keyword in inspect.signature(kind).parameters}
    return {keyword: value for keyword, value in _ANY_SIZE.items() if keyword in accepted}


def pixel_statistics(name: str) -> tuple[Colour, Colour]:
    """The RGB mean and deviation, from 0 to 255, that the network's weights expect."""
    outline(name)
    try:
        known = timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        tags = ", ".join(timm.list_pretrained(name.split(".")[0] + ".*")[:5])
        raise InputError(f"detector.backbone: timm has no weights called '{name}'. It has: {tags}.") from error
    mean, deviation = ([round(255 * value, 4) for value in values] for values in (known.mean, known.std))
    return (mean[0], mean[1], mean[2]), (deviation[0], deviation[1], deviation[2])


def downloaded(name: str) -> Any:
    """With its weights from the Hugging Face cache, or downloaded into it, and without its classifier."""
    return timm.create_model(name, pretrained=True, num_classes=0)


def imagenet_weights(name: str) -> dict[str, Tensor]:
    try:
        return downloaded(name).state_dict()
    except Exception as error:  # The hub's client raises errors of several libraries, with no common base.
        raise InputError(
            f"Could not get the ImageNet weights of '{name}': {error}\nCheck the name and the network, or download "
            f"model.safetensors from huggingface.co/timm/{name} elsewhere and pass it with --weights FILE."
        ) from error


def without_classifier(weights: Weights, net: Any, name: str) -> dict[str, Tensor]:
    """Weights in timm's layout, checked to be exactly those of `net`."""
    classifier = net.pretrained_cfg.get("classifier") or ()
    heads = tuple(f"{layer}." for layer in ([classifier] if isinstance(classifier, str) else classifier))
    shapes = {key: tensor.shape for key, tensor in net.state_dict().items()}
    kept = {key: tensor for key, tensor in weights.items() if key in shapes or not key.startswith(heads)}
    counters = {key: torch.tensor(0) for key in shapes if key.endswith("num_batches_tracked")}
    if {key: tensor.shape for key, tensor in (counters | kept).items()} != shapes:
        raise InputError(f"--weights: the file does not hold the weights of timm's {name}.")
    return counters | kept
