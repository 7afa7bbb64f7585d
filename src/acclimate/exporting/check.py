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
from onnx import TensorProto, helper
from PIL import Image

from acclimate.data.batch import Images
from acclimate.deploy.pieces import canvas_of, resized
from acclimate.exporting.agreement import Agreement, Disagreement, Found, agreement, same_scores
from acclimate.exporting.network import LIMITS
from acclimate.exporting.preparation import preparation
from acclimate.exporting.probes import Pixels
from acclimate.models.protocol import Detector
from acclimate.models.store import StoredModel

# Each of the two passes of a resize may round the other way.
_PIXEL_LEVELS = 2
_JUST_BELOW = 0.99


def open_session(model: Path | onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    source = model if isinstance(model, Path) else model.SerializeToString()
    try:
        return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no common base.
        raise Disagreement(f"onnxruntime cannot load it ({error})") from error


def _run(session: onnxruntime.InferenceSession, image: Pixels, place: str, **limits: float) -> list[np.ndarray]:
    inputs = {"image": image} | {name: np.array(value, np.float32) for name, value in limits.items()}
    try:
        return session.run(None, inputs)
    except Exception as error:
        raise Disagreement(f"onnxruntime cannot run it on {place} ({error})") from error


class Check:
    def __init__(self, file: Path, stored: StoredModel, threshold: float) -> None:
        self._stored, self._threshold = stored, threshold
        self._preparation = open_session(preparation(stored.info.preprocessing))
        self._session = open_session(file)
        self._detects = stored.info.task == "detection"
        self._adjustable = open_session(_with_limits_as_inputs(file)) if self._detects else self._session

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
        most = self._stored.info.architecture.spec.max_detections

        def compared(session: onnxruntime.InferenceSession, expected: Found, cut: float, **limits: float) -> Agreement:
            boxes, scores, classes = _run(session, image, place, **limits)
            return agreement(Found(boxes * to_resized, scores, classes), expected, cut, most)

        results = [compared(self._session, _found(detector, features, self._threshold), self._threshold)]
        if lifted:
            best = _found(_without_min_score(detector), features, 0)
            # Lower scores cannot change a full list, and onnxruntime's suppression grows with the square of the boxes.
            floor = _JUST_BELOW * float(best.scores.min()) if len(best.scores) == most else 0
            results.append(compared(self._adjustable, best, 0, min_score=floor, threshold=0))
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


def _found(detector: Detector, features: Any, threshold: float) -> Found:
    found = detector.detect(features)
    kept = found.valid & (found.scores >= threshold)
    return Found(*(values[kept].numpy() for values in (found.corners, found.scores, found.classes)))


def _without_min_score(detector: Any) -> Any:
    changed = copy.copy(detector)
    changed.spec = detector.spec.model_copy(update={"min_score": 0})
    return changed


def _with_limits_as_inputs(file: Path) -> onnx.ModelProto:
    model = onnx.load(file, format="protobuf")
    model.graph.input.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, []) for name in LIMITS)
    return model
