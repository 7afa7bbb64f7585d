"""FID: the Fréchet distance between two sets of images, in the pooled features of an ImageNet network."""

from collections.abc import Iterable
from itertools import batched

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from PIL import Image

from acclimate.data.images import decode
from acclimate.data.messages import Notify
from acclimate.data.prefetching import prefetched
from acclimate.data.records import ImageSet
from acclimate.errors import InputError
from acclimate.evaluation.features import Moments
from acclimate.models.backbones.pretrained import downloaded
from acclimate.translation.networks import Generator
from acclimate.translation.pictures import copies_of, workers_for

GPU_NETWORK, CPU_NETWORK = "inception_v3.tv_in1k", "resnet18.tv_in1k"
# Others see images at the size that they were trained on.
_SIDES = {CPU_NETWORK: 112}
_BATCH = 16


class FeatureNetwork:
    def __init__(self, name: str, device: torch.device) -> None:
        try:
            self.net = downloaded(name)
        except Exception as error:  # The hub's client raises errors of several libraries, with no common base.
            raise InputError(
                f"Could not get timm's '{name}' for FID: {error}\nCheck the name and the network, "
                "or keep the last epoch with --fid-network none."
            ) from error
        self.name, self.device = name, device
        self.net.to(device, memory_format=torch.channels_last).eval()
        known = timm.data.resolve_model_data_config(self.net)
        self.side = _SIDES.get(name, known["input_size"][-1])
        self.mean, self.deviation = (255 * torch.tensor(known[key], device=device) for key in ("mean", "std"))

    def of_originals(self, images: ImageSet) -> Moments:
        return self._moments(prefetched(lambda path: self._resized(decode(path)), images.paths, workers_for(images)))

    def of_copies(self, generator: Generator, images: ImageSet) -> Moments:
        """Of the very pixels that would be written."""
        return self._moments(copies_of(generator, images, lambda _, copy: self._resized(copy)))

    def _resized(self, image: Image.Image) -> NDArray[np.float32]:
        """As clean-fid does: Pillow's bicubic filter on floating-point channels, with no rounding."""
        size = self.side, self.side
        channels = [image.getchannel(c).convert("F").resize(size, Image.Resampling.BICUBIC) for c in "RGB"]
        return np.dstack([np.asarray(channel) for channel in channels]).clip(0, 255)

    @torch.no_grad()
    def _moments(self, pictures: Iterable[NDArray[np.float32]]) -> Moments:
        moments = Moments()
        for batch in batched(pictures, _BATCH, strict=False):
            pixels = (torch.from_numpy(np.stack(batch)).to(self.device) - self.mean) / self.deviation
            moments += Moments.of(self.net(pixels.permute(0, 3, 1, 2)))
        return moments


def choose_network(name: str, device: torch.device, notify: Notify) -> FeatureNetwork | None:
    """`name` is a timm name, none, or auto, which does without FID where the weights cannot be had."""
    if name != "auto":
        return None if name == "none" else FeatureNetwork(name, device)
    usual = GPU_NETWORK if device.type == "cuda" else CPU_NETWORK
    try:
        return FeatureNetwork(usual, device)
    except InputError:
        notify(f"The weights of timm's {usual} could not be downloaded, so there is no FID and the last epoch is kept.")
        return None


def sample_of(images: ImageSet, most: int) -> ImageSet:
    """Evenly spread, and the same for every epoch."""
    return images.take(np.linspace(0, len(images) - 1, min(most, len(images))).round().astype(int).tolist())
