"""Every term that a method's preset names is computed, and sends gradient to the weights that it should, alone."""

import copy
from dataclasses import replace

import pytest
import tiny
import torch
import torch.nn.functional as F
from families.yolo import CASES as YOLO_CASES

from acclimate.config.presets import preset_names
from acclimate.job.settings import Settings
from acclimate.job.terms import fit_method
from acclimate.objectives.parts import parts_of
from acclimate.training.building import build_trainer
from acclimate.training.world import World

FEATURES = {"backbone", "pyramid"}
RPN, HEAD = FEATURES | {"rpn.conv"}, FEATURES | {"head.fc1", "head.fc2"}
REACH = {
    "objectness": RPN | {"rpn.objectness"},
    "rpn_box": RPN | {"rpn.deltas"},
    "class": HEAD | {"head.classifier"},
    "roi_box": HEAD | {"head.regressor"},
    "image": FEATURES | {"image_heads"},
    "instance": HEAD | {"instance_heads"},
    "consistency": HEAD | {"image_heads", "instance_heads"},
}
SADA = ("image", "instance", "consistency")


def terms(prefix, names=tiny.TERMS, suffix=""):
    return {f"{prefix}_{name}{suffix}": REACH[name] for name in names}


def aligned(names, views=("loss",)):
    of_source = [terms(f"{view}_align", names, "_source") for view in views]
    return terms("loss_align", names, "_target") | {name: reach for view in of_source for name, reach in view.items()}


def gaussian(prefix, moves=frozenset()):
    rpn_box, roi_box = REACH["rpn_box"] | {"rpn.variances", *moves}, REACH["roi_box"] | {"head_variances"}
    return terms(prefix) | {f"{prefix}_rpn_box": rpn_box, f"{prefix}_roi_box": roi_box}


SOURCE, HARD_TWO = terms("loss"), terms("loss_hard", ("objectness", "class"))
EXPECTED = {
    "source-only": SOURCE,
    "oracle": SOURCE,
    "oracle-pooled": SOURCE,
    "mean-teacher": SOURCE | HARD_TWO,
    "aldi++": SOURCE | terms("loss_soft"),
    "sada": SOURCE | aligned(SADA),
    "mic": SOURCE | HARD_TWO | aligned(SADA),
    "at": SOURCE | terms("loss_weak") | HARD_TWO | aligned(["image"], ("loss", "loss_weak")),
    "umt": SOURCE | terms("loss_translated") | terms("loss_hard"),
    "pt": gaussian("loss") | gaussian("loss_weak") | gaussian("loss_probabilistic", moves={"learned_anchors"}),
}


def method_of(name, spec=tiny.SPEC, spread=tiny.spread, **given):
    given |= {f"detector.{key}": value for key, value in spec.model_dump(exclude_defaults=True).items()}
    given |= {"source": "s", "target": "t", "target_labels": "l", "method": name, "detector.family": spec.family}
    settings = Settings(given | {"distill.threshold": 0.3, "distill.rpn_box_threshold": 0.3, "batch_size": 6})
    fit_method(settings)
    student = tiny.model_info(settings.config.detector).build()
    with torch.no_grad():
        spread(student, torch.Generator().manual_seed(0))
    return build_trainer(student, settings.config, "adapt", World(torch.device("cpu"))).method


def losses_of(method):
    losses = {}
    for objective, _ in method.parts:
        batch = tiny.labelled_batch() if objective.domain == "source" else tiny.unlabelled_batch()
        found = method(objective, replace(batch, translated=replace(batch.images, pixels=255 - batch.images.pixels)))
        assert not found.losses.keys() & losses.keys()
        losses |= found.losses
    return losses


def reach(loss, method):
    trained = {name: parameter for name, parameter in method.named_parameters() if parameter.requires_grad}
    gradients = torch.autograd.grad(loss, list(trained.values()), retain_graph=True, materialize_grads=True)
    paths = [name.split(".") for name, gradient in zip(trained, gradients, strict=True) if gradient.any()]
    return {p[2] if p[0] == "helpers" else ".".join(p[1:3]) if p[1] in ("rpn", "head") else p[1] for p in paths}


