"""The model file: weights as safetensors, and in its metadata all else that is needed to use them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import safetensors.torch
import torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from acclimate.config import RcnnSpec, Section, Side, StageName
from acclimate.data.images import DEPTH_RULE
from acclimate.data.records import Category
from acclimate.errors import InputError
from acclimate.files import atomic_write
from acclimate.models.protocol import Detector
from acclimate.models.rcnn.model import FasterRcnn

FORMAT_VERSION = 1
MODEL_FILE = "model.safetensors"


class Architecture(Section):
    name: str
    family: Literal["rcnn"] = "rcnn"
    spec: RcnnSpec


class Preprocessing(Section):
    """Upright RGB, resized to a short side of `image_size` and a long one of at most `max_side`."""

    image_size: Side
    max_side: Side
    resize: Literal["pillow-bilinear"] = "pillow-bilinear"
    depth_rule: str = DEPTH_RULE


class Origin(Section):
    method: str
    stage: StageName
    step: int


class ModelInfo(Section):
    architecture: Architecture
    classes: tuple[Category, ...]
    preprocessing: Preprocessing
    origin: Origin


@dataclass(frozen=True)
class StoredModel:
    detector: Detector
    info: ModelInfo


def build_detector(info: ModelInfo, seed: int = 0, backbone_weights: dict[str, torch.Tensor] | None = None) -> Detector:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return FasterRcnn(info.architecture.spec, len(info.classes), backbone_weights)


def save_model(model: StoredModel, path: Path) -> None:
    weights = {name: tensor.cpu().contiguous() for name, tensor in model.detector.state_dict().items()}
    metadata = {"format_version": FORMAT_VERSION, **model.info.model_dump(mode="json")}
    with atomic_write(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(weights, {k: json.dumps(v) for k, v in metadata.items()}))


def read_safetensors(path: Path) -> tuple[dict[str, torch.Tensor], dict[str, str]]:
    """The tensors and metadata of a file, or of a run folder's model."""
    file = path / MODEL_FILE if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"{file}: no such file. Pass a model file, or the folder of a finished run.")
    try:
        with safe_open(file, "pt") as opened:
            names = opened.keys()
            return {name: opened.get_tensor(name) for name in names}, opened.metadata() or {}
    except (SafetensorError, OSError) as error:
        raise InputError(f"{file}: not a whole safetensors file ({error}). Pass a run's {MODEL_FILE}.") from error


def is_ours(metadata: dict[str, str]) -> bool:
    return {"format_version", *ModelInfo.model_fields} <= metadata.keys()


def load_model(path: Path) -> StoredModel:
    weights, metadata = read_safetensors(path)
    if not is_ours(metadata):
        raise InputError(f"{path}: not an Acclimate model. Pass a run's {MODEL_FILE}.")
    if metadata["format_version"] != str(FORMAT_VERSION):
        raise InputError(f"{path}: model format {metadata['format_version']} needs a newer Acclimate. Upgrade it.")
    try:
        info = ModelInfo.model_validate({key: json.loads(metadata[key]) for key in ModelInfo.model_fields})
        if info.preprocessing.depth_rule != DEPTH_RULE:
            raise InputError(f"{path}: its rule for 16-bit images needs a newer Acclimate. Upgrade it.")
        detector = build_detector(info)
        detector.load_state_dict(weights)
    except (ValidationError, json.JSONDecodeError, RuntimeError) as error:
        raise InputError(f"{path}: the model file is damaged. Copy it again from its run.\n{error}") from error
    return StoredModel(detector.eval(), info)
