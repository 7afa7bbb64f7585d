"""What a release wrote must open in every later one.

`stored/version-1.json` describes a model file and an interrupted run as format 1 lays them out, with the shapes of the
tensors in place of their megabytes. Never edit it: a new format gets a new file, and this one a migration.
"""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

import acclimate
from acclimate.job.folder import RunFolder
from acclimate.training.feed import build_trainer
from acclimate.training.world import World

DESCRIPTION = Path(__file__).parent / "stored" / "version-1.json"


def seeded_weights(shapes):
    weights = {}
    for name, shape in shapes.items():
        values = np.random.RandomState(zlib.crc32(name.encode())).normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        values = 1 + 0.1 * values if name.endswith("scale") else values if len(shape) > 1 else 0.1 * values
        weights[name] = torch.from_numpy(values).float()
    return weights


def best_detections(description, folder):
    save_file(seeded_weights(description["weights"]), folder / "model.safetensors", description["metadata"])
    picture = Image.fromarray(np.random.RandomState(0).randint(256, size=(9, 12, 3), dtype=np.uint8)).resize((120, 90))
    (found,) = acclimate.load(folder, device="cpu").predict(picture, 0)
    return np.c_[found.boxes, 100 * found.scores, found.classes][:5]


@pytest.fixture
def description():
    return json.loads(DESCRIPTION.read_text())


def test_a_model_file_gives_the_same_detections(description, tmp_path):
    np.testing.assert_allclose(best_detections(description, tmp_path), description["detections"], atol=0.05)


def test_a_run_opens_with_its_optimiser_state_on_the_same_weights(description, tmp_path):
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints" / "plan.json").write_text(json.dumps(description["plan"]))
    plan = RunFolder(tmp_path).read_plan()
    trainer = build_trainer(plan.model.build(), plan.config, "adapt", World(torch.device("cpu")))
    names = {parameter: name for name, parameter in trainer.method.student.named_parameters()}
    groups = [[names[parameter] for parameter in group["params"]] for group in trainer.optimizer.param_groups]
    assert groups == description["optimizer_groups"]
    assert sorted(trainer.state_dict()) == description["trainer_keys"]
