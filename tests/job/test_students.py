"""A small detector that an adapting large one teaches."""

import json

import pytest
import tiny
import torch
from families import detr, yolo
from safetensors.torch import load_file
from tiny_runs import TINY, log_of, options, same_weights

import acclimate
from acclimate.job.request import make_request
from acclimate.job.resolve import resolve
from acclimate.models.cost import flops
from acclimate.training.world import World

NARROW = {f"student.{key}": value for key, value in TINY.items() if key.startswith("detector.")}
NARROW |= {"student.detector.pyramid_channels": 16}


def student_losses(out):
    entry = log_of(out)[-1]
    return {
        key.removeprefix("loss_student_") for key in entry if key.startswith(("loss_student_soft", "loss_student_hard"))
    }


@pytest.fixture(scope="module")
def taught(scenes, tmp_path_factory):
    out = tmp_path_factory.mktemp("taught")
    acclimate.adapt(**options(scenes, out, NARROW, student="rcnn-small", target_test=scenes / "test.json"))
    return out


def test_within_a_family_the_student_learns_by_soft_losses_and_is_delivered(taught):
    assert student_losses(taught) == {"soft_objectness", "soft_rpn_box", "soft_class", "soft_roi_box"}
    assert log_of(taught)[-1]["loss_student_soft_class"] > 0
    for file in ("model.safetensors", "source_only.safetensors"):
        assert acclimate.load(taught / file).info.architecture.spec.pyramid_channels == 16
    summary = json.loads((taught / "summary.json").read_text())
    assert summary["scores"].keys() == {"source_only", "delivered", "teacher"}
    assert all(summary["sizes"]["student"][key] < summary["sizes"]["teacher"][key] for key in ("parameters", "gflops"))


def test_the_teacher_adapts_as_it_would_alone(scenes, taught, finished):
    alone, teaching = load_file(finished / "model.safetensors"), load_file(taught / "teacher.safetensors")
    assert all(alone[name].allclose(teaching[name], atol=1e-5) for name in alone)


def test_across_families_a_new_student_burns_in_alone_and_learns_from_pseudo_labels(scenes, finished, tmp_path):
    settings = {"student.weights": "none", "student.distill.threshold": 0.1}
    acclimate.adapt(**options(scenes, tmp_path, settings, model=finished, weights=None, student="yolov5n"))
    assert student_losses(tmp_path) == {"hard_objectness", "hard_class", "hard_box"}
    first, *_, last = log_of(tmp_path)
    assert {key for key in first if key.startswith("loss")} == {
        f"loss_student_{t}" for t in ("objectness", "class", "box")
    }
    assert last["student_pseudo_boxes"] > 0 and last["loss_student_hard_box"] > 0
    assert acclimate.load(tmp_path).info.architecture.name == "yolov5n"


def test_compare_gives_what_adapt_does_and_shares_the_students_burn_in_with_its_twin(scenes, taught, tmp_path):
    values = options(scenes, tmp_path, NARROW, student="rcnn-small", target_test=scenes / "test.json")
    (result,) = acclimate.compare(**values, methods=["aldi++"], seeds=1, evaluations=0).results
    assert same_weights(tmp_path / result.runs["method"], taught)
    assert same_weights(tmp_path / result.runs["twin"], taught, "source_only.safetensors")
    assert len(list((tmp_path / "runs").iterdir())) == 4


def test_with_tiles_the_sizes_are_those_of_one_tile(scenes, taught, tmp_path):
    summary = acclimate.adapt(**options(scenes, tmp_path, NARROW, student="rcnn-small", tile=32, source_val=None))
    whole = json.loads((taught / "summary.json").read_text())["sizes"]["student"]["gflops"]
    assert 0 < summary.sizes["student"].gflops < 2 * whole


def test_a_student_without_a_burn_in_is_not_held_back_like_a_trained_one(scenes, tmp_path):
    values = options(scenes, tmp_path, student="yolov5n", burn_in_steps=0)
    resolved = resolve(make_request(values.pop("out"), values, 0), World(torch.device("cpu")))
    student = resolved.settings.config.of_student
    assert (student.norm_statistics, student.adapt.rate_factor) == ("source", 1)


@pytest.mark.parametrize("case", [*detr.CASES.values(), *yolo.CASES.values()], ids=[*detr.CASES, *yolo.CASES])
def test_the_flops_of_every_family_are_counted(case):
    network, images = tiny.model_info(case.spec).build(), tiny.labelled_batch().images
    assert flops(network, images)[0] == pytest.approx(len(images) * flops(network, images[:1])[0], rel=0.2)


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({"method": "kd-uda", "student": "rcnn-small"}, {}, "is for classifiers"),
        ({"student": "resnet18"}, {}, "--student: there is no detector 'resnet18'"),
        ({"student": "yolov5n"}, {"student.distill.soft": ["class"]}, "soft terms among none"),
    ],
)
def test_a_student_that_cannot_be_taught_is_refused(scenes, tmp_path, changes, settings, message):
    with pytest.raises(acclimate.InputError, match=message):
        acclimate.adapt(**options(scenes, tmp_path, settings, **changes))
