"""What a network costs: its parameters, and for one image its arithmetic and its time on a CPU."""

import copy
import statistics
import time

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from acclimate.data.batch import Images
from acclimate.models.protocol import Detector

_TIMED_SECONDS, _MOST_TIMED_PASSES = 0.5, 20


def parameters(network: Detector) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


@torch.no_grad()
def flops(network: Detector, image: Images) -> tuple[int, dict[str, int]]:
    """Of convolutions and matrix products, with a multiply-add as two: in all, and by the ends of the layers' paths.

    Under autocast, convolutions take the plain route, which is what published figures count.
    """
    network = copy.deepcopy(network).cpu().eval().requires_grad_(False)  # The counter trips on views of weights.
    with FlopCounterMode(display=False) as counter, torch.autocast("cpu", torch.bfloat16), sdpa_kernel(SDPBackend.MATH):
        network.detect(network.features(image))
    layers = {name.partition(".")[2]: sum(counts.values()) for name, counts in counter.get_flop_counts().items()}
    return counter.get_total_flops(), layers


@torch.no_grad()
def latency(network: Detector, image: Images) -> float:
    """The median seconds from resized pixels to results, in float32. The first pass warms up, and is not counted."""
    seconds: list[float] = []
    while len(seconds) < 2 or (len(seconds) <= _MOST_TIMED_PASSES and sum(seconds[1:]) < _TIMED_SECONDS):
        start = time.perf_counter()
        network.detect(network.features(image))
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])
