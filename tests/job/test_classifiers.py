"""Whole runs with classifiers: every method, resuming, several processes, comparing, recipes and mistakes."""

import json
import shutil

import pytest
import torch
import yaml
from class_scenes import write_domains
from processes import as_srun
from safetensors.torch import load_file
from tiny_classifiers import options
from tiny_runs import arguments, log_of, same_weights, skip_the_report, timeless_log

import acclimate
from acclimate.config.recipes import recipe_names
from acclimate.job.networks import learners_of
from acclimate.job.request import make_request
from acclimate.job.resolve import resolve
from acclimate.training.trainer import Trainer
from acclimate.training.world import World

SMALL = {"student": "test_resnet"}
KD_UDA = SMALL | {"method": "kd-uda"}


@pytest.fixture(scope="module")
def domains(tmp_path_factory):
    return write_domains(tmp_path_factory.mktemp("classes"))


@pytest.fixture(scope="module")
def taught(domains, tmp_path_factory):
    out = tmp_path_factory.mktemp("taught")
    acclimate.adapt(**options(domains, out, **KD_UDA))
    return out


def test_a_student_learns_the_target_from_its_teacher(domains, tmp_path):
    rates = {"optimizer.learning_rate": 0.05, "student.optimizer.learning_rate": 0.02}
    summary = acclimate.adapt(
        **options(domains, tmp_path, rates, steps=50, batch_size=12, target_test=domains / "test", **KD_UDA)
    )
    assert (summary.method, summary.metric) == ("kd-uda", "top-1")
    assert summary.scores["delivered"].target_test > 80 and summary.scores["teacher"].target_test > 80
    assert acclimate.evaluate(domains / "test", model=tmp_path).top1 == summary.scores["delivered"].target_test
    teacher, student = summary.sizes["teacher"], summary.sizes["student"]
    assert student.gflops < teacher.gflops and student.latency_ms > 0
    for size, file in ((teacher, "teacher.safetensors"), (student, "model.safetensors")):
        tensors = load_file(tmp_path / file)
        assert size.parameters == sum(t.numel() for name, t in tensors.items() if name.endswith(("weight", "bias")))


def test_mmd_and_target_distillation_still_have_gradients_after_an_evaluation(domains, taught, tmp_path, monkeypatch):
    step, norms = Trainer.step, []

    def probing(trainer, batches):
        ((objective, _),) = trainer.method.parts
        assert all(module.training for module in trainer.method.modules())
        kept = [{name: buffer.clone() for name, buffer in net.named_buffers()} for net in trainer.method.networks]
        losses = trainer.method(objective, batches[0]).losses
        for name, network, buffers in zip(
            ("loss_mmd", "loss_student_kd_target"), trainer.method.networks, kept, strict=True
        ):
            norms.append(torch.autograd.grad(losses[name], network.backbone.net.conv1[0].weight)[0].norm())
            network.load_state_dict(buffers, strict=False)
        return step(trainer, batches)

    monkeypatch.setattr(Trainer, "step", probing)
    acclimate.adapt(**options(domains, tmp_path, {"evaluate_every": 2}, target_test=domains / "test", **KD_UDA))
    assert [entry["step"] for entry in log_of(tmp_path) if "target_test" in entry] == [2, 4, 6]
    assert len(norms) == 12 and min(norms) > 0
    assert same_weights(tmp_path, taught)


def test_the_targets_folders_are_no_labels_and_the_config_repeats_the_run(domains, taught, tmp_path):
    (tmp_path / "flat").mkdir()
    for number, file in enumerate(sorted((domains / "target").rglob("*.png"))):
        shutil.copy(file, tmp_path / "flat" / f"{number:03}.png")
    acclimate.adapt(config=taught / "config.yaml", target=tmp_path / "flat", out=tmp_path / "run")
    assert same_weights(tmp_path / "run", taught) and same_weights(tmp_path / "run", taught, "teacher.safetensors")


CHANGES = {
    "uda.loss": "dann",
    "uda.schedule_steps": 3,
    "kd.loss": "mse",
    "kd.order": "uda-then-kd",
    "kd.assistant": "test_efficientnet",
    "kd.temperature": 0.01,
    "kd.alpha": 0.1,
    "kd.rate_factor": 1,
    "kd.beta": [0.5, 0.6],
    "augment.smallest_area": 1,
    "student.optimizer.learning_rate": 0.1,
    "student.adapt.rate_factor": 2,
    "student.norm_statistics": "source",
}


