"""The benchmarks run, and measure what they say. No test looks at how long anything took."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import speed
from common.measuring import run_call, run_python
from common.steps import step_cases

from acclimate.config.presets import preset_names

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")


def test_the_command_prints_a_row_for_each_case(capsys):
    only = ["--only", "evaluate-predictions", "mean-teacher", "--inputs", "200-classes"]
    speed.main([*only, "--images", "1", "--steps", "1", "--device", "cpu"])

    lines = capsys.readouterr().out.splitlines()
    _, small, larger, _, step = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "| " in line)
    assert small[:2] == ["evaluate-predictions", "small"]
    assert larger[:2] == ["evaluate-predictions", "200-classes"]
    assert [cell.endswith("x)") for cell in small[2:] + larger[2:]] == [False] * 4 + [True] * 4
    model, method, _, _, waiting, pseudo_boxes = step
    assert (model, method) == ("default", "mean-teacher")
    assert waiting.endswith("%")
    assert int(pseudo_boxes) > 0


def test_every_method_has_a_step():
    methods = {method for _, method in step_cases()}
    assert methods == {"auto", *preset_names("methods")} - {"oracle", "oracle-pooled"}


def test_memory_is_that_of_the_work_and_not_of_this_process():
    assert run_python("-c", "pass").cost.mebibytes < 50
    assert run_python("-c", "b'x' * 100 * 2**20").cost.mebibytes > 100
    assert 80 < run_call(lambda: np.ones(100 * 2**20, np.uint8).sum())[1].mebibytes < 150


@pytest.mark.parametrize("script", sorted(Path(speed.__file__).parent.glob("*.py")), ids=lambda script: script.stem)
def test_a_script_finds_all_that_it_imports(script):
    assert callable(runpy.run_path(str(script))["main"])
