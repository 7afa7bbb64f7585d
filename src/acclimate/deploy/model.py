"""A loaded model, and its results in the pixels of the upright original image."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from acclimate.config import Precision
from acclimate.data.batch import Images
from acclimate.data.reading import read_images
from acclimate.data.records import Category, ImageSet, Predictions
from acclimate.deploy.joining import join_tiles
from acclimate.deploy.options import own_threshold, settle
from acclimate.deploy.pieces import ImageLike, Piece, batches, pieces_of, rounds, stacked
from acclimate.deploy.results import Classification, Detections
from acclimate.errors import AcclimateError, InputError
from acclimate.hardware import autocast, fastest_precision
from acclimate.models.layers.fixed import fixed
from acclimate.models.protocol import Detector
from acclimate.models.store import StoredModel
from acclimate.terminal import notify, progress


class Model:
    """What `acclimate.load` gives. Predicting changes nothing in it, so any number of threads may share one."""

    def __init__(self, stored: StoredModel, device: torch.device, precision: Precision = "auto") -> None:
        """`precision` "auto" is that of training where the hardware has it, and otherwise fp32."""
        if precision not in get_args(Precision):
            raise InputError(f"--precision {precision}: use one of {', '.join(get_args(Precision))}.")
        if precision == "auto":
            precision = stored.info.precision if stored.info.precision == fastest_precision(device)[0] else "fp32"
        self.detector, self.info, self.device = stored.detector.to(device).eval(), stored.info, device
        self.precision = precision
        self._network = fixed(self.detector, autocast(device, precision).fast_dtype)

    @property
    def classes(self) -> tuple[Category, ...]:
        return self.info.classes

    @property
    def threshold(self) -> float:
        """The default: the score with the best F1 on source validation. A classifier always names its best class."""
        return own_threshold(self.info)

    def predict(
        self, images: ImageLike | Iterable[ImageLike], threshold: float | None = None, tile: int | None = None
    ) -> list[Detections]:
        """One result for each image: a path, a PIL image or an [H, W, 3] RGB array. A folder stands for its images.

        `tile` is the side, in original pixels, of the tiles that larger images are cut into; 0 for none. It and
        `threshold` default to the model's own. A classifier's results are `Classification`s.
        """
        return list(self.stream(images, threshold, tile))

    def stream(
        self, images: ImageLike | Iterable[ImageLike], threshold: float | None = None, tile: int | None = None
    ) -> Iterator[Detections]:
        """`predict`, one result at a time."""
        if isinstance(images, str | os.PathLike):
            images = read_images(Path(images), notify).paths
        elif isinstance(images, Image.Image | np.ndarray):
            images = [images]
        return _raising(self.outcomes(images, threshold, tile))

    def outcomes(
        self,
        images: Iterable[ImageLike],
        threshold: float | None,
        tile: int | None,
        observe: Callable[[Detections], None] | None = None,
    ) -> Iterator[Detections | InputError]:
        """For each image in turn, its result or why it cannot be read. `observe` gets each result at threshold 0."""
        threshold, tile = settle(self.info, threshold, tile)
        windows, parts = [], []
        for waiting in rounds(pieces_of(images, self.info.preprocessing, tile), self.device):
            found: dict[Piece, Detections] = {}
            for batch in batches((piece for piece in waiting if isinstance(piece, Piece)), self.device):
                found.update(zip(batch, self._detect_within_memory(batch), strict=True))
            for piece in waiting:
                if isinstance(piece, InputError):
                    yield piece
                    continue
                windows.append(piece.window)
                parts.append(found[piece])
                if piece.is_last:
                    if observe:  # Joined on its own, since the threshold decides which boxes are joined.
                        observe(join_tiles(windows, parts, 0) if len(parts) > 1 else parts[0])
                    yield join_tiles(windows, parts, threshold) if len(parts) > 1 else parts[0].above(threshold)
                    windows, parts = [], []

    @contextmanager
    def predicting(self) -> Iterator[Detector]:
        """The network in its fastest form, which runs in the model's precision and without gradients in this block."""
        with torch.no_grad(), autocast(self.device, self.precision):
            yield self._network

    def inputs(self, images: Iterable[ImageLike]) -> Iterator[Images]:
        """The images, or their tiles, in batches as the network gets them. Batches are by shape, and not in order."""
        for waiting in rounds(pieces_of(images, self.info.preprocessing, self.info.preprocessing.tile), self.device):
            yield from (stacked(batch, self.device) for batch in batches(_raising(waiting), self.device))

    def _detect_within_memory(self, batch: Sequence[Piece]) -> list[Detections]:
        try:
            with self.predicting():
                return self._classify(batch) if self.info.task == "classification" else self._detect(batch)
        except torch.OutOfMemoryError as error:
            if len(batch) == 1:
                raise AcclimateError("One image does not fit in the GPU's memory. Use --device cpu.") from error
        halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
        return [result for half in halves for result in self._detect_within_memory(half)]

    def _detect(self, batch: Sequence[Piece]) -> list[Detections]:
        found = self._network.detect(self._network.features(stacked(batch, self.device))).to(torch.device("cpu"))
        corners, scores = found.corners.double().numpy(), found.scores.double().numpy()
        results = []
        for row, (piece, keep) in enumerate(zip(batch, found.valid.numpy(), strict=True)):
            window, classes = piece.window, found.classes.numpy()[row, keep]
            extent = np.tile((window.width, window.height), 2)
            boxes = np.minimum(corners[row, keep] * extent / np.tile(piece.pixels.shape[1::-1], 2), extent)
            boxes += np.tile((window.left, window.top), 2)
            results.append(Detections(boxes, scores[row, keep], classes, self._names(classes), piece.path, piece.size))
        return results

    def _classify(self, batch: Sequence[Piece]) -> list[Detections]:
        probabilities = self._network.features(stacked(batch, self.device)).logits.softmax(1).cpu().double().numpy()
        results: list[Detections] = []
        for piece, row in zip(batch, probabilities, strict=True):
            box, best = np.array([piece.window.box], np.float64), row.argmax(keepdims=True)
            by_name = {category.name: share for category, share in zip(self.classes, row.tolist(), strict=True)}
            results.append(Classification(box, row[best], best, self._names(best), piece.path, piece.size, by_name))
        return results

    def _names(self, classes: NDArray[np.int64]) -> tuple[str, ...]:
        return tuple(self.classes[index].name for index in classes.tolist())

    def collect(
        self, paths: Sequence[Path], threshold: float, title: str, shown: bool = True, tile: int | None = None
    ) -> list[Detections]:
        """For scoring. A classifier's probabilities are dropped, since they take memory for every image and class."""
        results = []
        with progress(title, len(paths), shown=shown) as show:
            for found in self.stream(paths, threshold, tile):
                columns = found.boxes, found.scores, found.classes, found.names
                results.append(Detections(*columns, found.path, found.size))
                show(len(results))
        return results

    def as_predictions(self, images: ImageSet, results: Sequence[Detections]) -> Predictions:
        return Predictions(
            images=images,
            categories=self.classes,
            offsets=np.cumsum([0, *map(len, results)]),
            boxes=np.concatenate([result.boxes for result in results]),
            classes=np.concatenate([result.classes for result in results]),
            scores=np.concatenate([result.scores for result in results]),
        )


def _raising[Result](outcomes: Iterable[Result | InputError]) -> Iterator[Result]:
    for outcome in outcomes:
        if isinstance(outcome, InputError):
            raise outcome
        yield outcome
