"""Setting up a classifier."""

import numpy as np
import timm
from torch.nn.modules.batchnorm import _BatchNorm

from acclimate.config import ClassifierSpec
from acclimate.config.base import LARGEST_SIDE
from acclimate.data.records import LabelledSet
from acclimate.errors import InputError, did_you_mean
from acclimate.job.facts import BoxFacts
from acclimate.job.settings import Settings
from acclimate.models.backbones.pretrained import outline, pixel_statistics
from acclimate.models.classifier.body import takes_size

# torchvision's weights are those of the literature. timm's own default for a ResNet is slow to fine-tune with SGD.
_PREFERRED_TAG = "tv_in1k"
_SMALLEST_SIZE = 64


def _spec(settings: Settings) -> ClassifierSpec:
    spec = settings.config.detector
    assert isinstance(spec, ClassifierSpec)
    return spec


def prepare(settings: Settings, device_type: str) -> None:
    spec = _spec(settings)
    name = spec.backbone
    if not timm.is_model(name.split(".")[0]):
        hint = did_you_mean(name, timm.list_models()) or " Try resnet18, resnet50 or convnext_tiny."
        raise InputError(
            f"--model: there is no '{name}', neither as a model file or run folder nor among timm's networks.{hint}"
        )
    if f"{name}.{_PREFERRED_TAG}" in timm.list_pretrained(f"{name}.*"):
        name = f"{name}.{_PREFERRED_TAG}"
        settings.replace_preset("detector.backbone", name)
    mean, deviation = pixel_statistics(name)
    has_norms = any(isinstance(module, _BatchNorm) for module in outline(name, **spec.backbone_options).modules())
    settings.add_preset({"detector.pixel_mean": mean, "detector.pixel_std": deviation})
    settings.replace_preset("detector.has_batch_norms", has_norms)


def derive_image_size(settings: Settings, source: LabelledSet) -> None:
    spec = _spec(settings)
    usual = _usual_size(spec)
    own = int(np.clip(32 * round(np.median(source.images.sizes.min(1)) / 32), _SMALLEST_SIZE, usual))
    reason = f"the images' own, up to the {usual} that the network was made for"
    if settings.is_open("image_size"):
        settings.derive("image_size", own if takes_size(spec, own) else usual, reason)
    require_size(settings)
    longest = min(LARGEST_SIDE, 4 * settings.config.image_size)
    settings.derive("max_side", longest, "a longer image is held at a lower resolution")


def require_size(settings: Settings) -> None:
    spec, size = _spec(settings), settings.config.image_size
    if not takes_size(spec, size):
        raise InputError(f"{spec.backbone} does not take images of {size} px. Use --image-size {_usual_size(spec)}.")


def _usual_size(spec: ClassifierSpec) -> int:
    return (timm.get_pretrained_cfg(spec.backbone) or timm.models.PretrainedCfg()).input_size[1]


def derive(settings: Settings, boxes: BoxFacts, new_detector: bool) -> None:
    """Nothing in a classifier follows from the sizes of objects."""
