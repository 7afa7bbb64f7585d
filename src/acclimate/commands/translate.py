"""`acclimate translate`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from acclimate.commands.arguments import checked

if TYPE_CHECKING:
    from acclimate.translation.record import TranslationSummary


@checked
def translate(
    *,
    source: Path | str,
    target: Path | str,
    out: Path | str,
    epochs: int | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    crop: int | None = None,
    width: int | None = None,
    blocks: int | None = None,
    output: Literal["image", "change"] | None = None,
    fid_network: str = "auto",
    seed: int = 0,
    device: str = "auto",
    overwrite: bool = False,
) -> TranslationSummary:
    """Train a CycleGAN between two sets of images, and write a copy of each in the look of the other.

    Parameters
    ----------
    source
        Images of one domain: a folder, or a data set, whose labels are then not read.
    target
        Images of the other domain: a folder, or a data set.
    out
        The folder for the copies. The same command goes on with an unfinished one, and reuses a finished one.
    epochs
        Passes over the larger set. Default: 200, but at most 2,000 steps on a CPU.
    steps
        The length in steps instead, each on one image of either set.
    minutes
        A time limit for the whole command. The steps are planned to fit it.
    crop
        The side of the squares that the networks see. Default: 256 on a GPU, 64 on a CPU.
    width
        Channels of the networks' first layers. Default: a quarter of the crop, at most 64.
    blocks
        Residual blocks of a generator. Default: 9 at a crop of 256, and fewer in proportion.
    output
        What a generator draws. An image is only as sharp as the crop; a change is added to the original.
        Default: image from a crop of 256, as in the paper, and change below it.
    fid_network
        The timm network whose FID picks the epoch, or none for the last. auto: Inception-v3, or ResNet-18 on a CPU.
    seed
        The seed of all random choices.
    device
        auto, cpu, cuda or cuda:N.
    overwrite
        Replace the translation in --out.
    """
    started = time.monotonic()
    from acclimate.data.reading import read_images
    from acclimate.data.writers.base import require_outside
    from acclimate.hardware import choose_device
    from acclimate.terminal import notify
    from acclimate.translation.run import checked_options, translate_sets

    options = checked_options(
        steps=steps,
        epochs=epochs,
        minutes=minutes,
        seed=seed,
        crop=crop,
        width=width,
        blocks=blocks,
        output=output,
        fid_network=fid_network,
    )
    chosen = choose_device(device)
    for option, images in (("--source", source), ("--target", target)):
        require_outside("--out", Path(out), Path(images), option)
    sets = read_images(Path(source), notify), read_images(Path(target), notify)
    seconds = None if minutes is None else 60 * minutes - (time.monotonic() - started)
    return translate_sets(*sets, Path(out), seconds=seconds, device=chosen, overwrite=overwrite, **dict(options))
