"""The names of weights in a model file. They are those of published checkpoints, which outlast transformers' own."""

from typing import Any

import torch


def stored_names(network: Any) -> dict[str, str]:
    """For each key of the network's state, the name that `save_pretrained` gives it. Shared weights share a name."""
    from transformers.core_model_loading import revert_weight_conversion

    state = network.state_dict(keep_vars=True)
    first: dict[int, int] = {}
    owners = {key: first.setdefault(id(tensor), place) for place, (key, tensor) in enumerate(state.items())}
    places = {key: torch.tensor(place) for place, key in enumerate(state)}
    published = {int(place): name for name, place in revert_weight_conversion(network, places).items()}
    return {key: published[place] for key, place in owners.items()}
