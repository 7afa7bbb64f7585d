import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import processes
import pytest
import torch
from exported import classifier, detector, run
from families import detr
from onnx import numpy_helper
from PIL import Image

import acclimate
from acclimate import cli
from acclimate.config import ClassifierSpec
from acclimate.config.detr import DetrSpec
from acclimate.data.records import Category
from acclimate.exporting import assembly
from acclimate.exporting.check import open_session
from acclimate.exporting.destination import require_destination
from acclimate.exporting.probes import probe
from acclimate.models.store import save_model

CLASSES = (Category('a "b", c', 7), Category("été", "x"), Category("=1", 0))
SHALLOW = DetrSpec(network=detr.NETWORKS["detr"] | {"decoder_layers": 1}, max_detections=10)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A detector that finds nothing at its stored threshold, and its trace, which the tests share to save time."""
    folder, stored = tmp_path_factory.mktemp("export"), detector(detr.case("detr"), SHALLOW, tile=300)
    info = stored.info.model_copy(update={"classes": CLASSES, "threshold": 0.999})
    save_model(replace(stored, info=info), folder / "model.safetensors")
    Image.fromarray(probe((70, 110))).save(folder / "photo.jpg")
    onnx.save(assembly.traced(stored), folder / "trace.onnx")
    return folder


@pytest.fixture
def trace(folder, monkeypatch):
    network = onnx.load(folder / "trace.onnx")
    monkeypatch.setattr(assembly, "traced", lambda stored: network)
    return network


def test_the_file_describes_itself_and_names_no_path(folder, trace, tmp_path, capsys):
    assert cli.run(["export", str(folder), "--out", str(tmp_path / "new" / "m.onnx"), "--check-on", str(folder)]) == 0
    assert re.search(r"(?s)scores from 0\.999.*on 6 images, in 50 detections.*one tile", capsys.readouterr().out)
    session = open_session(tmp_path / "new" / "m.onnx")
    metadata = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    assert list(map(Category, metadata["class_names"], metadata["class_ids"], strict=True)) == list(CLASSES)
    assert metadata["threshold"] == metadata["stored_threshold"] == 0.999
    assert "tiles of 300 px" in metadata["tiles"]
    assert [(value.name, value.shape) for value in session.get_inputs()] == [("image", ["height", "width", 3])]
    assert list(metadata["outputs"]) == [value.name for value in session.get_outputs()]
    assert [values.shape for values in run(session, probe((40, 90))).values()] == [(0, 4), (0,), (0,)]
    assert not re.search(rb'\.py\b|site-packages|File "', (tmp_path / "new" / "m.onnx").read_bytes())
    require_destination(tmp_path / "new" / "m.onnx")


def test_the_documented_snippet_prints_what_predict_finds(folder, trace, tmp_path, monkeypatch, capsys):
    acclimate.export(folder, out=tmp_path / "model.onnx", threshold=0)
    (expected,) = acclimate.load(folder).predict(shutil.copy(folder / "photo.jpg", tmp_path), threshold=0)
    (snippet,) = re.findall(r"(?s)```python\n(.*?)```", (Path(__file__).parents[2] / "docs" / "export.md").read_text())
    monkeypatch.chdir(tmp_path)
    exec(snippet, {})
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == len(expected) > 0
    assert lines[0].startswith(f"{expected.names[0]} {expected.scores[0]:.2f}")


def shift_boxes(network):
    (bias,) = (c for c in network.graph.initializer if c.name.endswith("bbox_predictor.layers.2.bias"))
    bias.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(bias) + np.float32(0.05), bias.name))


def break_graph(network):
    network.graph.node[-1].op_type = "Unknown"


def fix_size(network):
    """As if the tracer had taken the sides of the canvas for constants."""
    for node in network.graph.node:
        if node.op_type == "Shape" and node.input[0] == "pixels":
            node.input[0] = "fixed"
    network.graph.initializer.append(numpy_helper.from_array(np.zeros((1, 3, 64, 128), np.float32), "fixed"))


@pytest.mark.parametrize(
    ("fault", "message"), [(shift_boxes, "detections differ"), (break_graph, "cannot load"), (fix_size, "290 x 613")]
)
def test_a_faulty_file_fails_the_check_and_the_older_one_stays(folder, trace, tmp_path, capsys, fault, message):
    older = tmp_path / "m.onnx"
    older.write_bytes(content := onnx.ModelProto(ir_version=10, producer_name="acclimate").SerializeToString())
    fault(trace)
    assert cli.run(["export", str(folder), "--out", str(older)]) == 1
    output = capsys.readouterr()
    assert message in output.err and not output.out
    assert list(tmp_path.iterdir()) == [older]
    assert older.read_bytes() == content


def test_a_wrong_resize_fails_the_check(folder, trace, tmp_path, monkeypatch):
    monkeypatch.setattr("acclimate.deploy.pieces.resize", lambda image, shape: image.resize(shape[::-1]))
    with pytest.raises(acclimate.AcclimateError, match="resizes a test image"):
        acclimate.export(folder, out=tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_a_model_without_any_result_cannot_pass(folder, trace, tmp_path):
    stored = detector(detr.case("detr"), SHALLOW)
    torch.nn.init.constant_(stored.detector.network.class_labels_classifier.bias[-1:], 1e4)
    save_model(stored, tmp_path / "blind.safetensors")
    (bias,) = (c for c in trace.graph.initializer if c.name.endswith("class_labels_classifier.bias"))
    bias.CopyFrom(numpy_helper.from_array(np.array([0, 0, 0, 1e4], np.float32), bias.name))
    with pytest.raises(acclimate.AcclimateError, match="no result to compare"):
        acclimate.export(tmp_path / "blind.safetensors", out=tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("out", "more", "message"),
    [
        ("notes.onnx", [], "did not write it"),
        ("theirs.onnx", [], "did not write it"),
        ("weights.onnx", [], "did not write it"),
        ("model.pt", [], "Name it model.onnx. For TensorRT, TFLite"),
        ("new/model.engine", [], "Name it new/model.onnx"),
        ("model", [], "Name it model.onnx.\n"),
        ("m.onnx", ["--format", "tflite"], "ONNX is the only format"),
        ("notes.onnx/m.onnx", [], "inside a file"),
        pytest.param(300 * "m" + ".onnx", [], "cannot be written", id="too-long"),
        pytest.param(245 * "m" + ".onnx", [], "cannot be written", id="too-long-for-the-temporary-file"),
        (".", [], "is a folder. Name a file in it, such as model.onnx"),
        ("m.onnx", ["--threshold", "2"], "between 0 and 1"),
        ("m.onnx", ["--check-on", "cut.jpg"], "cut.jpg"),
    ],
)
def test_a_mistake_is_refused_before_tracing(folder, tmp_path, monkeypatch, capsys, out, more, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(assembly, "traced", None)
    Path("notes.onnx").write_text("my notes")
    Path("model.pt").write_text("my weights")
    Path("cut.jpg").write_bytes((folder / "photo.jpg").read_bytes()[:1000])
    shutil.copy(folder / "model.safetensors", "weights.onnx")
    shutil.copy(folder / "trace.onnx", "theirs.onnx")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert cli.run(["export", str(folder), "--out", out, *more]) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_terminal_shows_only_our_own_lines(tmp_path):
    save_model(classifier(ClassifierSpec(backbone="test_resnet")), tmp_path / "model.safetensors")
    done = processes.succeed(["export", str(tmp_path), "--out", str(tmp_path / "m.onnx"), "--format", "onnx"])
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["Wrote", "onnxruntime"]
    assert {line.split()[0] for line in done.stderr.splitlines()} == {"Tracing", "Checking:"}
    with pytest.raises(acclimate.InputError, match="--threshold is for detectors"):
        acclimate.export(tmp_path, out=tmp_path / "m.onnx", threshold=0.5)
