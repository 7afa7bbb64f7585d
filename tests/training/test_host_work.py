"""What a step on a GPU asks of the host. The CPU stands in, on the routes that a GPU takes."""

import pytest
import tiny
import torch
from counting import counting_as_on_a_gpu
from families import yolo

from acclimate.config import Align, Distill, Optimizer

HARD = Distill(hard=("objectness", "class"), threshold=0.4, class_thresholds=(0.3, 0.4, 0.5))
YOLO = next(iter(yolo.CASES.values())).spec
CASES = {
    "aldi++": (tiny.SPEC, {}),
    "thresholds by class": (tiny.SPEC, {"distill": HARD, "optimizer": Optimizer(name="adamw", clip_norm=1)}),
    "alignment": (tiny.SPEC, {"align": Align(image="sada", instance="sada", consistency=True)}),
    "fp16": (tiny.SPEC, {"precision": "fp16"}),
    "yolo": (YOLO, {"distill": HARD, "norm_statistics": "target"}),
}


def counted_step(spec, settings, images):
    """The second, since the first fills caches."""
    model = tiny.model_info(spec).build()
    trainer = tiny.trainer(model, batch_size=2 * images, micro_batch_size=images, **settings)
    shapes = tiny.SHAPES[:1] * images
    of_domain = {"source": tiny.labelled_batch(shapes, [3] * images), "target": tiny.unlabelled_batch(shapes)}
    batches = [of_domain[objective.domain] for objective, _ in trainer.method.parts]
    for _ in range(2):
        with counting_as_on_a_gpu() as counts:
            trainer.step(batches)
    return counts


@pytest.mark.parametrize(("spec", "settings"), CASES.values(), ids=CASES)
def test_a_step_never_waits_and_its_operators_do_not_grow_with_the_batch(spec, settings):
    few, many = (counted_step(spec, settings, images) for images in (2, 5))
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
    [bool, torch.Tensor.tolist, torch.nonzero, lambda x: x[x > 0], lambda x: torch.tensor([1], device=x.device)],
    ids=["bool", "tolist", "nonzero", "mask", "upload"],
)
def test_the_counter_sees_a_wait(wait):
    values = torch.ones(1)
    with counting_as_on_a_gpu() as counts:
        wait(values)
    assert counts.waits.total() == 1
