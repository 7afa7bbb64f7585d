"""From a spec to a detector of its family."""

from importlib import import_module

import torch

from acclimate.config import AnySpec
from acclimate.models.backbones.pretrained import Weights
from acclimate.models.protocol import Detector

# By name, so that nobody waits for, or has to install, the libraries of another family.
_CLASSES = {"rcnn": "FasterRcnn", "yolo": "Yolo", "detr": "Detr", "classifier": "Classifier"}


def build_detector(spec: AnySpec, classes: int, seed: int = 0, backbone_weights: Weights | None = None) -> Detector:
    is_gaussian = spec.family == "rcnn" and spec.gaussian
    module, name = ("gaussian", "GaussianRcnn") if is_gaussian else ("model", _CLASSES[spec.family])
    family = getattr(import_module(f"acclimate.models.{spec.family}.{module}"), name)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        detector = family(spec, classes, backbone_weights)
    detector.class_count = classes
    return detector
