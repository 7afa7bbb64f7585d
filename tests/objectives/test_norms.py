"""Whose images the running statistics of batch norms come from, and that no accident changes them."""

import copy
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import pytest
import tiny
import torch
from torch import nn

from acclimate.config import Distill, Optimizer, Stage
from acclimate.data.batch import ScoredBoxes
from acclimate.objectives.method import Method
from acclimate.training.world import World

POLICIES = ("source", "mixed", "target")
EMA_RATE = 0.75


class Probe(nn.Module):
    """As much of a detector as a step needs. Its `norm` sees the pixels, so its statistics are known."""

    task, class_count, loss_terms = "detection", 0, ("class",)
    slow_layers = undecayed_layers = copied_layers = ()

    def __init__(self):
        super().__init__()
        self.dropout, self.norm = nn.Dropout(1), nn.BatchNorm2d(3)
        self.frozen_norm = nn.BatchNorm2d(3)

    def train(self, mode=True):
        super().train(mode).frozen_norm.eval()
        return self

    def features(self, images):
        maps = self.norm(images.pixels.float())
        return self.frozen_norm(maps + self.dropout(maps))

    def sample(self, features, labels, seeds):
        return None

    def outputs(self, features, sample):
        return features

    def losses(self, outputs, sample, terms):
        return {"class": outputs.sigmoid().mean()}

    def detect(self, features, threshold=None):
        labels = tiny.labelled_batch().labels
        return ScoredBoxes(labels.corners, labels.classes, labels.valid, labels.valid.float())


def flat(batch, *values):
    """The batch with each image in one shade."""
    pixels = torch.tensor(values, dtype=torch.uint8).view(-1, 1, 1, 1).expand_as(batch.images.pixels)
    return replace(batch, images=replace(batch.images, pixels=pixels))


SOURCE, TARGET = flat(tiny.labelled_batch(), 10, 30), flat(tiny.unlabelled_batch(), 180, 220)


def trainer_with(policy, stage="adapt", target_view=(), **changes):
    plain = Stage(source_view=(), ema_rate=EMA_RATE, warmup_steps=0)
    settings = {"distill": Distill(hard=("class",), target_view=target_view), "burn_in": plain, "adapt": plain}
    return tiny.trainer(Probe(), stage, norm_statistics=policy, optimizer=Optimizer(), **settings | changes)


def buffers(trainer):
    networks = {"student": trainer.method.student, "teacher": trainer.method.teacher.model}
    return {(role, name): b.clone() for role, network in networks.items() for name, b in network.named_buffers()}


def teacher_mean(trainer):
    return trainer.method.teacher.model.norm.running_mean[0].item()


@pytest.mark.parametrize(
    ("policy", "mean"),
    [("source", 0.25 * 0.1 * 20), ("mixed", 0.25 * (0.9 * 0.1 * 20 + 0.1 * 200)), ("target", 0.1 * 200)],
)
def test_the_teacher_carries_the_statistics_that_were_asked_for(policy, mean):
    trainer = trainer_with(policy)
    trainer.step([SOURCE, TARGET])
    teacher = trainer.method.teacher.model
    assert teacher_mean(trainer) == pytest.approx(mean)
    assert teacher.norm.num_batches_tracked == 1 and (teacher.norm.running_var != 1).all()
    assert not teacher.frozen_norm.running_mean.any() and teacher.frozen_norm.num_batches_tracked == 0
    assert not any(module.training for module in teacher.modules())


def test_frozen_statistics_stay_and_serve_the_student_too():
    whole, split = (trainer_with("frozen", micro_batch_size=size) for size in (2, 1))
    before = buffers(whole)
    results = [trainer.step([flat(SOURCE, 0, 2), flat(TARGET, 1, 3)]) for trainer in (whole, split)]
    torch.testing.assert_close(buffers(whole), before, rtol=0, atol=0)
    assert results[0].values == pytest.approx(results[1].values, rel=1e-4)
    assert whole.method.teacher.model.norm.bias.all()


def test_statistics_are_not_frozen_in_the_burn_in():
    trainer = trainer_with("frozen", "burn_in", batch_size=2)
    trainer.step([SOURCE])
    assert teacher_mean(trainer) == pytest.approx(0.25 * 0.1 * 20)


@pytest.mark.parametrize("micro_batch_size", [1, 2])
def test_the_targets_statistics_come_from_its_weak_view_however_it_is_split(micro_batch_size):
    trainer = trainer_with("target", target_view=("mask",), micro_batch_size=micro_batch_size)
    trainer.step([SOURCE, flat(TARGET, 200, 200)])
    assert teacher_mean(trainer) == pytest.approx(0.1 * 200)


