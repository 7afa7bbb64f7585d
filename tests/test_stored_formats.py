"""What a release wrote must open in every later one.

Each file in `stored` describes a model file, and perhaps an interrupted run, as a format lays them out, with the shapes
of the tensors in place of their megabytes. Never edit one: a new format gets new files, and these a migration.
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
from acclimate.job.networks import trainer_for
from acclimate.training.world import World

DESCRIPTIONS = {file.stem: json.loads(file.read_text()) for file in sorted(Path(__file__).parent.glob("stored/*.json"))}


def seeded_weights(shapes):
    weights = {}
    for name, shape in shapes.items():
        values = np.random.RandomState(zlib.crc32(name.encode())).normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        is_gain = name.endswith(("scale", "running_var")) or (name.endswith("weight") and len(shape) == 1)
        values = 1 + 0.1 * values if is_gain else values if len(shape) > 1 else 0.1 * values
        weights[name] = torch.tensor(values).float()
    return weights


def best_detections(description, folder):
    save_file(seeded_weights(description["weights"]), folder / "model.safetensors", description["metadata"])
    picture = Image.fromarray(np.random.RandomState(0).randint(256, size=(9, 12, 3), dtype=np.uint8)).resize((120, 90))
    (found,) = acclimate.load(folder, device="cpu").predict(picture, 0)
    return np.c_[found.boxes, 100 * found.scores, found.classes][:5]


@pytest.mark.parametrize("description", DESCRIPTIONS.values(), ids=DESCRIPTIONS)
def test_a_model_file_gives_the_same_detections(description, tmp_path):
    expected = description["detections"]
    np.testing.assert_allclose(best_detections(description, tmp_path)[: len(expected)], expected, atol=0.05)


@pytest.mark.parametrize("name", [name for name, description in DESCRIPTIONS.items() if "plan" in description])
def test_a_run_opens_with_its_optimiser_state_on_the_same_weights(name, tmp_path):
    description = DESCRIPTIONS[name]
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints" / "plan.json").write_text(json.dumps(description["plan"]))
    plan = RunFolder(tmp_path).read_plan()
    trainer = trainer_for([model.build() for model in plan.models], plan.config, "adapt", World(torch.device("cpu")))
    names = {parameter: key.removeprefix("student.") for key, parameter in trainer.method.named_parameters()}
    groups = [
        [names[parameter] for parameter in group["params"]]
        for learner in trainer.learners
        for group in learner.optimizer.param_groups
    ]
    assert groups == description["optimizer_groups"]
    assert sorted(trainer.state_dict()) == description["trainer_keys"]
