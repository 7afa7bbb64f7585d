"""Steps of KD-UDA and its baselines: who learns what, and when."""

import copy
import math
from pathlib import Path

import pytest
import timm
import torch
import torch.nn.functional as F

from acclimate.config import ClassifierSpec, Config
from acclimate.config.flat import to_config
from acclimate.data.batch import Batch, Boxes, Images, LabelledBatch, Pairs
from acclimate.job.networks import learners_of, trainer_for
from acclimate.models.cost import flops
from acclimate.models.families import build_detector
from acclimate.objectives.discrepancy import mmd
from acclimate.objectives.norms import estimate_statistics
from acclimate.training.world import World

SIDE = 48
SETTINGS = {
    "source": Path("unused"),
    "task": "classification",
    "detector.family": "classifier",
    "detector.backbone": "test_resnet",
    "detector.backbone_options": {"layers": [2, 2, 2, 2], "zero_init_last": False},
    "student.model": "timm:test_resnet",
    "student.detector.family": "classifier",
    "student.detector.backbone": "test_resnet",
    "student.optimizer.learning_rate": 0.01,
    "student.optimizer.weight_decay": 0,
    "optimizer.learning_rate": 0.01,
    "optimizer.weight_decay": 0,
    "uda.loss": "mmd",
    "uda.schedule_steps": 6,
    "adapt.source_view": [],
    "adapt.ema_rate": 0,
    "adapt.warmup_steps": 0,
    "norm_statistics": "mixed",
    "precision": "fp32",
    "image_size": SIDE,
    "batch_size": 8,
    "micro_batch_size": 8,
}


def images(seed, level=256):
    pixels = torch.randint(level, (4, 3, SIDE, SIDE), dtype=torch.uint8, generator=torch.Generator().manual_seed(seed))
    return Images(pixels, torch.tensor([[SIDE, SIDE]] * 4))


LABELS = Boxes(torch.zeros(4, 1, 4), torch.tensor([[0], [1], [2], [0]]), torch.ones(4, 1, dtype=torch.bool))
PAIRS = Pairs(LabelledBatch(images(0), torch.arange(4), LABELS), Batch(images(1, 100), torch.arange(4)))


def trainer_with(changes=None):
    config: Config = to_config(SETTINGS | (changes or {}))
    networks = [build_detector(own.detector, 3, seed) for seed, own in enumerate(learners_of(config))]
    return trainer_for(networks, config, "adapt", World(torch.device("cpu")))


def weights(network):
    return torch.cat([parameter.detach().flatten() for parameter in network.parameters()])


def test_a_step_is_the_papers_loss_with_an_optimiser_for_each_network():
    trainer = trainer_with()
    trainer.steps_done = 2
    teacher, student = copy.deepcopy(trainer.method.networks)
    gamma, beta = 2 / (1 + math.exp(-10 * 3 / 6)) - 1, 0.1 * math.exp(math.log(9) * 2 / 6)
    large, small = ([net.features(half.images) for half in (PAIRS.source, PAIRS.target)] for net in (teacher, student))

    def distance(domain):
        wanted = (large[domain].logits.detach() / 20).softmax(1)
        return 400 * F.kl_div((small[domain].logits / 20).log_softmax(1), wanted, reduction="batchmean")

    labels = LABELS.classes[:, 0]
    adapting = F.cross_entropy(large[0].logits, labels) + gamma * mmd(large[0].pooled, large[1].pooled)
    teaching = distance(1) + 0.8 * distance(0) + 0.2 * F.cross_entropy(small[0].logits, labels)
    ((1 - beta) * adapting + beta * teaching).backward()
    result = trainer.step([PAIRS])
    assert (result.values["beta"], result.values["gamma"]) == pytest.approx((beta, gamma))
    for ours, plain, rate in zip(trainer.method.networks, (teacher, student), (0.01, 0.03), strict=True):
        gradient = torch.cat([parameter.grad.flatten() for parameter in plain.parameters()])
        assert ((weights(plain) - weights(ours)) / rate - gradient).norm() < 0.01 * gradient.norm()


@pytest.mark.parametrize("kd", ["kl", "ce", "mse", "overhaul", "rkd"])
def test_the_teacher_learns_nothing_from_its_student(kd):
    trainer = trainer_with({"kd.loss": kd, "kd.assistant": "test_resnet"})
    ((objective, _),) = trainer.method.parts
    teacher, assistant, student = (net.backbone.net.conv1[0].weight for net in trainer.method.networks)
    learners = {"loss_class": teacher, "loss_mmd": teacher}
    for name, weight in (("assistant", assistant), ("student", student)):
        learners |= {f"loss_{name}_{term}": weight for term in ("kd_source", "kd_target", "class")}
    losses = trainer.method(objective, PAIRS).losses
    assert losses.keys() == learners.keys()
    for name, loss in losses.items():
        gradients = torch.autograd.grad(loss, [teacher, assistant, student], retain_graph=True, allow_unused=True)
        reached = [gradient is not None and bool(gradient.any()) for gradient in gradients]
        assert reached == [weight is learners[name] for weight in (teacher, assistant, student)], name


TEACHER, STUDENT = [True, False], [False, True]
ON_SOURCE = {"loss_student_kd_source", "loss_student_class"}


