"""Every container gives the tensors that went in, and nothing in one is run."""

import collections
import enum
import os
import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from acclimate import InputError
from acclimate.importing.reading import open_checkpoint

_FLAT = torch.arange(24.0)
TENSORS = {
    "view": _FLAT[6:18].view(3, 4).t(),
    "whole": _FLAT,
    "parameter": torch.nn.Parameter(torch.ones(2, 3)),
    "half": torch.tensor([0.5, -3]).half(),
    "channels last": _FLAT.view(1, 2, 3, 4).contiguous(memory_format=torch.channels_last),
    "counter": torch.tensor(7),
    "empty": torch.zeros(0, 4),
}
WRITERS = {
    "zip": torch.save,
    "zip, protocol 5": lambda contents, path: torch.save(contents, path, pickle_protocol=5),
    "legacy": lambda contents, path: torch.save(contents, path, _use_new_zipfile_serialization=False),
    "pickle": lambda contents, path: path.write_bytes(pickle.dumps(contents)),
}


class Mode(enum.Enum):
    TRAIN = 1


class Node(dict):
    """Like the configs of yacs and EasyDict."""


class Steps(list):
    pass


class Runs:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def read(path):
    with open_checkpoint(path) as saved:
        return saved.tensors(saved.contents)


def assert_equal(found, expected):
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        torch.testing.assert_close(found[name], tensor.detach(), rtol=0, atol=0)


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_tensors_among_a_trainers_other_things(write, tmp_path):
    others = {
        "best": np.float64(59.1),
        "config": Node(steps=Steps([1, 2]), folder=Path("runs"), device=torch.device("cpu"), dtype=torch.float16),
        "history": collections.defaultdict(list, {Mode.TRAIN: collections.deque([1]), np.int64(3): {4}}),
    }
    tensors = TENSORS | {"bfloat": torch.tensor([1.5]).bfloat16()}
    write(collections.OrderedDict(tensors | others), tmp_path / "file")
    assert_equal(read(tmp_path / "file"), tensors)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_numpy_arrays(protocol, tmp_path):
    arrays = {name: tensor.detach().numpy() for name, tensor in TENSORS.items()}
    (tmp_path / "file").write_bytes(pickle.dumps(arrays | {"whole": arrays["whole"].astype(">f4")}, protocol))
    assert_equal(read(tmp_path / "file"), TENSORS)


def test_safetensors_whatever_the_name(tmp_path):
    safetensors.torch.save_file({"half": TENSORS["half"]}, tmp_path / "file.pth")
    assert_equal(read(tmp_path / "file.pth"), {"half": TENSORS["half"]})


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_nothing_is_called(write, tmp_path):
    marker = tmp_path / "marker"
    write({"whole": _FLAT, "extra": Runs(Path.touch, marker)}, tmp_path / "file")
    assert_equal(read(tmp_path / "file"), {"whole": _FLAT})
    write({"whole": _FLAT, "extra": Runs(os.mkdir, str(marker))}, tmp_path / "file")
    with pytest.raises(InputError, match=r"would call \w+\.mkdir"):
        read(tmp_path / "file")
    assert not marker.exists()


def test_nothing_is_imported(tmp_path, monkeypatch):
    (tmp_path / "their_trainer.py").write_text("class Schedule: pass")
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "file").write_bytes(b"(dVschedule\nctheir_trainer\nSchedule\n)Rs.")
    assert read(tmp_path / "file") == {}
    assert "their_trainer" not in sys.modules


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_file_that_was_cut_short(write, tmp_path):
    write({"whole": _FLAT}, tmp_path / "file")
    data = (tmp_path / "file").read_bytes()
    for length in [*range(0, len(data), 50), len(data) - 8]:
        (tmp_path / "cut").write_bytes(data[:length])
        with pytest.raises(InputError, match="cut"):
            read(tmp_path / "cut")


@pytest.mark.parametrize(
    ("data", "words"),
    [(b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"), (b"<!DOCTYPE html><html>", "cannot be read")],
)
def test_what_a_failed_download_leaves(data, words, tmp_path):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(InputError, match=words):
        read(tmp_path / "file")


@pytest.mark.parametrize(("member", "words"), [("model/constants.pkl", "TorchScript"), ("model.pth", "Unpack it")])
def test_other_archives(member, words, tmp_path):
    with zipfile.ZipFile(tmp_path / "file", "w") as archive:
        archive.writestr(member, b"")
    with pytest.raises(InputError, match=words):
        read(tmp_path / "file")
