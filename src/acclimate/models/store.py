"""The model file: weights as safetensors, and in its metadata all else that is needed to use them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from acclimate.data.images import DEPTH_RULE
from acclimate.errors import InputError
from acclimate.files import atomic_write
from acclimate.models.info import ModelInfo
from acclimate.models.protocol import Detector

FORMAT_VERSION = 3
MODEL_FILE = "model.safetensors"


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
