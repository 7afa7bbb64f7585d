"""What needs no model does not wait for PyTorch."""

import json
import subprocess
import sys

_SCRIPT = """
import json, sys
from acclimate import cli
statuses = [cli.run(tokens) for tokens in json.loads(sys.argv[1])]
print(json.dumps([statuses, "torch" in sys.modules]))
"""


def test_scoring_a_file_and_plain_mistakes_need_no_torch(scenes, tmp_path):
    labels, images = str(scenes / "val.json"), str(scenes / "val")
    found = json.loads((scenes / "val.json").read_text())
    (tmp_path / "found.json").write_text(json.dumps([box | {"score": 1} for box in found["annotations"]]))
    (tmp_path / "run").mkdir()
    for name in ("config.yaml", "log.jsonl"):
        (tmp_path / "run" / name).touch()
    mistakes = {
        "a: no such": ["predict", "a", images, "--out", "new.json"],
        "b: no such": ["predict", "run", "b", "--out", "new.json"],
        "c: no such": ["evaluate", labels, "--model", "c"],
        "d: no such": ["export", "d", "--out", "new.onnx"],
        "e: no such": ["diagnose", "e", "--source", images, "--target", images, "--out", "new"],
        "f: no such": ["report", "f"],
        "Name it new.csv": ["predict", "run", images, "--out", "new.json", "--format", "csv"],
        "Name it new.onnx": ["export", "run", "--out", "new.tflite"],
        "this as --model": ["evaluate", "run", "--model", labels],
    }
    commands = [["evaluate", labels, "--predictions", "found.json"], *mistakes.values()]
    command = [sys.executable, "-c", _SCRIPT, json.dumps(commands)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout.splitlines()[-1]) == [[0] + [2] * len(mistakes), False]
    assert [message for message in mistakes if message not in done.stderr] == []