def test_later_the_targets_statistics_are_renewed_every_fourth_step():
    trainer, means = trainer_with("target"), []
    trainer.steps_done = 99
    for _ in range(6):
        trainer.step([SOURCE, TARGET])
        means.append(teacher_mean(trainer))
    assert means == pytest.approx([0, 20, 20, 20, 20, 38])


@pytest.mark.parametrize(("ema_start", "share"), [(0, 0.25), (1, 1)])
def test_without_a_target_the_teacher_follows_the_student(ema_start, share):
    stage = Stage(source_view=(), ema_rate=EMA_RATE, ema_start=ema_start)
    trainer = trainer_with("target", "burn_in", batch_size=2, burn_in=stage)
    trainer.step([SOURCE])
    assert teacher_mean(trainer) == pytest.approx(share * 0.1 * 20)


@pytest.mark.parametrize("policy", POLICIES)
def test_a_skipped_step_leaves_no_trace(policy):
    trainer = trainer_with(policy)
    trainer.step([SOURCE, TARGET])
    before = buffers(trainer)
    with torch.no_grad():
        trainer.method.student.norm.weight.fill_(math.nan)
    assert trainer.step([SOURCE, TARGET]).skipped
    torch.testing.assert_close(buffers(trainer), before, rtol=0, atol=0)


def test_a_variance_that_overflows_in_a_good_step_is_not_kept():
    trainer = trainer_with("target")
    with torch.no_grad():
        trainer.method.teacher.model.norm.weight.fill_(1e30)
    assert not trainer.step([SOURCE, TARGET]).skipped
    assert all(buffer.isfinite().all() for buffer in buffers(trainer).values())


@pytest.mark.parametrize("policy", POLICIES)
def test_a_retry_counts_no_image_twice(policy, monkeypatch):
    small, halved = trainer_with(policy, micro_batch_size=1), trainer_with(policy, micro_batch_size=2)
    forward = Method.forward

    def limited(method, objective, batch):
        terms = forward(method, objective, batch)
        if objective.domain == "target" and len(batch) > 1:
            raise torch.OutOfMemoryError
        return terms

    monkeypatch.setattr(Method, "forward", limited)
    for trainer in (small, halved):
        trainer.step([SOURCE, TARGET])
    torch.testing.assert_close(buffers(halved), buffers(small), rtol=0, atol=0)


@pytest.mark.parametrize("policy", POLICIES)
def test_the_state_holds_all_that_the_statistics_depend_on(policy):
    whole, resumed = trainer_with(policy), trainer_with(policy)
    whole.step([SOURCE, TARGET])
    resumed.load_state_dict(copy.deepcopy(whole.state_dict()))
    for trainer in (whole, resumed):
        trainer.step([SOURCE, TARGET])
    torch.testing.assert_close(buffers(resumed), buffers(whole), rtol=0, atol=0)


@dataclass(frozen=True)
class ThreadWorld(World):
    meeting: threading.Barrier = None
    shares: dict = None

    def sum(self, values):
        self.shares[self.rank] = values
        self.meeting.wait()
        total = self.shares[0] + self.shares[1]
        self.meeting.wait()
        return total


@pytest.mark.parametrize("policy", POLICIES)
def test_processes_end_a_step_with_the_mean_of_their_statistics(policy):
    alone, ranks = trainer_with(policy), [trainer_with(policy), trainer_with(policy)]
    meeting, shares = threading.Barrier(2, timeout=60), {}

    def step(rank):
        ranks[rank].world = ThreadWorld(torch.device("cpu"), rank, 2, meeting, shares)
        ranks[rank].step([SOURCE[rank : rank + 1], TARGET[rank : rank + 1]])

    with torch.random.fork_rng(devices=[]), ThreadPoolExecutor(2) as threads:
        list(threads.map(step, range(2)))
    alone.step([SOURCE, TARGET])
    torch.testing.assert_close(buffers(ranks[0]), buffers(ranks[1]), rtol=0, atol=0)
    assert teacher_mean(ranks[0]) == pytest.approx(teacher_mean(alone))


def test_frozen_norms_cost_no_further_pass(monkeypatch):
    trainer, passes = tiny.trainer(tiny.detector(), norm_statistics="target"), []
    teacher = trainer.method.teacher.model
    features = teacher.features
    monkeypatch.setattr(teacher, "features", lambda images: passes.append(images) or features(images))
    trainer.step([tiny.labelled_batch(), tiny.unlabelled_batch()])
    assert len(passes) == 1