@pytest.mark.parametrize(
    ("order", "phases"),
    [
        ("uda-then-kd", [(TEACHER, {"loss_class", "loss_dann"}), (STUDENT, {"loss_student_kd_target"})]),
        ("kd-then-uda", [(TEACHER, {"loss_class"}), (STUDENT, ON_SOURCE), (STUDENT, {"loss_class", "loss_dann"})]),
    ],
)
def test_a_baseline_trains_one_network_at_a_time_in_equal_phases(order, phases):
    decaying = {"optimizer.weight_decay": 0.1, "student.optimizer.weight_decay": 0.1}
    trainer = trainer_with({"kd.order": order, "uda.loss": "dann"} | decaying)
    for learns, losses in (phase for phase in phases for _ in range(6 // len(phases))):
        before = [copy.deepcopy(network.state_dict()) for network in trainer.method.networks]
        values = trainer.step([PAIRS]).values
        assert {name for name in values if name.startswith("loss")} == losses
        pairs = zip(before, trainer.method.networks, strict=True)
        assert [any(not old[k].equal(v) for k, v in net.state_dict().items()) for old, net in pairs] == learns


def test_a_losses_own_weights_train_with_the_network_that_it_serves():
    trainer = trainer_with({"kd.loss": "overhaul", "uda.loss": "dann"})
    helpers = trainer.method.parts[0][0].trained_with
    before = [weights(helper) for helper in helpers]
    trainer.step([PAIRS])
    for learner, helper, old in zip(trainer.learners, helpers, before, strict=True):
        assert set(helper.parameters()) <= set(learner.trained) and not weights(helper).equal(old)


@pytest.mark.parametrize(("policy", "shares"), [("source", (0.1, 0)), ("target", (0, 0.1)), ("mixed", (0.09, 0.1))])
def test_the_running_statistics_come_from_the_chosen_domain(policy, shares):
    trainer = trainer_with({"norm_statistics": policy})
    network = trainer.method.networks[1]
    halves = PAIRS.source.images, PAIRS.target.images
    means = [network.backbone.net.conv1[0](network.normalise(x.pixels, x.inside())).mean((0, 2, 3)) for x in halves]
    trainer.step([PAIRS])
    delivered = trainer.method.averages[1].model.backbone.net.conv1[1].running_mean
    torch.testing.assert_close(delivered, shares[0] * means[0] + shares[1] * means[1])


def test_adabn_gives_plain_averages_and_keeps_the_weights():
    network = build_detector(ClassifierSpec(backbone="resnet10t"), 3)
    before, batches = weights(network), [images(0), images(1, 100)[:2], images(2)[:1]]
    estimate_statistics(network, batches)
    seen = torch.cat([network.backbone.net.conv1[0](network.normalise(x.pixels, x.inside())) for x in batches[:2]])
    torch.testing.assert_close(network.backbone.net.conv1[1].running_mean, seen.mean((0, 2, 3)))
    assert weights(network).equal(before) and not any(module.training for module in network.modules())


def test_a_channels_score_is_its_activation_times_its_gradient():
    trainer = trainer_with({"kd.order": "prune"})
    network, ((objective, _),) = trainer.method.student, trainer.method.parts
    activations = []
    network.backbone.net.conv1[3].register_forward_pre_hook(lambda _, inputs: activations.append(inputs[0]))
    loss = sum(trainer.method(objective, PAIRS).losses.values())
    gradients = torch.autograd.grad(loss, activations, retain_graph=True)
    expected = sum((a * g).sum((0, 2, 3)) for a, g in zip(activations, gradients, strict=True)).abs()
    loss.backward()
    objective.pruning.score(torch.tensor(True))
    torch.testing.assert_close(objective.pruning.scores[: len(expected)], 0.1 * expected, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("steps", [1, 6])
def test_pruning_meets_the_students_flops_even_if_it_ends_early(steps):
    trainer = trainer_with({"kd.order": "prune"})
    for _ in range(steps):
        trainer.step([PAIRS])
    network = trainer.method.student
    trainer.method.begin_step(steps)
    trainer.method.teacher.update(torch.ones(()))
    silenced = network.eval().features(images(3)).logits
    unpruned, _ = trainer.method.finish()
    assert all(norm.weight.all() for norm in unpruned.modules() if isinstance(norm, torch.nn.BatchNorm2d))
    budget = flops(build_detector(ClassifierSpec(backbone="test_resnet"), 3).eval(), images(3))[0]
    assert 0.98 * budget < flops(network, images(3))[0] <= budget
    rebuilt = build_detector(network.spec, 3).eval()
    rebuilt.load_state_dict(network.state_dict())
    if steps == 6:
        torch.testing.assert_close(rebuilt.features(images(3)).logits, silenced)


@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "test_efficientnet", "test_convnext"])
def test_a_classifiers_feature_is_timms(name):
    plain = timm.create_model(name, num_classes=0).eval()
    network = build_detector(ClassifierSpec(backbone=name), 3, 0, plain.state_dict()).eval()
    pixels = torch.randint(256, (2, 3, 160, 160), dtype=torch.uint8)
    shown = Images(pixels, torch.tensor([[160, 160]] * 2))
    expected = plain(network.normalise(pixels, shown.inside()))
    torch.testing.assert_close(network.features(shown).pooled, expected, rtol=1e-4, atol=1e-4)
