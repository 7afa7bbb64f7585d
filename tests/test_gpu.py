"""CUDA against the CPU, whose routes differ for convolution, ROIAlign, matching and suppression."""

import copy
import signal
from dataclasses import astuple

import numpy as np
import pytest
import step_cases
import tiny
import tiny_classifiers
import torch
from class_scenes import write_domains
from families import detr, gaussian, yolo
from tiny_runs import log_of, options

import acclimate
from acclimate.config import Augment, Optimizer, Stage
from acclimate.data.augment import augmented
from acclimate.data.draws import random_bits
from acclimate.errors import Interrupted
from acclimate.hardware import autocast
from acclimate.models.store import StoredModel, load_model, save_model
from acclimate.objectives.distillation import Distillation
from acclimate.objectives.supervised import Supervised
from acclimate.training.trainer import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

GPU = torch.device("cuda")


@pytest.fixture(autouse=True)
def full_float32(monkeypatch):
    """By default cuDNN rounds the operands of a float32 convolution to 10 bits."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.fixture(params=["bf16", "fp16"])
def precision(request):
    if request.param == "bf16" and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("the GPU has no bf16")
    return request.param


def on_gpu(model):
    return copy.deepcopy(model).to(GPU)


def on_cpu(tensors):
    return {name: tensor.cpu() for name, tensor in tensors.items()}


@torch.no_grad()
def detect(model, images):
    return model.detect(model.features(images))


def test_draws_are_identical():
    seeds = torch.tensor([0, 5, 2**32 - 1])
    assert torch.equal(random_bits(seeds.to(GPU), "a", 100_000).cpu(), random_bits(seeds, "a", 100_000))


@pytest.mark.parametrize("step", ["jitter", "blur", "erase", "mask"])
def test_augmentation(step):
    batch, settings = tiny.unlabelled_batch(tiny.SHAPES * 8), Augment(mask_block=8)
    with autocast(GPU, "fp16"):
        pixels = augmented(batch.to(GPU), [step], settings).pixels.cpu()
    assert (pixels.int() - augmented(batch, [step], settings).pixels).abs().max() <= 1


@pytest.mark.parametrize("stages", [3, 4])
def test_detections(stages):
    model, images = tiny.detector(backbone_stages=stages), tiny.labelled_batch().images
    found = detect(on_gpu(model), images.to(GPU))
    torch.testing.assert_close(astuple(found), astuple(detect(model, images)), rtol=0, atol=1e-2, check_device=False)


@pytest.mark.parametrize(
    "objective",
    [Supervised((), Augment()), Distillation(tiny.SOFT.model_copy(update={"target_view": ()}), Augment())],
    ids=["supervised", "soft"],
)
@pytest.mark.parametrize("objects", [(2, 3), (0, 0)], ids=str)
def test_losses_and_gradients(objective, objects):
    student, teacher = tiny.detector(seed=1), tiny.detector()
    moved, batch = on_gpu(student), tiny.labelled_batch(objects=objects)
    actual, expected = (
        objective(batch.to(GPU), moved, on_gpu(teacher)).losses,
        objective(batch, student, teacher).losses,
    )
    for losses in (actual, expected):
        sum(losses.values()).backward()
    tiny.assert_near(on_cpu(actual), expected, 1e-3)
    tiny.assert_near(on_cpu(tiny.gradients(moved)), tiny.gradients(student), 2e-2)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_mixed_precision_steps(precision, optimizer):
    batches, settings = [tiny.labelled_batch(), tiny.unlabelled_batch()], Optimizer(name=optimizer, learning_rate=3e-4)
    exact = tiny.trainer(tiny.detector(), optimizer=settings).step(batches).values
    student = tiny.detector()
    trainer = tiny.trainer(student, device=GPU, precision=precision, optimizer=settings)
    results = [trainer.step(batches) for _ in range(16)]  # fp16 skips the first few, while its loss scale settles.

    def source_loss(values):
        return sum(values[f"loss_{term}"] for term in tiny.TERMS)

    assert source_loss(results[0].values) == pytest.approx(source_loss(exact), rel=0.15)
    assert source_loss(results[-1].values) < source_loss(results[0].values)
    assert not any(result.faults for result in results) and sum(result.skipped for result in results) <= 10
    start = tiny.detector().state_dict()
    for model in (student, trainer.method.teacher.model):
        state = on_cpu(model.state_dict())
        assert all(tensor.dtype == torch.float32 and tensor.isfinite().all() for tensor in state.values())
        assert [name for name in tiny.gradients(student) if torch.equal(state[name], start[name])] == []


@pytest.mark.parametrize("name", step_cases.CASES)
def test_a_step_never_waits_for_the_gpu(name):
    trainer, batches = step_cases.trainer_and_batches(name, device=GPU)
    trainer.step(batches)  # It fills the caches.
    torch.cuda.set_sync_debug_mode("error")
    try:
        result = trainer.step(batches)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert result.values["loss_class"] > 0


def test_a_step_gives_the_losses_of_the_cpu():
    batches, distill = (
        [tiny.labelled_batch(), tiny.unlabelled_batch()],
        tiny.SOFT.model_copy(update={"target_view": ()}),
    )
    actual, expected = (
        tiny.trainer(tiny.detector(), device=device, distill=distill, adapt=Stage(source_view=())).step(batches).values
        for device in (GPU, "cpu")
    )
    assert actual == pytest.approx(expected, rel=2e-2, abs=1e-4)


def test_a_step_that_is_not_finite_changes_nothing():
    student = tiny.detector()
    with torch.no_grad():
        student.pyramid.output[0].bias[0] = torch.nan
    before, trainer = copy.deepcopy(student.state_dict()), tiny.trainer(student, device=GPU)
    assert trainer.step([tiny.labelled_batch(), tiny.unlabelled_batch()]).skipped
    for model in (student, trainer.method.teacher.model):
        torch.testing.assert_close(on_cpu(model.state_dict()), before, rtol=0, atol=0, equal_nan=True)


def test_boxes_stay_float32_in_mixed_precision(precision):
    with autocast(GPU, precision):
        found = detect(on_gpu(tiny.detector()), tiny.labelled_batch().images.to(GPU))
    assert found.valid.any() and found.corners.dtype == found.scores.dtype == torch.float32


def test_a_model_saved_from_the_gpu_loads_on_the_cpu(tmp_path):
    model = tiny.detector(seed=3)
    save_model(StoredModel(on_gpu(model), tiny.model_info()), tmp_path / "model.safetensors")
    torch.testing.assert_close(load_model(tmp_path).detector.state_dict(), model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("method", ["auto", "aldi++"])
def test_a_detectors_run_is_stopped_resumed_and_used(scenes, tmp_path, monkeypatch, method):
    given = options(scenes, tmp_path, method=method, device="cuda", precision="auto", burn_in_steps=12)
    step = Trainer.step

    def stopped_at_the_third(trainer, batches):
        if trainer.steps_done == 2:
            signal.raise_signal(signal.SIGINT)
        return step(trainer, batches)

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Trainer, "step", stopped_at_the_third)
        acclimate.adapt(**given)
    acclimate.adapt(**given, resume=True)
    assert [entry["step"] for entry in log_of(tmp_path) if entry["stage"] == "burn_in"] == list(range(1, 13))
    (found,) = acclimate.load(tmp_path, device="cuda").predict(np.zeros((64, 64, 3), np.uint8), 0)
    assert len(found.scores) and (tmp_path / "report.html").exists()


FAMILY_CASES = {name: case for module in (gaussian, yolo, detr) for name, case in module.CASES.items()}


@pytest.mark.parametrize("case", FAMILY_CASES.values(), ids=FAMILY_CASES)
def test_the_other_families_give_the_same_losses(case):
    model, batch, objective = (
        tiny.model_info(case.spec).build().eval(),
        tiny.labelled_batch(),
        Supervised((), Augment()),
    )
    with torch.no_grad():
        case.spread(model, torch.Generator().manual_seed(0))
    moved = on_gpu(model)
    tiny.assert_near(on_cpu(objective(batch.to(GPU), moved, moved).losses), objective(batch, model, model).losses, 1e-2)


@pytest.mark.parametrize(
    ("method", "settings"),
    [("kd-uda", {}), ("kd-uda", {"uda.loss": "dann", "kd.loss": "overhaul"}), ("kd-then-uda", {}), ("tcp", {})],
    ids=str,
)
def test_a_classifier_shrinks_as_on_the_cpu(method, settings, tmp_path):
    domains, firsts = write_domains(tmp_path / "data"), {}
    for device in ("cpu", "cuda"):
        changes = {"method": method, "student": "test_resnet", "device": device}
        acclimate.adapt(**tiny_classifiers.options(domains, tmp_path / device, settings, **changes))
        firsts[device] = {key: value for key, value in log_of(tmp_path / device)[0].items() if key.startswith("loss")}
    assert firsts["cuda"] == pytest.approx(firsts["cpu"], rel=1e-2, abs=1e-4)
