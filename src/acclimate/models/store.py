"""The model file: weights as safetensors, and in its metadata all else that is needed to use them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import safetensors.torch
import torch
from pydantic import ValidationError, model_validator
from safetensors import SafetensorError, safe_open

from acclimate.config import AnySpec, Precision, Section, Side, StageName, Task
from acclimate.config.base import Share
from acclimate.data.images import DEPTH_RULE
from acclimate.data.records import Category
from acclimate.errors import InputError
from acclimate.files import atomic_write
from acclimate.models.families import build_detector
from acclimate.models.protocol import Detector

FORMAT_VERSION = 3
MODEL_FILE = "model.safetensors"


class Architecture(Section):
    name: str
    spec: AnySpec

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, values: Any) -> Any:
        """It named the family beside the spec, and not in it."""
        return {key: v for key, v in values.items() if key != "family"} if isinstance(values, dict) else values


class Preprocessing(Section):
    """Upright RGB, resized to a short side of `image_size` and a long one of at most `max_side`.

    With a `crop_share`, the short side goes to `image_size` over that, and the centre square of `image_size` is kept.
    With a `tile`, a larger image is cut into tiles of that side, and all are scaled by `image_size` / it.
    """

    image_size: Side
    max_side: Side
    resize: Literal["pillow-bilinear", "torch-bilinear"] = "pillow-bilinear"
    canvas: Literal["multiple-of-32", "exact", "square"] = "multiple-of-32"
    crop_share: Share | None = None
    tile: Side | None = None
    depth_rule: str = DEPTH_RULE


class Origin(Section):
    method: str
    stage: StageName | Literal["imported"]
    step: int


class ModelInfo(Section):
    """`threshold` is the score with the best F1 on source validation, if the model had such a set.

    `source_side` is the median short side of the source's images, in original pixels. `precision` is that of
    training, which the weights are thus known to bear.
    """

    architecture: Architecture
    classes: tuple[Category, ...]
    preprocessing: Preprocessing
    origin: Origin
    threshold: Share | None = None
    source_side: int | None = None
    precision: Precision = "fp32"

    @property
    def task(self) -> Task:
        return self.architecture.spec.task

    def build(self, seed: int = 0) -> Detector:
        """A detector of this shape, with random weights."""
        return build_detector(self.architecture.spec, len(self.classes), seed)


@dataclass(frozen=True)
class StoredModel:
    detector: Detector
    info: ModelInfo


def save_model(model: StoredModel, path: Path) -> None:
    weights = {name: tensor.cpu().contiguous() for name, tensor in model.detector.stored_weights().items()}
    _write(weights, model.info, path)


def rewrite_info(path: Path, **changes: Any) -> ModelInfo:
    """Change what a model file says of itself, and keep its weights."""
    weights, metadata = read_safetensors(path)
    info = _info_in(metadata).model_copy(update=changes)
    _write(weights, info, path)
    return info


def _info_in(metadata: dict[str, str]) -> ModelInfo:
    return ModelInfo.model_validate(
        {key: json.loads(metadata[key]) for key in ModelInfo.model_fields if key in metadata}
    )


def _write(weights: dict[str, torch.Tensor], info: ModelInfo, path: Path) -> None:
    metadata = {"format_version": FORMAT_VERSION, **info.model_dump(mode="json")}
    with atomic_write(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(weights, {k: json.dumps(v) for k, v in metadata.items()}))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """A file, or a run folder's model."""
    file = path / MODEL_FILE if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"{file}: no such file. Pass a model file, or the folder of a finished run.")
    try:
        with safe_open(file, "pt") as opened:
            yield opened
    except (SafetensorError, OSError) as error:
        raise InputError(
            f"{file}: not a whole safetensors file ({error}). Pass a run's {MODEL_FILE}, or convert another "
            "library's checkpoint with `acclimate import`."
        ) from error


def read_safetensors(path: Path) -> tuple[dict[str, torch.Tensor], dict[str, str]]:
    """The tensors and the metadata."""
    with _opened(path) as opened:
        names = opened.keys()
        return {name: opened.get_tensor(name) for name in names}, opened.metadata() or {}


def tensor_names(path: Path) -> list[str]:
    with _opened(path) as opened:
        return opened.keys()


def architecture_name(path: Path) -> str | None:
    """None for a file that is not a model of ours."""
    with _opened(path) as opened:
        return json.loads((opened.metadata() or {}).get("architecture", "{}")).get("name")


def saved_by_us(path: Path) -> bool:
    with _opened(path) as opened:
        return _is_ours(opened.metadata() or {})


def _is_ours(metadata: dict[str, str]) -> bool:
    required = (name for name, field in ModelInfo.model_fields.items() if field.is_required())
    return {"format_version", *required} <= metadata.keys()


def load_model(path: Path) -> StoredModel:
    weights, metadata = read_safetensors(path)
    if not _is_ours(metadata):
        raise InputError(f"{path}: not an Acclimate model. Pass a run's {MODEL_FILE}.")
    if metadata["format_version"] not in map(str, range(1, FORMAT_VERSION + 1)):
        raise InputError(f"{path}: model format {metadata['format_version']} needs a newer Acclimate. Upgrade it.")
    try:
        info = _info_in(metadata)
        if info.preprocessing.depth_rule != DEPTH_RULE:
            raise InputError("its rule for 16-bit images needs a newer Acclimate. Upgrade it.")
        detector = info.build()
        detector.load_stored_weights(weights)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (ValidationError, json.JSONDecodeError, RuntimeError) as error:
        raise InputError(f"{path}: the model file is damaged. Copy it again from its run.\n{error}") from error
    return StoredModel(detector.eval(), info)
