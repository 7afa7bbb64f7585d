"""The demo, shortened. It downloads weights, and shows adaptation at work."""

import json
from unittest.mock import Mock, patch

import acclimate
from acclimate.cli import run
from acclimate.errors import Interrupted

DEMO = "acclimate.demonstration.run"


@patch.multiple(DEMO, BURN_IN_STEPS=80, STEPS=80, TRAINING_IMAGES=100, TEST_IMAGES=40)
def test_the_demo_gains_over_its_twin(tmp_path):
    acclimate.demo(out=tmp_path)
    scores = json.loads((tmp_path / "summary.json").read_text())["scores"]
    assert scores["twin"]["source_val"] > scores["twin"]["target_test"] + 10
    assert scores["delivered"]["target_test"] > scores["twin"]["target_test"] + 10
    assert "trained equally long" in (tmp_path / "report.html").read_text()


@patch.multiple(DEMO, TRAINING_IMAGES=2, TEST_IMAGES=2, launch=Mock(side_effect=Interrupted("Go on with --resume.")))
def test_a_stopped_demo_advises_no_option_that_it_lacks(tmp_path, capsys):
    assert run(["demo", "--out", str(tmp_path)]) == 1
    assert capsys.readouterr().err.endswith("start it again.\n")