@pytest.mark.parametrize("key", CHANGES)
def test_each_setting_changes_the_student(domains, taught, tmp_path, monkeypatch, key):
    skip_the_report(monkeypatch)
    acclimate.adapt(**options(domains, tmp_path, {key: CHANGES[key]}, **KD_UDA))
    assert not same_weights(tmp_path, taught)


@pytest.mark.parametrize(
    ("changes", "settings"),
    [
        (
            {"method": "kd-uda", "burn_in_steps": 2},
            {"uda.loss": "dann", "kd.loss": "overhaul", "kd.assistant": "test_resnet"},
        ),
        ({"method": "kd-then-uda"}, {"uda.loss": "adabn"}),
        ({"method": "tcp"}, {}),
        ({"method": "mean-teacher", "burn_in_steps": 2}, {"distill.threshold": 0.3}),
    ],
    ids=["kd-uda", "kd-then-uda", "tcp", "mean-teacher"],
)
def test_a_resumed_run_equals_an_unbroken_one(domains, tmp_path, monkeypatch, changes, settings):
    def run(name):
        return options(domains, tmp_path / name, settings | {"checkpoint_seconds": 0}, **changes, **SMALL)

    def stopping(trainer, batches, step=Trainer.step):
        if trainer.steps_done == 3:
            raise KeyboardInterrupt
        return step(trainer, batches)

    with monkeypatch.context() as patch:
        skip_the_report(patch)
        acclimate.adapt(**run("whole"))
        patch.setattr(Trainer, "step", stopping)
        with pytest.raises(KeyboardInterrupt):
            acclimate.adapt(**run("broken"))
    acclimate.adapt(out=tmp_path / "broken", resume=True)
    assert same_weights(tmp_path / "broken", tmp_path / "whole")
    assert timeless_log(tmp_path / "broken") == timeless_log(tmp_path / "whole")


def test_two_processes_train_the_teacher_and_leave_an_idle_student_alone(domains, tmp_path):
    first_phase_only = {"uda.schedule_steps": 100}
    as_srun(*[arguments("adapt", options(domains, tmp_path, first_phase_only, method="uda-then-kd", **SMALL))] * 2)
    assert all(entry["loss_mmd"] > 0 for entry in log_of(tmp_path))
    before, after = (load_file(tmp_path / f"{name}.safetensors") for name in ("source_only", "model"))
    assert all(before[name].equal(after[name]) for name in before)
    assert load_file(tmp_path / "teacher.safetensors")["head.bias"].any()


def test_adabn_gives_a_trained_model_the_targets_statistics_and_nothing_else(domains, taught, tmp_path):
    acclimate.adapt(
        **options(domains, tmp_path, method="adabn", model=taught, image_size=544, weights=None, steps=None)
    )
    before, after = load_file(taught / "model.safetensors"), load_file(tmp_path / "model.safetensors")
    changed = {name.rpartition(".")[2] for name in before if not before[name].equal(after[name])}
    assert changed == {"running_mean", "running_var", "num_batches_tracked"}
    given = make_request(tmp_path, {"config": tmp_path / "config.yaml", "method": "mmd", "batch_size": 20}, 0).given
    assert not given.keys() & {"steps", "adapt.rate_factor", "micro_batch_size"}


def test_the_default_for_one_classifier_has_a_source_only_model_to_show(domains, tmp_path):
    summary = acclimate.adapt(**options(domains, tmp_path, steps=2))
    assert summary.method == "auto" and summary.scores["source_only"].source_val is not None
    assert ["loss_mmd" in entry for entry in log_of(tmp_path)] == [False, False, True, True]


def test_a_transformer_self_trains_at_any_size(domains, tmp_path):
    changes = {"model": "test_vit", "method": "mean-teacher", "burn_in_steps": 2, "image_size": 40}
    acclimate.adapt(**options(domains, tmp_path, {"distill.threshold": 0.3}, **changes))
    last = log_of(tmp_path)[-1]
    assert last["loss_hard_class"] > 0 and last["pseudo_labels"] == 1 == pytest.approx(
        sum(value for key, value in last.items() if key.startswith("pseudo_class_"))
    )


