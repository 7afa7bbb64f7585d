import gc
import os

import numpy as np
import pytest
import torch
from tiny_runs import options

import acclimate
import acclimate.job.launch
from acclimate.demonstration.scenes import write_set

if "PYTEST_XDIST_WORKER" in os.environ:  # The workers share the cores.
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"


def pytest_collection_modifyitems(items):
    """The longest test goes first, so that the other workers have something to do meanwhile."""
    items.sort(key=lambda item: item.path.name != "test_demo.py")


def pytest_collection_finish():
    """The objects of torch and timm stay to the end, and searching them for garbage takes a fifth of a tiny run."""
    gc.freeze()
    gc.set_threshold(100_000)


def pytest_unconfigure():
    """Or extensions that count their objects would report the frozen ones as leaks."""
    gc.unfreeze()


@pytest.fixture(autouse=True)
def whole_reports(monkeypatch):
    """A run only announces a part of its report that failed, and no test would notice that."""
    monkeypatch.setattr("acclimate.job.reporting.notify", pytest.fail)


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("scenes"), np.random.default_rng(0)
    write_set(folder / "source", 10, False, random)
    write_set(folder / "val", 5, False, random)
    write_set(folder / "target", 7, True, random)
    write_set(folder / "test", 3, True, random)
    return folder


@pytest.fixture(scope="session")
def finished(scenes, tmp_path_factory):
    """A finished tiny run. Copy it before changing it."""
    out = tmp_path_factory.mktemp("finished")
    acclimate.adapt(**options(scenes, out, target_test=scenes / "test.json"))
    return out
