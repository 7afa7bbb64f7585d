import numpy as np
import pytest
from tiny_runs import options

import acclimate
from acclimate.demonstration.scenes import write_set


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
