"""Reading a transformers checkpoint from the Hugging Face hub or a folder. None of its code is ever run."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor

from acclimate.config.detr import DetrSpec
from acclimate.data.messages import quoted
from acclimate.errors import InputError
from acclimate.models.backbones.pretrained import Colour
from acclimate.models.detr.description import config_for, config_of, described, library
from acclimate.models.detr.kinds import KINDS


def network_of(name: str) -> dict[str, Any]:
    return described(config_of(_config_file(name), f"hf:{name}: config.json"))


def class_names(name: str) -> list[str]:
    """In the order of the logits."""
    labels = _config_file(name).get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}  # transformers' default
    if not isinstance(labels, dict) or set(labels) != {str(index) for index in range(len(labels))}:
        raise InputError(f"hf:{name}: id2label in config.json must number the classes from 0, with no gaps.")
    return [str(labels[str(index)]) for index in range(len(labels))]


def pixel_statistics(name: str, model_type: str) -> tuple[Colour, Colour]:
    """The mean and deviation, on the scale of 0 to 255, that have the effect of the repository's image processor."""
    rules = _json_file(name, "preprocessor_config.json") or {}
    factor = rules.get("rescale_factor", 1 / 255) if rules.get("do_rescale", True) else 1
    mean, deviation = rules.get("image_mean") or IMAGENET_DEFAULT_MEAN, rules.get("image_std") or IMAGENET_DEFAULT_STD
    if not rules.get("do_normalize", KINDS[model_type].normalises):
        mean, deviation = 0, 1
    try:
        both = np.stack([np.broadcast_to(mean, 3), np.broadcast_to(deviation, 3)]) / factor
    except (TypeError, ValueError) as error:
        raise InputError(f"hf:{name}: its image_mean and image_std must each hold three numbers.") from error
    return tuple(both[0].round(4).tolist()), tuple(both[1].round(4).tolist())


def weights_of(name: str, spec: DetrSpec, classes: int) -> dict[str, Tensor]:
    """Under the names of the installed transformers, which translates those of older versions."""
    config = config_for(spec, classes)
    try:
        with _quiet():
            network, report = library().AutoModelForObjectDetection.from_pretrained(
                name,
                config=config,
                dtype=torch.float32,
                trust_remote_code=False,
                weights_only=True,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
            )
    except Exception as error:  # The hub's client, safetensors and torch raise errors with no common base.
        raise InputError(
            f"hf:{name}: could not read its weights: {error}\nCheck the network and that it has a model.safetensors."
        ) from error
    faults = {
        "missing": report["missing_keys"],
        "unexpected": [key for key in report["unexpected_keys"] if not key.endswith("num_batches_tracked")],
        "of another shape": [key for key, *_ in report["mismatched_keys"]],
    }
    if found := [f"{fault}: {quoted(sorted(keys))}" for fault, keys in faults.items() if keys]:
        raise InputError(
            f"hf:{name}: its weights do not fit its configuration ({'; '.join(found)}). "
            "Use a whole checkpoint for object detection, and leave detector.network and detector.queries as they are."
        )
    return network.state_dict()


def _config_file(name: str) -> dict[str, Any]:
    if (content := _json_file(name, "config.json")) is None:
        raise InputError(f"hf:{name} has no config.json. Name a repository, or a folder that save_pretrained wrote.")
    return content


def _json_file(name: str, file: str) -> dict[str, Any] | None:
    """None if the folder or repository is there, but has no such file."""
    library()
    path = Path(name, file) if Path(name).is_dir() else _downloaded(name, file)
    if path is None or not path.is_file():
        return None
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a JSON object ({error}). Save or download the model again.") from error


def _downloaded(name: str, file: str) -> Path | None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    try:
        return Path(hf_hub_download(name, file))
    except RemoteEntryNotFoundError:
        return None
    except Exception as error:  # The hub's client raises errors of several libraries, with no common base.
        raise InputError(
            f"hf:{name} is not a folder, and its {file} could not be downloaded: {error}\n"
            "Check the name and the network, or download the repository elsewhere and pass hf:FOLDER."
        ) from error


@contextmanager
def _quiet() -> Iterator[None]:
    """transformers' report would say that it fills the gaps with random weights, which is refused here."""
    logging = library().logging
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
