"""How far apart a detector's features of two sets of images lie, for whole images and for likely objects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from acclimate.data.batch import Images
from acclimate.data.messages import count
from acclimate.data.records import ImageSet
from acclimate.deploy.model import Model
from acclimate.errors import AcclimateError
from acclimate.evaluation.features import Moments, Plane, frechet_distance
from acclimate.models.protocol import Detector
from acclimate.terminal import progress

_PLOTTED = 1500


@dataclass(frozen=True)
class Level:
    """Pairs are the source's and the target's. Without two vectors in each there are no figures and no `points`.

    `chance_distance` lies between two sets that each hold half of the source's images and half of the target's.
    """

    dimensions: int
    vectors: tuple[int, int]
    frechet_distance: float | None = None
    chance_distance: float | None = None
    explained_variance: tuple[float, float] | None = None
    note: str | None = None
    points: tuple[NDArray[np.float64], ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Diagnosis:
    """`levels` has "image" and "instance". The three names are as the user gave them."""

    model: str
    source: str
    target: str
    levels: dict[str, Level]

    def as_dict(self) -> dict[str, Any]:
        levels = {name: {k: v for k, v in vars(level).items() if k != "points"} for name, level in self.levels.items()}
        return {"model": self.model, "source": self.source, "target": self.target, **levels}

    def text(self) -> str:
        lines = [f"{'level':8} {'source':>10} {'target':>10} {'Fréchet distance':>17} {'by chance':>10} {'in plot':>8}"]
        for name, level in self.levels.items():
            distance, chance = (
                "-" if d is None else f"{d:.4g}" for d in (level.frechet_distance, level.chance_distance)
            )
            shown = f"{sum(level.explained_variance):.0%}" if level.explained_variance else "-"
            lines.append(
                f"{name:8} {level.vectors[0]:10,} {level.vectors[1]:10,} {distance:>17} {chance:>10} {shown:>8}"
            )
        lines += [f"At {name} level: {level.note}" for name, level in self.levels.items() if level.note]
        return "\n".join([*lines, "The distances describe this model. A lower one does not mean a better model."])


class _Cloud:
    """One set's vectors at one level, in constant memory: moments of its even and its odd images, and a sample."""

    def __init__(self) -> None:
        self.halves, self.images = [Moments(), Moments()], 0
        self.sample, self._keys = torch.empty(0), torch.empty(0)
        self._random = torch.Generator().manual_seed(0)

    def add(self, vectors: Tensor, valid: Tensor) -> None:
        """`vectors` is [N, R, C], and `valid` [N, R]."""
        for half in (0, 1):
            self.halves[(self.images + half) % 2] += Moments.of(vectors[half::2][valid[half::2]])
        self.images += len(vectors)
        new = vectors[valid].cpu()
        # The vectors with the highest random keys are a uniform sample of all so far.
        keys = torch.cat([self._keys, torch.rand(len(new), generator=self._random)])
        self._keys, kept = keys.topk(min(_PLOTTED, len(keys)))
        self.sample = torch.cat([self.sample, new])[kept]


def measure_levels(model: Model, source: ImageSet, target: ImageSet) -> dict[str, Level]:
    clouds = _clouds(model, source, "Reading the source"), _clouds(model, target, "Reading the target")
    return {name: _level(clouds[0][name], clouds[1][name]) for name in clouds[0]}


def vectors_of(model: Model, paths: Sequence[Path]) -> Iterator[dict[str, tuple[Tensor, Tensor]]]:
    """`level_vectors` for each batch of the images, or of their tiles."""
    for batch in model.inputs(paths):
        with model.predicting() as network:
            levels = level_vectors(network, batch)
        yield levels


def level_vectors(detector: Detector, images: Images) -> dict[str, tuple[Tensor, Tensor]]:
    """By level: vectors [N, R, C], and which [N, R] are not padding. At image level R is 1."""
    features = detector.features(images)
    coarsest = detector.maps(features)[-1].float()
    # A cell counts by the share of it that lies on the image.
    shares = F.adaptive_avg_pool2d(images.inside().float(), (coarsest.shape[2], coarsest.shape[3]))
    means = ((coarsest * shares).sum((2, 3)) / shares.sum((2, 3)))[:, None]
    return {
        "image": (means, means.new_ones(len(images), 1, dtype=torch.bool)),
        "instance": detector.region_features(features),
    }


def _clouds(model: Model, images: ImageSet, title: str) -> dict[str, _Cloud]:
    clouds = {"image": _Cloud(), "instance": _Cloud()}
    with progress(title, len(images)) as show:
        for levels in vectors_of(model, images.paths):
            for name, found in levels.items():
                clouds[name].add(*found)
            show(clouds["image"].images)
    return clouds


def _level(source: _Cloud, target: _Cloud) -> Level:
    first, second = (cloud.halves[0] + cloud.halves[1] for cloud in (source, target))
    dimensions, counts = source.sample.shape[1], (first.count, second.count)
    if min(counts) < 2:
        scarce = "source" if first.count < 2 else "target"
        return Level(
            dimensions, counts, note=f"the {scarce} gave {count(min(counts), 'vector')}, and a distance takes 2."
        )
    if not (both := first + second).scatter.isfinite().all():
        raise AcclimateError("The model's features are not finite, so its weights are broken.")
    note = None
    if min(counts) <= dimensions:
        note = f"{min(counts)} vectors in a set are too few for {dimensions} dimensions, which inflates the distance."
    mixed = source.halves[0] + target.halves[1], source.halves[1] + target.halves[0]
    chance = frechet_distance(*mixed) if min(part.count for part in mixed) > 1 else None
    plane = Plane.fit(both)
    points = tuple(plane.project(cloud.sample).cpu().numpy() for cloud in (source, target))
    return Level(dimensions, counts, frechet_distance(first, second), chance, plane.shares, note, points)