def test_every_preset_is_listed():
    for_classifiers = ["adabn", "dann", "kd-then-uda", "kd-uda", "mmd", "tcp", "uda-then-kd"]  # In test_kd_uda.py.
    assert sorted([*EXPECTED, *for_classifiers]) == preset_names("methods")


@pytest.mark.parametrize("name", EXPECTED)
def test_terms_and_their_gradients(name):
    method = method_of(name)
    found = {term: reach(loss, method) for term, loss in losses_of(method).items()}
    assert found == EXPECTED[name]
    assert not any(parameter.requires_grad for parameter in method.teacher.model.parameters())


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("aldi++", ["hard_box", "soft_objectness", "soft_class"]),
        ("sada", ["align_image_source", "align_image_target"]),
        ("mic", ["align_image_source", "hard_objectness", "hard_class", "align_image_target"]),
    ],
)
def test_on_yolo(name, expected):
    case = next(iter(YOLO_CASES.values()))
    method = method_of(name, case.spec, case.spread)
    losses = losses_of(method)
    assert list(losses) == [f"loss_{term}" for term in (*case.spec.terms, *expected)]
    for term in expected:
        assert "backbone" in reach(losses[f"loss_{term}"], method)
        assert ("image_heads" in reach(losses[f"loss_{term}"], method)) == ("align" in term)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("aldi++", [24, 24]), ("sada", [24, 24]), ("at", [16] * 4), ("pt", [16] * 3), ("umt", [12, 12, 24])],
)
def test_the_papers_batch_is_divided_as_in_the_paper(name, sizes):
    config = Settings({"source": "s", "target": "t", "method": name}).config
    assert [size for _, size in parts_of(config, "adapt", tiny.detector())] == sizes


def test_umt_shows_translations_to_the_teacher_and_in_one_source_view():
    method = method_of("umt")

    def with_copies(objective, shift):
        batch = tiny.labelled_batch()
        copies = replace(batch.images, pixels=batch.images.pixels + shift)
        return sum(method(objective, replace(batch, translated=copies)).losses.values())

    assert [bool(with_copies(part, 0) != with_copies(part, 90)) for part, _ in method.parts] == [False, True, True]


def test_the_quality_weight_is_the_students_confidence():
    model, batch = tiny.detector(), tiny.labelled_batch()
    features = model.features(batch.images)
    sample = model.sample(features, batch.labels, batch.seeds)
    outputs, regions = model.outputs(features, sample), sample.region_matches
    errors = F.cross_entropy(outputs.logits.mT, regions.classes.where(regions.positive, 3), reduction="none")
    assert regions.valid.all()
    expected = (errors * outputs.logits.softmax(2).amax(2)).mean()
    tiny.assert_same_function(model.confident_class_loss(outputs, sample), expected, [outputs.logits])
    weighted, plain = (losses_of(method_of("mic", **{"distill.quality_weight": on})) for on in (True, False))
    assert 0 < weighted["loss_hard_class"] < plain["loss_hard_class"]


@pytest.mark.parametrize("teacher", ["frozen", "student"])
def test_without_an_ema_the_student_is_delivered(teacher):
    config = Settings({"source": "s", "target": "t", "teacher": teacher, "distill.threshold": 0.3}).config
    trainer = build_trainer(
        tiny.detector(), config.model_copy(update={"precision": "fp32"}), "adapt", World(torch.device("cpu"))
    )
    method, start = trainer.method, copy.deepcopy(trainer.method.student.state_dict())
    trainer.step([tiny.labelled_batch(), tiny.unlabelled_batch()])
    labeller = method(lambda batch, student, teacher: teacher, None).state_dict()
    torch.testing.assert_close(method.teacher.model.state_dict(), method.student.state_dict(), rtol=0, atol=0)
    assert all(torch.equal(labeller[name], start[name]) for name in start) == (teacher == "frozen")


def test_sadas_consistency_goes_with_either_of_its_discriminators():
    assert set(losses_of(method_of("sada", **{"align.image": "at"}))) == set(SOURCE | aligned(SADA[:2]))
