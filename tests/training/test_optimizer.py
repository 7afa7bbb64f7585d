"""Which rate and weight decay each parameter gets, at each step."""

import pytest
import tiny
import torch
from families.rcnn import CASES

from acclimate.config import Optimizer, Stage
from acclimate.training.optimizer import build_optimizer, set_rate


def groups_by_name(case, **settings):
    model = tiny.model_info(CASES[case].spec).build()
    optimizer = build_optimizer(model, Optimizer(**settings), torch.nn.ModuleList())
    names = {parameter: name for name, parameter in model.named_parameters()}
    return {names[parameter]: group for group in optimizer.param_groups for parameter in group["params"]}


def test_layer_decay_counts_blocks_from_the_end():
    groups = groups_by_name("vitdet", name="adamw", layer_decay=0.5)
    depths = {"backbone.net.pos_embed": 9, "backbone.net.patch_embed.proj.weight": 9, "head.fc1.weight": 0}
    depths |= {"backbone.net.blocks.0.attn.rel_pos_h": 8, "backbone.net.blocks.7.mlp.fc1.bias": 1}
    assert {name: groups[name]["factor"] for name in depths} == {name: 0.5**depth for name, depth in depths.items()}


@pytest.mark.parametrize("decay_norms", [False, True])
def test_norms_and_positions_get_no_weight_decay(decay_norms):
    groups = groups_by_name("vitdet", weight_decay=0.1, decay_norms=decay_norms)
    norms = {"backbone.net.blocks.0.norm1.weight", "pyramid.output.0.1.bias", "head.convs.0.1.weight"}
    assert {groups[name]["weight_decay"] for name in norms} == {0.1 * decay_norms}
    assert [groups[name]["weight_decay"] for name in ("backbone.net.pos_embed", "head.fc1.bias")] == [0, 0.1]


def test_nesterov():
    assert [groups_by_name("rcnn-3-stages", nesterov=on)["head.fc1.bias"]["nesterov"] for on in (0, 1)] == [False, True]


@pytest.mark.parametrize(
    ("schedule", "rates"), [("constant", [0.01, 1, 1, 1]), ("step", [0.01, 1, 0.1, 0.1]), ("cosine", [0.01, 0.5, 0, 0])]
)
def test_schedules(schedule, rates):
    optimizer = torch.optim.SGD([{"params": [torch.zeros(1)], "factor": 0.5}])
    settings, stage = (
        Optimizer(learning_rate=4, schedule=schedule),
        Stage(warmup_steps=10, decay_steps=100, rate_factor=0.25),
    )
    assert [set_rate(optimizer, settings, stage, step) for step in (0, 50, 100, 150)] == pytest.approx(rates)
    assert optimizer.param_groups[0]["lr"] == pytest.approx(rates[-1] / 2)
