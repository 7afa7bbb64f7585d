"""The second part of the file: the model's own `features` and `detect`, traced for a canvas of any size."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from typing import Any

import onnx
import torch
from onnxscript import opset18
from onnxscript.optimizer import fold_constants, optimize_ir
from torch import Tensor, nn
from torch.export import Dim
from torch.overrides import TorchFunctionMode

from acclimate.data.batch import CANVAS_MULTIPLE, Images
from acclimate.exporting.preparation import OPSET, canvas_multiple
from acclimate.models.protocol import Detector
from acclimate.models.store import StoredModel

PREPARED = ("pixels", "sizes", "original")
LIMITS = ("min_score", "threshold")
OUTPUTS = {"detection": ("boxes", "scores", "classes"), "classification": ("probabilities",)}
# Neither square nor a whole number of attention windows, so that no shortcut for such sizes gets into the trace.
_TRACED_CANVAS = (9 * CANVAS_MULTIPLE, 11 * CANVAS_MULTIPLE)


class Network(nn.Module):
    """One prepared image to the file's outputs.

    The limits are tensors, and so stay out of the trace. That lets the check lift them in the finished file.
    """

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector: Any = copy.copy(detector)

    def forward(
        self, pixels: Tensor, sizes: Tensor, original: Tensor, min_score: Tensor, threshold: Tensor
    ) -> tuple[Tensor, ...]:
        detector = self.detector
        detector.spec = detector.spec.model_copy(update={"min_score": min_score})
        with _OpenSizes():
            features = detector.features(Images(pixels, sizes))
        if detector.task == "classification":
            return (features.logits[0].softmax(0),)
        found = detector.detect(features)
        (kept,) = (found.valid[0] & (found.scores[0] >= threshold)).nonzero(as_tuple=True)
        extent = original.flip(0).repeat(2).float()
        boxes = (found.corners[0] * extent / sizes[0].flip(0).repeat(2)).minimum(extent)
        return tuple(values.index_select(0, kept) for values in (boxes, found.scores[0], found.classes[0]))


class _OpenSizes(TorchFunctionMode):
    """transformers' Deformable DETR passes sizes to two functions that would fix them. These forms do not."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.as_tensor and isinstance(args[0], list):
            return torch.tensor(*args, **kwargs)
        if func is torch.linspace and isinstance(args[-1], torch.SymInt):
            start, end, steps = args
            span, gaps = (torch.full((), value, **kwargs) for value in (end - start, steps - 1))
            return start + torch.arange(steps, **kwargs) * (span / gaps.clamp(min=1))
        return func(*args, **kwargs)


def traced(stored: StoredModel) -> onnx.ModelProto:
    """Its inputs are `PREPARED` and `LIMITS`."""
    rules, multiple = stored.info.preprocessing, canvas_multiple(stored.info.preprocessing)
    if multiple is None:
        canvas, free = (rules.max_side if rules.crop_share is None else rules.image_size,) * 2, None
    elif multiple == 1:
        canvas, free = (_TRACED_CANVAS[0] + 5, _TRACED_CANVAS[1] + 7), {2: Dim.DYNAMIC, 3: Dim.DYNAMIC}
    else:
        canvas, free = _TRACED_CANVAS, {2: multiple * Dim("rows", min=1), 3: multiple * Dim("columns", min=1)}
    example = torch.zeros(1, 3, *canvas), torch.tensor([canvas]), torch.tensor(canvas), torch.zeros(()), torch.zeros(())
    with torch.no_grad(), _quiet():
        program = torch.onnx.export(
            Network(stored.detector).eval(),
            example,
            input_names=PREPARED + LIMITS,
            output_names=OUTPUTS[stored.info.task],
            dynamic_shapes=(free, None, None, None, None),
            opset_version=OPSET,
            custom_translation_table={torch.ops.aten._is_all_true.default: _assumed},
            optimize=False,
            verbose=False,
        )
        assert program is not None
        # Constants are folded with ONNX's reference operators, whose antialiased enlarging is wrong.
        fold_constants(
            program.model,
            onnx_shape_inference=True,
            should_fold=lambda node: False if node.op_type == "Resize" else None,
        )
        # This drops what is repeated or unused. Its rounds of rewriting take seconds, and a runtime fuses as it loads.
        optimize_ir(program.model, num_iterations=0)
        return program.model_proto


def _assumed(condition: Any) -> Any:
    """transformers asserts things about its shapes, and ONNX has no assertions."""
    return opset18.Constant(value=onnx.helper.make_tensor("true", onnx.TensorProto.BOOL, [], [True]))


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns, logs and prints about its own workings. Whether it did its job is for the check to say."""
    level = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(level)