def test_compare_gives_all_baselines_equal_steps_and_the_students_size(domains, tmp_path):
    methods = ["kd-uda", "mmd", "kd-then-uda", "uda-then-kd", "tcp"]
    values = options(domains, tmp_path, target_test=domains / "test", steps=3, **KD_UDA)
    text = acclimate.compare(**values, methods=methods, seeds=1, evaluations=0).text()
    assert "top-1" in text and "AP50" not in text
    results = {result["method"]: result for result in json.loads((tmp_path / "results.json").read_text())}
    assert list(results) == methods and all(not result["problems"] for result in results.values())

    def shapes(run):
        return {name: tensor.shape for name, tensor in load_file(tmp_path / run / "model.safetensors").items()}

    small = shapes(results["mmd"]["runs"]["twin"])
    pruned = json.loads((tmp_path / results["tcp"]["runs"]["method"] / "summary.json").read_text())
    assert pruned["scores"]["teacher"]["target_test"] is not None
    for method, result in results.items():
        assert (shapes(result["runs"]["method"]) == small) == (method != "tcp")
        assert result["runs"]["twin"] == results["mmd"]["runs"]["twin"]
        assert len({len(log_of(tmp_path / run)) for run in result["runs"].values()} | {result["steps"]}) == 1


def test_a_recipe_has_the_papers_settings_for_each_task(domains, tmp_path):
    assert sum(name.startswith("office-31:") for name in recipe_names()) == 6
    assert sum(name.startswith("imageclef-da:") for name in recipe_names()) == 6
    for name, domain in (("amazon", "source"), ("dslr", "target")):
        shutil.copytree(domains / domain, tmp_path / name / "images")
    asked = {"recipe": "office-31:amazon-dslr", "data_root": tmp_path, "student": "resnet18", "weights": "none"}
    config = resolve(make_request(tmp_path / "run", asked, 0), World(torch.device("cpu"))).settings.config
    assert (config.method, config.detector.backbone, config.steps) == ("kd-uda", "resnet50.tv_in1k", 400 * (2817 // 32))
    assert (config.batch_size, config.image_size, config.augment.smallest_area) == (64, 224, 0.08)
    assert config.target == config.target_test == tmp_path / "dslr"
    for own in learners_of(config):
        optimizer = own.optimizer
        assert own.adapt.rate_factor == 1
        assert (optimizer.learning_rate, optimizer.backbone_factor, optimizer.schedule) == (0.001, 1, "inverse")


def test_another_student_under_a_runs_config_gets_settings_of_its_own(taught, tmp_path):
    acclimate.adapt(config=taught / "config.yaml", student="test_vit", out=tmp_path)
    student = yaml.safe_load((tmp_path / "config.yaml").read_text())["student"]
    assert (student["detector.backbone"], student["detector.has_batch_norms"]) == ("test_vit", False)


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({"method": "kd-uda"}, {}, "--student is missing"),
        ({"method": "sada"}, {}, "is for detectors"),
        ({"model": "rcnn-small"}, {}, "is a detector, but the source"),
        ({"model": "resnet1"}, {}, "there is no 'resnet1'"),
        ({"student": "resnet1"}, {}, "--student: there is no 'resnet1'"),
        ({"student": "rcnn-small"}, {}, "--student: rcnn-small is a detector"),
        ({"model": "test_vit", "method": "adabn"}, {}, "has none"),
        ({"model": "levit_128s"}, {}, "Use --image-size 224"),
        ({"student": "resnet18", "method": "tcp"}, {}, "tcp cannot prune"),
        ({"student": "test_vit"}, {"kd.loss": "overhaul"}, "is for ResNets"),
        ({"method": "uda-then-kd", **SMALL}, {"kd.loss": "rkd"}, "gives it none"),
        ({"method": "source-only", **SMALL}, {}, "learns from a model that adapts"),
        ({"source": "nowhere", "method": "mmd"}, {}, "no such file or folder"),
        ({"batch_size": 2}, {}, "two images of each domain"),
        ({"method": "kd-then-uda", "steps": 2, **SMALL}, {}, "at least 3"),
        (SMALL, {"kd.assistant": "levit_128s"}, "kd.assistant: levit_128s does not take"),
        ({}, {"kd.alpha": 0.5}, "no --student"),
        (SMALL, {"student.optimizer.learning_rate": -1}, "student.optimizer.learning_rate is -1"),
        (SMALL, {"student.optimiser.name": "sgd"}, "Did you mean student.optimizer.name"),
    ],
)
def test_a_mistake_is_named_before_the_run_begins(domains, tmp_path, changes, settings, message):
    with pytest.raises(acclimate.InputError, match=message):
        acclimate.adapt(**options(domains, tmp_path / "run", settings, **changes))
    assert not (tmp_path / "run" / "config.yaml").exists()


def test_the_default_with_a_student_selects_among_students(domains, tmp_path):
    summary = acclimate.adapt(**options(domains, tmp_path, {"selection.every": 3}, student="test_resnet"))
    assert [check.step for check in summary.selection.checks] == [0, 3, 6]
    assert summary.sizes["student"].gflops < summary.sizes["teacher"].gflops
    assert any("loss_student_kd_target" in entry for entry in log_of(tmp_path))
