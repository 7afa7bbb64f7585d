"""A method under the trainer: the teacher's average, the weights of the streams, and what a step leaves alone."""

import copy
import random
from dataclasses import astuple

import numpy as np
import pytest
import tiny
import torch

from acclimate.config import Distill, Optimizer, Stage
from acclimate.objectives.method import EmaTeacher


def state_of(model):
    return {name: tensor.clone() for name, tensor in model.state_dict().items()}


def batches():
    """Three source images and two target images."""
    return [tiny.labelled_batch([*tiny.SHAPES, (40, 40)], objects=(4, 0, 1)), tiny.unlabelled_batch()]


@pytest.mark.parametrize("rate", [0, 0.75, 1])
def test_the_teacher_follows_the_formula_over_the_whole_state(rate):
    student = tiny.detector()
    trainer, expected = (
        tiny.trainer(student, batch_size=5, adapt=Stage(ema_rate=rate, warmup_steps=0)),
        state_of(student),
    )
    for _ in range(2):
        trainer.step(batches())
        expected = {name: rate * expected[name] + (1 - rate) * value for name, value in state_of(student).items()}
    torch.testing.assert_close(state_of(trainer.method.teacher.model), expected, rtol=1e-6, atol=1e-7)
    assert not torch.equal(student.head.fc1.weight, tiny.detector().head.fc1.weight)


def test_the_papers_rate_is_not_lost_to_rounding():
    student = tiny.detector()
    teacher, start = EmaTeacher(student, 0.9996), student.head.fc2.weight.detach().clone()
    with torch.no_grad():
        student.head.fc2.weight += 0.1
    for _ in range(100):
        teacher.update(torch.tensor(1 - teacher.rate))
    tiny.assert_near(teacher.model.head.fc2.weight - start, torch.full_like(start, 0.1 * (1 - 0.9996**100)), 2e-3)


def test_the_teacher_stays_in_eval_mode_and_out_of_the_parameters():
    method = tiny.trainer(tiny.detector()).method.train()
    assert not any(module.training for module in method.teacher.model.modules())
    assert not any(parameter.requires_grad for parameter in method.teacher.model.parameters())
    assert set(method.parameters()) == set(method.student.parameters())


@pytest.mark.parametrize(
    ("stage", "distill", "expected"),
    [
        ("burn_in", tiny.SOFT, [("source", 5)]),
        ("adapt", Distill(), [("source", 5)]),
        ("adapt", tiny.SOFT, [("source", 3), ("target", 2)]),
    ],
)
def test_streams(stage, distill, expected):
    parts = tiny.trainer(tiny.detector(), stage, batch_size=5, distill=distill).method.parts
    assert [(objective.domain, size) for objective, size in parts] == expected


@pytest.mark.parametrize("micro_batch_size", [1, 2, 8])
def test_a_step_weights_each_stream_by_its_share_at_any_micro_batch_size(micro_batch_size):
    distill = tiny.SOFT.model_copy(update={"hard": tiny.TERMS})
    trainer = tiny.trainer(tiny.detector(), batch_size=5, micro_batch_size=micro_batch_size, distill=distill)
    student, teacher = copy.deepcopy(trainer.method.student), trainer.method.teacher.model
    expected = {}
    for (objective, _), batch in zip(trainer.method.parts, batches(), strict=True):
        losses = objective(batch, student, teacher).losses
        (sum(losses.values()) * len(batch) / 5).backward()
        expected |= {name: loss.item() for name, loss in losses.items()}

    values = trainer.step(batches()).values
    assert {name: values[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    tiny.assert_near(tiny.gradients(trainer.method.student), tiny.gradients(student), 1e-3)


@pytest.mark.parametrize("name", ["sgd", "adamw"])
@pytest.mark.parametrize("frozen_stages", [0, 5])
def test_the_fused_update_equals_the_plain_one(name, frozen_stages):
    """A fused kernel pairs elements by their place in memory, so it needs gradients laid out as their weights are."""
    student = tiny.detector(frozen_stages=frozen_stages)
    trainer = tiny.trainer(student, batch_size=5, optimizer=Optimizer(name=name, learning_rate=1e-3, weight_decay=0.1))
    copies = [parameter.detach().clone(memory_format=torch.contiguous_format) for parameter in trainer.trained]
    kind, options = (torch.optim.SGD, {"momentum": 0.9}) if name == "sgd" else (torch.optim.AdamW, {})
    plain = kind(copies, lr=1e-3, weight_decay=0.1, foreach=False, **options)
    for _ in range(2):
        trainer.step(batches())
        for own, parameter in zip(copies, trainer.trained, strict=True):
            own.grad = parameter.grad.contiguous()
        plain.step()
    torch.testing.assert_close(trainer.trained, copies, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("view", [(), ("jitter", "blur", "erase", "mask")])
def test_a_step_changes_neither_its_inputs_nor_the_global_random_state(view):
    def random_states():
        _, keys, position, *_ = np.random.get_state()
        return random.getstate(), keys.tolist(), position, torch.get_rng_state().tolist()

    distill = tiny.SOFT.model_copy(update={"target_view": view, "hard": tiny.TERMS})
    trainer = tiny.trainer(tiny.detector(), batch_size=5, distill=distill, adapt=Stage(source_view=view))
    given, before = batches(), random_states()
    trainer.step(given)
    assert random_states() == before
    torch.testing.assert_close(list(map(astuple, given)), list(map(astuple, batches())), rtol=0, atol=0)


def test_a_step_that_is_not_finite_moves_neither_network():
    student = tiny.detector()
    with torch.no_grad():
        student.pyramid.output[0].bias[0] = torch.nan
    trainer, before = tiny.trainer(student, batch_size=5), state_of(student)
    result = trainer.step(batches())
    assert result.skipped and "loss_objectness" in result.faults
    for model in (student, trainer.method.teacher.model):
        torch.testing.assert_close(state_of(model), before, rtol=0, atol=0, equal_nan=True)
