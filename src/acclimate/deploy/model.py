"""A loaded model, and its detections in the pixels of the upright original image."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image

from acclimate.data.batch import Images, canvas_for, resized_shape
from acclimate.data.images import decode
from acclimate.data.loader import prefetched
from acclimate.data.reading import read_images
from acclimate.data.records import Category, ImageSet, Predictions
from acclimate.data.views import resize
from acclimate.errors import AcclimateError
from acclimate.hardware import usable_cores
from acclimate.models.store import Preprocessing, StoredModel
from acclimate.options import DEFAULT_THRESHOLD, require_probability
from acclimate.terminal import notify, progress

_BATCH_PIXELS = {"cpu": 2**19, "cuda": 2**22}

ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray


@dataclass(frozen=True, eq=False)
class Detections:
    """One image's detections, best first.

    `boxes` [n, 4] are (x1, y1, x2, y2) in the pixels of the upright original. `classes` [n] index `Model.classes`,
    and `names` are their names. `path` is None for an image that was passed in memory.
    """

    boxes: NDArray[np.float64]
    scores: NDArray[np.float64]
    classes: NDArray[np.int64]
    names: tuple[str, ...]
    path: Path | None

    def __len__(self) -> int:
        return len(self.scores)


@dataclass(frozen=True)
class _Resized:
    pixels: NDArray[np.uint8 | np.float32]
    original: tuple[int, int]
    path: Path | None


def _resize(image: Image.Image, rules: Preprocessing) -> NDArray[np.uint8 | np.float32]:
    """[h, w, 3], from 0 to 255. torchvision's detectors round sizes down, and neither antialias nor round pixels."""
    shape = image.height, image.width
    if rules.resize == "pillow-bilinear":
        return np.asarray(resize(image, resized_shape(shape, rules.image_size, rules.max_side)))
    scale = min(rules.image_size / min(shape), rules.max_side / max(shape))
    pixels = torch.from_numpy(np.array(image, np.float32))[None].permute(0, 3, 1, 2)
    resized = F.interpolate(pixels, [max(1, int(side * scale)) for side in shape], mode="bilinear")
    return resized[0].permute(1, 2, 0).numpy()


class Model:
    """What `acclimate.load` gives. It predicts in float32, so its scores are those in the run's summary."""

    def __init__(self, stored: StoredModel, device: torch.device) -> None:
        self.detector, self.info, self.device = stored.detector.to(device).eval(), stored.info, device

    @property
    def classes(self) -> tuple[Category, ...]:
        return self.info.classes

    def predict(
        self, images: ImageLike | Iterable[ImageLike], threshold: float = DEFAULT_THRESHOLD
    ) -> list[Detections]:
        """One result for each image: a path, a PIL image or an [H, W, 3] RGB array. A folder stands for its images."""
        require_probability(threshold)
        if isinstance(images, str | os.PathLike):
            return list(self.stream(read_images(Path(images), notify).paths, threshold))
        return list(self.stream([images] if isinstance(images, Image.Image | np.ndarray) else images, threshold))

    def stream(self, images: Iterable[ImageLike], threshold: float) -> Iterator[Detections]:
        for batch, canvas in self._batches(images):
            yield from self._detect_within_memory(batch, canvas, threshold)

    def inputs(self, images: Iterable[ImageLike]) -> Iterator[Images]:
        """The images in batches, as the detector gets them."""
        return (self._stacked(batch, canvas) for batch, canvas in self._batches(images))

    def _batches(self, images: Iterable[ImageLike]) -> Iterator[tuple[list[_Resized], tuple[int, int]]]:
        """Only images that need the same canvas share a batch, since padding would change their results."""
        resized = prefetched(self._resized, images, workers=min(8, usable_cores()))
        for canvas, alike in groupby(resized, self._canvas):
            size = max(1, _BATCH_PIXELS[self.device.type] // (canvas[0] * canvas[1]))
            while batch := list(islice(alike, size)):
                yield batch, canvas

    def _stacked(self, batch: Sequence[_Resized], canvas: tuple[int, int]) -> Images:
        return Images.stack([image.pixels for image in batch], canvas).to(self.device)

    def _resized(self, source: ImageLike) -> _Resized:
        image = Path(source) if isinstance(source, str | os.PathLike) else source
        upright = decode(image)
        pixels = _resize(upright, self.info.preprocessing)
        return _Resized(pixels, (upright.height, upright.width), image if isinstance(image, Path) else None)

    def _canvas(self, image: _Resized) -> tuple[int, int]:
        rules = self.info.preprocessing
        shape = (rules.max_side, rules.max_side) if rules.canvas == "square" else image.pixels.shape[:2]
        return canvas_for([shape]) if rules.canvas == "multiple-of-32" else canvas_for([shape], multiple=1)

    def _detect_within_memory(
        self, batch: Sequence[_Resized], canvas: tuple[int, int], threshold: float
    ) -> list[Detections]:
        try:
            return self._detect(batch, canvas, threshold)
        except torch.OutOfMemoryError as error:
            if len(batch) == 1:
                raise AcclimateError("One image does not fit in the GPU's memory. Use --device cpu.") from error
        halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
        return [result for half in halves for result in self._detect_within_memory(half, canvas, threshold)]

    @torch.no_grad()
    def _detect(self, batch: Sequence[_Resized], canvas: tuple[int, int], threshold: float) -> list[Detections]:
        images = self._stacked(batch, canvas)
        found = self.detector.detect(self.detector.features(images)).to(torch.device("cpu"))
        results = []
        for row, image in enumerate(batch):
            keep = found.valid[row] & (found.scores[row] >= threshold)
            extent = np.tile(image.original[::-1], 2)
            boxes = found.corners[row, keep].double().numpy() * extent / np.tile(image.pixels.shape[1::-1], 2)
            classes = found.classes[row, keep].numpy().copy()
            names = tuple(self.classes[index].name for index in classes)
            scores = found.scores[row, keep].double().numpy().copy()
            results.append(Detections(np.minimum(boxes, extent), scores, classes, names, image.path))
        return results

    def collect(self, paths: Sequence[Path], threshold: float, title: str, shown: bool = True) -> list[Detections]:
        results = []
        with progress(title, len(paths), shown=shown) as show:
            for result in self.stream(paths, threshold):
                results.append(result)
                show(len(results))
        return results

    def predict_set(self, images: ImageSet, threshold: float) -> Predictions:
        return self.as_predictions(images, self.collect(images.paths, threshold, "Predicting"))

    def as_predictions(self, images: ImageSet, results: Sequence[Detections]) -> Predictions:
        return Predictions(
            images=images,
            categories=self.classes,
            offsets=np.cumsum([0, *map(len, results)]),
            boxes=np.concatenate([result.boxes for result in results]),
            classes=np.concatenate([result.classes for result in results]),
            scores=np.concatenate([result.scores for result in results]),
        )
