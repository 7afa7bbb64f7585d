"""KD-UDA's losses and their alternatives, each against its definition written out slowly."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from acclimate.config import ClassifierSpec, Kd
from acclimate.data.batch import Images
from acclimate.models.classifier.model import ClassFeatures
from acclimate.models.families import build_detector
from acclimate.objectives.discrepancy import Dann, mmd
from acclimate.objectives.imitation import LogitDistance, Overhaul, Rkd, margins


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed)).requires_grad_()


def features(pooled=None, logits=None):
    return ClassFeatures(pooled, logits, [], None)


def assert_same_with_gradient(ours, slow, leaf):
    torch.testing.assert_close(ours, slow, rtol=1e-4, atol=1e-5)
    gradients = [torch.autograd.grad(loss, leaf, retain_graph=True)[0] for loss in (ours, slow)]
    assert gradients[1].abs().sum() > 0
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("offset", [0, 300])
def test_mmd_sums_five_kernels_around_the_mean_distance(offset):
    source, target = normal(4, 6), normal(4, 6, seed=1) + 0.5
    every = [*source, *target]
    bandwidth = torch.stack([(x - y).square().sum() for x, y in itertools.permutations(every, 2)]).mean().detach()

    def mean_kernel(xs, ys):
        powers = range(-2, 3)
        return sum((-(x - y).square().sum() / (bandwidth * 2**j)).exp() for x in xs for y in ys for j in powers) / 16

    slow = mean_kernel(source, source) + mean_kernel(target, target) - 2 * mean_kernel(source, target)
    assert_same_with_gradient(mmd(source + offset, target + offset), slow, source)


def test_mmd_of_identical_features_is_zero_with_a_finite_gradient():
    same = torch.ones(3, 5, requires_grad=True)
    mmd(same, same).backward()
    assert mmd(same, same) == 0 and same.grad.isfinite().all()


def test_dann_reverses_and_scales_only_the_gradient_of_the_features():
    dann, source, target = Dann(6), normal(4, 6), normal(4, 6, seed=1)
    logits = dann.discriminator(torch.cat([source, target]))[:, 0]
    plain = sum(
        F.binary_cross_entropy_with_logits(x, torch.full((4,), y)) for x, y in ((logits[:4], 1.0), (logits[4:], 0.0))
    )
    leaves = [source, dann.discriminator[0].weight]
    (of_source, of_weight), expected = (
        torch.autograd.grad(dann(source, target, 0.3), leaves),
        torch.autograd.grad(plain, leaves),
    )
    torch.testing.assert_close(of_source, -0.3 * expected[0])
    torch.testing.assert_close(of_weight, expected[1])


@pytest.mark.parametrize("kind", ["kl", "ce", "mse"])
def test_distances_of_logits(kind):
    student, teacher = normal(5, 7), 4 * normal(5, 7, seed=1)
    own, wanted = (student / 3).softmax(1), (teacher / 3).softmax(1)
    slow = {"kl": 9 * wanted * (wanted / own).log(), "ce": -9 * wanted * own.log(), "mse": (student - teacher) ** 2}
    ours = LogitDistance(Kd(loss=kind, temperature=3))(features(logits=student), features(logits=teacher))
    assert_same_with_gradient(ours, slow[kind].sum() / 5, student)
    assert torch.autograd.grad(ours, teacher, allow_unused=True) == (None,)


def test_rkd_compares_distances_and_angles_of_features_of_any_width():
    student, teacher = normal(4, 3), normal(4, 8, seed=1)

    def relations(points):
        distances = torch.stack([(x - y).norm() for x in points for y in points])
        cosines = [
            F.cosine_similarity(points[i] - points[j], points[k] - points[j], 0) if j not in (i, k) else torch.zeros(())
            for j, i, k in itertools.product(range(4), repeat=3)
        ]
        return distances / distances[distances > 0].mean(), torch.stack(cosines)

    distance, angle = map(F.smooth_l1_loss, relations(student), relations(teacher), strict=True)
    assert_same_with_gradient(Rkd()(features(student), features(teacher)), 25 * distance + 50 * angle, student)


def test_rkd_of_repeated_images_has_a_finite_gradient():
    student = torch.ones(3, 4, requires_grad=True)
    Rkd()(features(student), features(normal(3, 8))).backward()
    assert student.grad.isfinite().all()


def test_a_margin_is_the_mean_of_a_channels_negative_values():
    norm = nn.BatchNorm2d(4)
    norm.weight.data, norm.bias.data = torch.tensor([1, -2, 0.1, 0.0]), torch.tensor([0, 1, 5, 0.0])
    samples = 1 + 2 * normal(400_000)
    expected = torch.tensor([-math.sqrt(2 / math.pi), samples[samples < 0].mean().item(), -0.3, 0])
    torch.testing.assert_close(margins(norm), expected, atol=0.01, rtol=0)


def test_overhaul_compares_each_stage_before_its_relu():
    student, teacher = (build_detector(ClassifierSpec(backbone="test_resnet"), 3, seed) for seed in (0, 1))
    for norm in teacher.backbone.last_norms():
        nn.init.constant_(norm.weight, 0.2)
    images = Images((normal(2, 3, 64, 64).detach() * 50 + 128).to(torch.uint8), torch.tensor([[64, 64]] * 2))
    own, wanted, overhaul = student.features(images, True), teacher.features(images, True), Overhaul(student, teacher)
    assert all(maps.min() < 0 for maps in wanted.stages)
    slow = 0
    for stage, weight in enumerate([1 / 8, 1 / 4, 1 / 2, 1]):
        u = overhaul.connectors[stage](own.stages[stage])
        f = torch.maximum(wanted.stages[stage], margins(teacher.backbone.last_norms()[stage]).view(-1, 1, 1))
        slow += weight * torch.where((u <= f) & (f <= 0), 0, (u - f) ** 2).sum() / (10_000 * 2)
    assert_same_with_gradient(overhaul(own, wanted), slow, student.backbone.net.conv1[0].weight)
