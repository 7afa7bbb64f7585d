"""What a step on a GPU asks of the host. The CPU stands in, on the routes that a GPU takes."""

import pytest
import tiny
import torch
from counting import counting_as_on_a_gpu
from step_cases import CASES, trainer_and_batches


def counted_step(name, images):
    """The second, since the first fills caches."""
    trainer, batches = trainer_and_batches(name, images)
    for _ in range(2):
        with counting_as_on_a_gpu() as counts:
            trainer.step(batches)
    return counts


@pytest.mark.parametrize("name", CASES)
def test_a_step_never_waits_and_its_operators_do_not_grow_with_the_batch(name):
    few, many = (counted_step(name, images) for images in (2, 5))
    assert not few.waits
    assert few.operators == many.operators and few.operators.total() > 500


def test_the_routes_of_a_gpu_take_the_same_step():
    hard_and_soft = tiny.SOFT.model_copy(update={"hard": tiny.TERMS})
    batches = [tiny.labelled_batch(), tiny.unlabelled_batch()]
    plain, other = (tiny.trainer(tiny.detector(), distill=hard_and_soft) for _ in range(2))
    expected = plain.step(batches).values
    with counting_as_on_a_gpu():
        actual = other.step(batches).values
    assert expected["pseudo_boxes"] > 0 and actual == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    "wait",
    [bool, torch.Tensor.cpu, torch.nonzero, lambda x: x[x > 0], lambda x: torch.tensor([1], device=x.device)],
    ids=["bool", "cpu", "nonzero", "mask", "upload"],
)
def test_the_counter_sees_a_wait(wait):
    values = torch.ones(1)
    with counting_as_on_a_gpu() as counts:
        wait(values)
    assert counts.waits.total() == 1
