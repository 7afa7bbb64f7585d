"""Running an exported file in onnxruntime beside its PyTorch model.

The resize is compared first. The model then gets the file's own pixels, so the rest must agree to rounding.
"""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import numpy_helper
from PIL import Image

from acclimate.data.batch import Images
from acclimate.deploy.pieces import canvas_of, resized
from acclimate.exporting.agreement import Agreement, Disagreement, Found, agreement, same_scores
from acclimate.exporting.network import LIMITS
from acclimate.exporting.preparation import preparation
from acclimate.exporting.probes import Pixels
from acclimate.models.store import StoredModel

# Each of the two passes of a resize may round the other way.
_PIXEL_LEVELS = 2


def open_session(model: Path | onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    source = model if isinstance(model, Path) else model.SerializeToString()
    try:
        return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no common base.
        raise Disagreement(f"onnxruntime cannot load it ({error})") from error


def _run(session: onnxruntime.InferenceSession, image: Pixels, place: str) -> list[np.ndarray]:
    try:
        return session.run(None, {"image": image})
    except Exception as error:
        raise Disagreement(f"onnxruntime cannot run it on {place} ({error})") from error


class Check:
    def __init__(self, file: Path, stored: StoredModel, threshold: float) -> None:
        self._stored, self._threshold = stored, threshold
        self._preparation = open_session(preparation(stored.info.preprocessing))
        self._session = open_session(file)
        self._detects = stored.info.task == "detection"
        self._unlimited = open_session(_without_limits(file)) if self._detects else self._session

    def probe(self, image: Pixels) -> Agreement:
        """With the limits on scores lifted too, since a trained model may find nothing in a synthetic image."""
        place = f"a test image of {image.shape[1]} x {image.shape[0]} px"
        as_written, unlimited = self._compared(image, place, lifted=True)
        as_written.require(place)
        unlimited.require(place)
        return unlimited

    def image(self, image: Pixels, place: str) -> Agreement:
        """The file as it is. The caller judges the result."""
        return self._compared(image, place, lifted=False)[0]

    @torch.no_grad()
    def _compared(self, image: Pixels, place: str, lifted: bool) -> list[Agreement]:
        detector, prepared = self._stored.detector, self._prepared(image, place)
        features = detector.features(prepared)
        if not self._detects:
            (probabilities,) = _run(self._session, image, place)
            if not same_scores(probabilities, features.logits[0].softmax(0).numpy()).all():
                raise Disagreement(f"its probabilities differ from the model's on {place}")
            return [Agreement(same=2 * len(probabilities))] * 2
        to_resized = np.tile((prepared.sizes[0].numpy() / image.shape[:2])[::-1], 2)
        trials = [(self._session, detector, self._threshold), (self._unlimited, _without_min_score(detector), 0)]
        results = []
        for session, reference, threshold in trials[: 1 + lifted]:
            boxes, scores, classes = _run(session, image, place)
            found = reference.detect(features)
            kept = found.valid & (found.scores >= threshold)
            expected = Found(*(values[kept].numpy() for values in (found.corners, found.scores, found.classes)))
            most = self._stored.info.architecture.spec.max_detections
            results.append(agreement(Found(boxes * to_resized, scores, classes), expected, threshold, most))
        return results

    def _prepared(self, image: Pixels, place: str) -> Images:
        pixels, sizes = map(torch.from_numpy, self._preparation.run(["pixels", "sizes"], {"image": image}))
        rules = self._stored.info.preprocessing
        expected = resized(Image.fromarray(image), rules, rules.tile)
        ours = Images.stack([expected], canvas_of(expected.shape[:2], rules))
        fits = pixels.shape == ours.pixels.shape and sizes.equal(ours.sizes)
        if not fits or (pixels - ours.pixels).abs().max() > _PIXEL_LEVELS:
            raise Disagreement(f"it resizes {place} in another way than the model")
        return Images(pixels, sizes)


def _without_min_score(detector: Any) -> Any:
    changed = copy.copy(detector)
    changed.spec = detector.spec.model_copy(update={"min_score": 0})
    return changed


def _without_limits(file: Path) -> onnx.ModelProto:
    model = onnx.load(file, format="protobuf")
    for constant in model.graph.initializer:
        if constant.name in LIMITS:
            constant.CopyFrom(numpy_helper.from_array(np.zeros((), np.float32), constant.name))
    return model
