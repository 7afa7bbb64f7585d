"""CycleGAN's residual generator and patch discriminator. Images are [N, 3, H, W], from -1 to 1."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.translation.settings import PAPER_CROP, Networks


class _InstanceNorm(nn.Module):
    """As a batch norm of each image. InstanceNorm2d leaves channels-last, and GroupNorm is slow in it on a CPU."""

    def forward(self, maps: Tensor) -> Tensor:
        normed = [F.batch_norm(image, None, None, training=True) for image in maps.split(1)]
        return normed[0] if len(normed) == 1 else torch.cat(normed)


def _mirrored(inputs: int, outputs: int, kernel: int, bias: bool = False) -> nn.Conv2d:
    """Without a bias by default, since the norm after it would remove one."""
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, padding_mode="reflect", bias=bias)


def _initialise(network: nn.Module) -> None:
    for name, parameter in network.named_parameters():
        nn.init.normal_(parameter, std=0.02 if name.endswith("weight") else 0)


class _Block(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(
            _mirrored(width, width, 3), _InstanceNorm(), nn.ReLU(), _mirrored(width, width, 3), _InstanceNorm()
        )

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class Generator(nn.Module):
    """One that gives a change starts as the identity, so a short training is not spent on learning to copy."""

    def __init__(self, spec: Networks) -> None:
        super().__init__()
        self.spec, width = spec, spec.width
        layers = [_mirrored(3, width, 7), _InstanceNorm(), nn.ReLU()]
        for inputs in (width, 2 * width):
            layers += [nn.Conv2d(inputs, 2 * inputs, 3, 2, 1, bias=False), _InstanceNorm(), nn.ReLU()]
        layers += [_Block(4 * width) for _ in range(spec.blocks)]
        for outputs in (2 * width, width):
            layers += [nn.ConvTranspose2d(2 * outputs, outputs, 3, 2, 1, 1, bias=False), _InstanceNorm(), nn.ReLU()]
        self.body, self.last = nn.Sequential(*layers), _mirrored(width, 3, 7, bias=True)
        _initialise(self)
        if spec.output == "change":
            nn.init.zeros_(self.last.weight)

    def forward(self, images: Tensor) -> Tensor:
        """In float32."""
        drawn = self.last(self.body(images)).float().tanh()
        return drawn if self.spec.output == "image" else images + 2 * drawn


class Discriminator(nn.Sequential):
    """Scores patches of 70 pixels, as in the paper, or of 34 where the crop is under half the paper's."""

    def __init__(self, spec: Networks) -> None:
        layers, width = [nn.Conv2d(3, spec.width, 4, 2, 1), nn.LeakyReLU(0.2)], spec.width
        for stride in (2, 2, 1) if 2 * spec.crop >= PAPER_CROP else (2, 1):
            layers += [nn.Conv2d(width, 2 * width, 4, stride, 1, bias=False), _InstanceNorm(), nn.LeakyReLU(0.2)]
            width *= 2
        super().__init__(*layers, nn.Conv2d(width, 1, 4, 1, 1))
        _initialise(self)


def pair[Network: (Generator, Discriminator)](
    kind: type[Network], spec: Networks, device: torch.device
) -> list[Network]:
    """One for the source's images, and one for the target's."""
    return [kind(spec).to(device, memory_format=torch.channels_last) for _ in range(2)]  # type: ignore[call-overload]
