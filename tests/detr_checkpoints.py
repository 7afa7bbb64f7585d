"""Tiny random checkpoints, which transformers itself builds and saves."""

import copy

import torch
import transformers
from families.detr import NETWORKS, spread

from acclimate.job.settings import Settings
from acclimate.job.start import apply_model

CLASSES = ("green", "N/A", "Red", "N/A")


def save_checkpoint(name, folder, **processing):
    """Returns the network and its image processor."""
    description = copy.deepcopy(NETWORKS[name])
    model_type = description.pop("model_type")
    config = transformers.AutoConfig.for_model(model_type, **description, id2label=dict(enumerate(CLASSES)))
    # As in the published checkpoints, only a Deformable DETR that does not refine has one head for all layers.
    config.tie_word_embeddings = name == "deformable"
    network = transformers.AutoModelForObjectDetection.from_config(config)
    spread(network, torch.Generator().manual_seed(0))
    for heads in ("class_embed", "bbox_embed"):
        if getattr(network.model.decoder, heads, None) is not None and hasattr(network, heads):
            getattr(network, heads).load_state_dict(getattr(network.model.decoder, heads).state_dict())
    network.config.tie_word_embeddings = True
    network.save_pretrained(folder)
    kinds = {"detr": "Detr", "deformable_detr": "DeformableDetr"}
    processor = getattr(transformers, f"{kinds.get(model_type, 'RTDetr')}ImageProcessor")(**processing)
    processor.save_pretrained(folder)
    return network.eval(), processor


def published(name, **given):
    """The model that a run of `hf:name` starts from."""
    settings = Settings({"source": "unused", "method": "source-only", "model": f"hf:{name}", **given})
    return apply_model(settings, "cpu").stored
