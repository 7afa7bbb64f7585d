"""What teacher and student each see and compute on a target batch."""

import copy
from unittest import mock

import pytest
import tiny
import torch

from acclimate.config import Augment, Distill
from acclimate.data.augment import augmented
from acclimate.data.batch import LabelledBatch
from acclimate.objectives.distillation import Distillation
from acclimate.objectives.supervised import Supervised

AUGMENT = Augment(mask_block=8)


def spy(owner, name):
    return mock.patch.object(owner, name, wraps=getattr(owner, name))


@pytest.mark.parametrize("term", tiny.TERMS)
def test_identical_teacher_student_and_view_give_no_gradient(term):
    def largest_gradient(view):
        student = tiny.detector()
        objective = Distillation(tiny.SOFT.model_copy(update={"target_view": view}), AUGMENT)
        objective(tiny.unlabelled_batch(), student, copy.deepcopy(student)).losses[f"loss_soft_{term}"].backward()
        return max(gradient.abs().max() for gradient in tiny.gradients(student).values())

    assert largest_gradient(()) < 1e-4 * largest_gradient(("mask",))


def test_the_teacher_sees_the_weak_view_once_and_the_student_the_strong_one():
    student, teacher, batch = tiny.detector(seed=1), tiny.detector(), tiny.unlabelled_batch()
    with (
        spy(teacher.backbone, "forward") as backbone,
        spy(teacher, "features") as weak,
        spy(student, "features") as strong,
    ):
        terms = Distillation(tiny.SOFT, AUGMENT)(batch, student, teacher)
    assert backbone.call_count == strong.call_count == 1
    assert torch.equal(weak.call_args.args[0].pixels, batch.images.pixels)
    assert torch.equal(strong.call_args.args[0].pixels, augmented(batch, tiny.SOFT.target_view, AUGMENT).pixels)
    sum(terms.losses.values()).backward()
    assert all(parameter.grad is None for parameter in teacher.parameters())


@pytest.mark.parametrize(
    ("hard", "soft"),
    [((), tiny.TERMS), (("objectness", "class"), ()), (("rpn_box",), ("class",)), (("roi_box",), ("roi_box",))],
)
def test_only_the_named_terms_are_computed(hard, soft):
    teacher = tiny.detector()
    objective = Distillation(Distill(hard=hard, soft=soft, threshold=0.4), AUGMENT)
    with spy(teacher, "outputs") as teacher_outputs:
        losses = objective(tiny.unlabelled_batch(), tiny.detector(seed=1), teacher).losses
    assert set(losses) == {f"loss_hard_{term}" for term in hard} | {f"loss_soft_{term}" for term in soft}
    assert teacher_outputs.called == bool(soft)


def test_hard_terms_are_the_supervised_losses_on_the_pseudo_boxes():
    student, teacher, batch = tiny.detector(seed=1), tiny.detector(), tiny.unlabelled_batch()
    found = teacher.detect(teacher.features(batch.images))
    settings = Distill(hard=tiny.TERMS, threshold=found.scores.median().item())
    found.valid.logical_and_(found.scores > settings.threshold)

    terms = Distillation(settings, AUGMENT)(batch, student, teacher)
    labelled = LabelledBatch(batch.images, batch.seeds, found)
    expected = Supervised(settings.target_view, AUGMENT)(labelled, student, teacher).losses
    tiny.assert_near({name.replace("hard_", ""): loss for name, loss in terms.losses.items()}, expected)
    assert terms.metrics["pseudo_boxes"] == found.valid.sum() / 2 > 0
