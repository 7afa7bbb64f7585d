"""Joining the parts of the file, and describing it in its metadata."""

import json
from importlib.metadata import version

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from acclimate.exporting.network import OUTPUTS, PREPARED, traced
from acclimate.exporting.preparation import IR_VERSION, preparation
from acclimate.models.info import ModelInfo
from acclimate.models.store import StoredModel

_MEANINGS = {
    "image": "uint8 [height, width, 3]: one upright RGB image of any size. Do not resize or normalise it.",
    "boxes": "float32 [detections, 4]: x1, y1, x2, y2 in the image's pixels, best first, after suppression.",
    "scores": "float32 [detections]: from 0 to 1, and at least `threshold`.",
    "classes": "int64 [detections]: indices into `class_names` and `class_ids`.",
    "probabilities": "float32 [classes]: in the order of `class_names` and `class_ids`. They sum to 1.",
}


def assemble(stored: StoredModel, threshold: float) -> onnx.ModelProto:
    info, network = stored.info, traced(stored)
    first = onnx.compose.add_prefix_graph(preparation(info.preprocessing).graph, "prepare.", rename_inputs=False)
    links = [helper.make_node("Identity", [f"prepare.{name}"], [name]) for name in PREPARED]
    # What lies well below the threshold cannot suppress anything above it, so it need not be looked at.
    limits = {"min_score": max(info.architecture.spec.min_score, 0.999 * threshold), "threshold": threshold}
    nodes = [*first.node, *links, *network.graph.node]
    constants = [*first.initializer, *network.graph.initializer]
    constants += [numpy_helper.from_array(np.array(value, np.float32), name) for name, value in limits.items()]
    graph = helper.make_graph(nodes, "acclimate", first.input, _outputs(info), constants)
    _drop_leftovers(graph)
    for value in (*graph.input, *graph.output):
        value.doc_string = _MEANINGS[value.name]
    model = helper.make_model(
        graph,
        ir_version=IR_VERSION,
        opset_imports=network.opset_import,
        producer_name="acclimate",
        producer_version=version("acclimate"),
    )
    helper.set_model_props(model, {key: json.dumps(value) for key, value in _metadata(info, threshold).items()})
    return model


def _outputs(info: ModelInfo) -> list[onnx.ValueInfoProto]:
    kinds: dict[str, tuple[int, list[str | int]]] = {
        "boxes": (TensorProto.FLOAT, ["detections", 4]),
        "scores": (TensorProto.FLOAT, ["detections"]),
        "classes": (TensorProto.INT64, ["detections"]),
        "probabilities": (TensorProto.FLOAT, [len(info.classes)]),
    }
    return [helper.make_tensor_value_info(name, *kinds[name]) for name in OUTPUTS[info.task]]


def _drop_leftovers(graph: onnx.GraphProto) -> None:
    """The exporter notes a stack trace, with paths, on every node. onnxruntime warns of constants that nothing uses."""
    used = {name for node in graph.node for name in node.input}
    for unused in [constant for constant in graph.initializer if constant.name not in used]:
        graph.initializer.remove(unused)
    for part in (*graph.node, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")


def _metadata(info: ModelInfo, threshold: float) -> dict[str, object]:
    """The architecture's name is left out, since it may be the path of a folder."""
    described: dict[str, object] = {
        "task": info.task,
        "class_names": [category.name for category in info.classes],
        "class_ids": [category.id for category in info.classes],
        "inputs": {"image": _MEANINGS["image"]},
        "outputs": {name: _MEANINGS[name] for name in OUTPUTS[info.task]},
        "preprocessing": info.preprocessing.model_dump(mode="json", exclude={"depth_rule"}, exclude_none=True),
    }
    if info.task == "detection":
        described |= {"threshold": threshold, "stored_threshold": info.threshold}
    return described | ({"tiles": note} if (note := tile_note(info)) else {})


def tile_note(info: ModelInfo) -> str | None:
    if (tile := info.preprocessing.tile) is None:
        return None
    return (
        f"The model was trained on tiles of {tile} px, and this is the detector of one tile. "
        f"Cut larger images into overlapping tiles of {tile} px, and join their boxes."
    )
