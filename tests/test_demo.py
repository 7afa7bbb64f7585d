"""The demo in full. It downloads weights, and shows adaptation at work."""

import json

import acclimate


def test_the_demo_gains_over_its_twin(tmp_path):
    acclimate.demo(out=tmp_path)
    scores = json.loads((tmp_path / "summary.json").read_text())["scores"]
    assert scores["twin"]["source_val"] > scores["twin"]["target_test"] + 10
    assert scores["delivered"]["target_test"] > scores["twin"]["target_test"] + 3
    assert "trained equally long" in (tmp_path / "report.html").read_text()
