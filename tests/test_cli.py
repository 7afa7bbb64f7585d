"""The commands, as a user types them."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from tiny_runs import arguments, label_with_own_boxes, options

import acclimate
from acclimate.cli import run
from acclimate.files import write_text


def test_help_check_and_a_mistyped_path_import_nothing_slow(scenes):
    code = (
        "import sys; from acclimate.cli import run; "
        "assert run(['adapt', '--help']) == run(['evaluate', '--help']) == 0; assert 'numpy' not in sys.modules; "
        "assert run(['check', sys.argv[1]]) == 0; "
        "assert run(['adapt', '--source', sys.argv[1], '--target', 'nowhere', '--out', 'run']) == 2; "
        "assert 'torch' not in sys.modules"
    )
    result = subprocess.run([sys.executable, "-c", code, scenes / "source.json"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert all(words in result.stdout for words in ("--burn-in-steps N", "--predictions PATH", "jellyfish"))


def test_no_library_prints_to_the_terminal_even_at_the_exit(scenes, finished, tmp_path):
    command = [sys.executable, "-m", "acclimate", "predict", finished, scenes / "test", "--out", tmp_path / "a.json"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert all(line.startswith("Predicting") for line in result.stderr.splitlines()), result.stderr


def test_a_mistyped_model_is_answered_with_its_neighbour(finished, capsys):
    assert run(["export", str(finished / "modle.safetensors"), "--out", "model.onnx"]) == 2
    assert "Did you mean model.safetensors?" in capsys.readouterr().err


def test_a_reader_that_has_left_ends_the_command_quietly(scenes):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "acclimate", "check", scenes / "source.json"]
    result = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert (result.returncode, result.stderr) == (1, "")


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(acclimate.InputError, match=r"file/notes\.txt cannot be written"):
        write_text(tmp_path / "file" / "notes.txt", "")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"method": "aldi+"}, "aldi++"),
        ({"model": "rcnn-smal"}, "rcnn-small"),
        ({"weights": "nowhere.safetensors"}, "nowhere.safetensors"),
        ({"device": "gpu"}, "cuda"),
        ({"steps": -1}, "steps"),
        ({"steps": 0, "burn_in_steps": 0}, "nothing to train"),
        ({"batch_size": 1}, "at least 2"),
        ({"minutes": 0.0001}, "--minutes"),
        ({"source": None}, "--source"),
        ({"target": None}, "--target"),
        ({"target": "nowhere"}, "nowhere"),
        ({"config": "nowhere.yaml"}, "nowhere.yaml"),
        ({"set": {"augment.multiscale": False}}, "augment.multi_scale"),
        ({"set": {"distill.threshold": 80}}, "distill.threshold"),
        ({"class_map": "fsh=eel"}, "'fsh'"),
    ],
    ids=str,
)
def test_a_mistake_gets_one_message_and_status_2(scenes, tmp_path, capsys, change, words):
    assert run(arguments("adapt", options(scenes, tmp_path, **change))) == 2
    printed = capsys.readouterr()
    assert words in printed.err.partition("Error: ")[2]
    assert not printed.out
    assert not (tmp_path / "config.yaml").exists()


def test_a_repeated_key_in_a_config_file_is_refused(tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text("augment:\n  flip: false\nseed: 1\naugment:\n  mask_block: 8\n")
    assert run(["adapt", "--config", str(tmp_path / "mine.yaml"), "--out", str(tmp_path / "run")]) == 2
    assert "line 4" in capsys.readouterr().err


def test_a_model_and_its_predictions_score_alike(scenes, finished, tmp_path, capsys):
    found = tmp_path / "found.json"
    assert run(["predict", str(finished), str(scenes / "val"), "--out", str(found), "--threshold", "0"]) == 0
    capsys.readouterr()
    labels = label_with_own_boxes(finished, scenes / "val", tmp_path / "labels.json")
    expected = acclimate.evaluate(labels, model=finished).ap50
    assert 0 < expected < 100
    for scored in (["--model", str(finished)], ["--predictions", str(found)]):
        assert run(["evaluate", str(labels), *scored, "--json"]) == 0
        scores = json.loads(capsys.readouterr().out)
        assert scores["ap50"] == pytest.approx(expected)
        assert scores["per_class"].keys() == {"fish", "starfish", "jellyfish"}


def test_predictions_never_replace_labels(scenes, finished, tmp_path, capsys):
    labels = tmp_path / "labels.json"
    labels.write_text('{"images": []}')
    for _ in range(2):
        assert run(["predict", str(finished), str(scenes / "test"), "--out", str(tmp_path / "found.json")]) == 0
    assert run(["predict", str(finished), str(scenes / "test"), "--out", str(labels)]) == 2
    assert run(["check", str(scenes / "test.json"), "--save-coco", str(labels)]) == 2
    assert labels.read_text() == '{"images": []}'


def test_paths_pictures_and_arrays_give_the_same_boxes_in_original_pixels(scenes, finished, tmp_path):
    model = acclimate.load(finished, device="cpu")
    small = Image.open(scenes / "val" / "0000.png").resize((144, 96))
    small.save(tmp_path / "small.png")
    (alone,) = model.predict(tmp_path / "small.png", threshold=0)
    other = Image.new("RGB", (50, 300))
    _, picture, array, _ = model.predict([other, small, np.asarray(small), other], threshold=0)
    assert len(alone) > 0
    np.testing.assert_allclose(picture.boxes, alone.boxes, atol=0.01)
    np.testing.assert_allclose(array.scores, alone.scores, atol=1e-5)

    flat = [Image.new("RGB", size, "teal") for size in ((144, 96), (432, 288))]
    near, far = (model.predict(image, threshold=0)[0] for image in flat)
    np.testing.assert_allclose(far.boxes, 3 * near.boxes)
    assert far.names == tuple(model.classes[index].name for index in far.classes)
    threshold = float(np.median(alone.scores))
    assert len(model.predict(small, threshold)[0]) == (alone.scores >= threshold).sum() < len(alone)


def test_prediction_halves_a_batch_that_does_not_fit(scenes, finished, monkeypatch):
    model = acclimate.load(finished, device="cpu")
    expected, features = model.predict(scenes / "val", 0), model._network.features

    def limited(images):
        if len(images) > 2:
            raise torch.OutOfMemoryError
        return features(images)

    monkeypatch.setattr(model._network, "features", limited)
    for ours, theirs in zip(model.predict(scenes / "val", 0), expected, strict=True):
        assert ours.path == theirs.path
        np.testing.assert_allclose(ours.scores, theirs.scores, atol=1e-5)


def test_check_lists_every_problem_and_training_the_first(scenes, tmp_path):
    labels = json.loads((scenes / "source.json").read_text())
    labels["annotations"] = [box | {"bbox": ["x", 1, 2, 3]} for box in labels["annotations"][:30]]
    (scenes / "broken.json").write_text(json.dumps(labels))
    with pytest.raises(acclimate.InputError, match=r"annotations\[29\]"):
        acclimate.check(scenes / "broken.json")
    with pytest.raises(acclimate.InputError, match="and 10 more"):
        acclimate.train(source=scenes / "broken.json", out=tmp_path)


def test_a_file_that_is_no_model_is_refused(scenes, finished, tmp_path):
    (tmp_path / "cut.safetensors").write_bytes((finished / "model.safetensors").read_bytes()[:-9])
    for path in (tmp_path / "cut.safetensors", scenes / "val.json", scenes):
        with pytest.raises(acclimate.InputError, match=path.name):
            acclimate.load(path)
