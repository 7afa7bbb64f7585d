"""What a kind of device can afford, which bounds the defaults."""

from dataclasses import dataclass

import torch

from acclimate.config import Task

# A GPU takes a quarter of a megapixel at a time for each GB of its memory, and at least four.
_PIXELS_A_GPU_BYTE, _FEWEST_GPU_PIXELS, _CPU_PIXELS = 2**-12, 2**22, 2**19


@dataclass(frozen=True)
class Limits:
    models: dict[Task, str]
    batch_sizes: dict[Task, int]
    usual_image_size: int
    ample_image_size: int
    largest_image_size: int
    most_steps: int


LIMITS = {
    "cpu": Limits(
        models={"detection": "rcnn-small", "classification": "timm:resnet18"},
        batch_sizes={"detection": 4, "classification": 32},
        usual_image_size=320,
        ample_image_size=384,
        largest_image_size=640,
        most_steps=2_000,
    ),
    "cuda": Limits(
        models={"detection": "rcnn-r50", "classification": "timm:resnet50"},
        batch_sizes={"detection": 16, "classification": 64},
        usual_image_size=1024,
        ample_image_size=1024,
        largest_image_size=1024,
        most_steps=10_000,
    ),
}


def micro_batch_pixels(device: torch.device) -> int:
    """Of the images that go through the network at a time."""
    if device.type == "cpu":
        return _CPU_PIXELS
    return max(_FEWEST_GPU_PIXELS, int(_PIXELS_A_GPU_BYTE * torch.cuda.get_device_properties(device).total_memory))
