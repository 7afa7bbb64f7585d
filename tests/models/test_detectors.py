"""The suite that every detector passes. It uses the protocol alone; a new family adds a module to `families`."""

import copy
from dataclasses import astuple, replace
from importlib import import_module
from pkgutil import iter_modules

import families
import pytest
import tiny
import torch
from torchvision.ops import box_iou

from acclimate.config import Stage
from acclimate.models.families import build_detector
from acclimate.models.protocol import matches
from acclimate.models.store import StoredModel, load_model, save_model

MODULES = [import_module(f"families.{module.name}") for module in iter_modules(families.__path__)]
CASES = {name: case for module in MODULES for name, case in module.CASES.items()}


@pytest.fixture(params=CASES, scope="module")
def case(request):
    return CASES[request.param]


@pytest.fixture(scope="module")
def original(case):
    model = tiny.model_info(case.spec).build(3)
    with torch.no_grad():
        case.spread(model, torch.Generator().manual_seed(0))
    return model.eval()


@pytest.fixture
def model(original):
    """In eval mode, where neither dropout nor a batch norm ties an image to its batch."""
    return copy.deepcopy(original)


def distillation(case, **changes):
    return tiny.SOFT.model_copy(update={"hard": case.spec.terms, "soft": case.spec.soft_terms, **changes})


def losses_of(model, batch, features=None):
    features = features or model.features(batch.images)
    sample = model.sample(features, batch.labels, batch.seeds)
    return model.losses(model.outputs(features, sample), sample, model.loss_terms)


def gradients_of(model, losses):
    model.zero_grad()
    sum(losses.values()).backward()
    return tiny.gradients(model)


@torch.no_grad()
def detect(model, images, threshold=None):
    return model.detect(model.features(images), threshold)


def assert_identical(actual, expected):
    torch.testing.assert_close(astuple(actual), astuple(expected), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_every_trained_parameter_gets_a_gradient(case, model, dtype):
    with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
        losses = losses_of(model, tiny.labelled_batch([(96, 90), (83, 57), (96, 96)], objects=(2, 3, 6)))
    assert tuple(losses) == model.loss_terms == case.spec.terms
    assert all(loss.dtype == torch.float32 and loss > 0 for loss in losses.values())
    gradients = gradients_of(model, losses)
    assert all(gradient.isfinite().all() for gradient in gradients.values())
    assert [name for name, gradient in gradients.items() if not gradient.any() and not matches(name, case.idle)] == []


@pytest.mark.parametrize("shapes", [tiny.SHAPES, [(1, 1), (3, 40)]], ids=str)
def test_images_without_boxes(case, model, shapes):
    losses = losses_of(model.train(), tiny.labelled_batch(shapes, objects=(0, 0)))
    assert {term for term, loss in losses.items() if loss != 0} == set(case.background_terms)
    assert all(gradient.isfinite().all() for gradient in gradients_of(model, losses).values())


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_batch_without_pseudo_boxes(case, model, precision):
    trainer = tiny.trainer(model, distill=distillation(case, threshold=1), precision=precision)
    result = trainer.step([tiny.labelled_batch(), tiny.unlabelled_batch()])
    assert not result.skipped and result.values["pseudo_boxes"] == 0
    assert {term for term in model.loss_terms if result.values[f"loss_hard_{term}"]} == set(case.background_terms)


def test_soft_losses_pull_towards_another_teacher_but_not_towards_an_equal_one(case, model):
    if not case.spec.soft_terms:
        pytest.skip("the family has hard distillation only")
    batch, settings = tiny.labelled_batch(), distillation(case, rpn_box_threshold=0)
    other = copy.deepcopy(model)
    with torch.no_grad():
        case.spread(other, torch.Generator().manual_seed(1))

    def pulls(teacher):
        features = model.features(batch.images)
        sample = model.sample(features, batch.labels, batch.seeds)
        # With gradients, as some kernels round differently without them and an L1 loss would notice.
        taught = teacher.outputs(teacher.features(batch.images), sample)
        taught = replace(taught, **{k: v.detach() for k, v in vars(taught).items() if torch.is_tensor(v)})
        losses = model.soft_losses(model.outputs(features, sample), taught, sample, settings)
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        gradients = (
            torch.autograd.grad(x, trained, retain_graph=True, materialize_grads=True) for x in losses.values()
        )
        return dict(zip(losses, map(torch.nn.utils.get_total_norm, gradients), strict=True))

    apart, equal = pulls(other), pulls(copy.deepcopy(model))
    assert tuple(apart) == case.spec.soft_terms
    assert all(equal[term] < 1e-4 * apart[term] for term in apart)


def test_a_step_with_dropout_repeats_exactly_and_leaves_the_random_state(case, original):
    def stepped():
        trainer = tiny.trainer(copy.deepcopy(original), distill=distillation(case, threshold=0.1))
        trainer.step([tiny.labelled_batch(), tiny.unlabelled_batch()])
        return trainer.method.teacher.model.state_dict()

    state, first = torch.get_rng_state(), stepped()
    assert torch.equal(torch.get_rng_state(), state)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(1)
        torch.testing.assert_close(stepped(), first, rtol=0, atol=0)


def test_a_loss_is_the_mean_of_its_images_losses(model):
    batch = tiny.labelled_batch([(64, 90), (83, 57), (12, 12)], objects=(5, 0, 1))
    alone = [losses_of(model, batch[image : image + 1]) for image in range(3)]
    tiny.assert_near(losses_of(model, batch), {term: sum(of[term] for of in alone) / 3 for term in model.loss_terms})


def test_images_of_mixed_sizes_are_detected_as_if_alone(model):
    images = tiny.labelled_batch().images
    together = detect(model, images)
    for image, (height, width) in enumerate(tiny.SHAPES):
        found = together[image : image + 1]
        assert found.valid.any()
        assert (found.corners >= 0).all() and (found.corners <= torch.tensor([width, height] * 2)).all()
        assert (found.scores.diff() <= 0).all()
        torch.testing.assert_close(astuple(found), astuple(detect(model, images[image : image + 1])), rtol=0, atol=1e-2)


def test_what_the_padding_holds_does_not_matter(model):
    images = tiny.labelled_batch().images
    expected = detect(model, images)
    images.pixels.masked_fill_(~images.inside(), 255)
    assert_identical(detect(model, images), expected)


def test_a_threshold_equals_filtering_afterwards(model):
    images = tiny.labelled_batch().images
    everything = detect(model, images)
    for threshold in (
        everything.scores[everything.valid].sort().values[[1, int(everything.valid.sum()) // 2, -2]].tolist()
    ):
        found, above = detect(model, images, threshold), everything.valid & (everything.scores > threshold)
        assert found.valid.sum(1).tolist() == above.sum(1).tolist()
        for ours, expected in zip(astuple(found), astuple(everything), strict=True):
            assert torch.equal(ours[found.valid], expected[above])


def test_detecting_first_does_not_cut_the_gradient(model):
    batch = tiny.labelled_batch()
    expected = gradients_of(model, losses_of(model, batch))
    features = model.features(batch.images)
    model.detect(features)
    tiny.assert_near(gradients_of(model, losses_of(model, batch, features)), expected)


def test_bf16_finds_the_same_objects_with_float32_boxes(model):
    images = tiny.labelled_batch().images
    exact = detect(model, images)
    with torch.autocast("cpu", torch.bfloat16):
        rounded = detect(model, images)
    assert rounded.corners.dtype == rounded.scores.dtype == torch.float32
    # An untrained model's scores nearly tie, so rounding changes which of its boxes make the cut.
    assert box_iou(exact.corners, rounded.corners).amax(2)[exact.valid].quantile(0.8) > 0.85


def test_eval_mode_changes_no_state_and_train_mode_no_type(model):
    batch = tiny.labelled_batch()
    before = copy.deepcopy(model.state_dict())
    found, losses = detect(model, batch.images), losses_of(model, batch)
    assert_identical(detect(model, batch.images), found)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert type(detect(model.train(), batch.images)) is type(found) and losses_of(model, batch).keys() == losses.keys()


def test_save_and_load(case, model, tmp_path):
    info, images = tiny.model_info(case.spec), tiny.labelled_batch().images
    for tensor in model.state_dict().values():  # So that nothing equals what a new model has.
        if tensor.is_floating_point():
            tensor.add_(1e-3)
    save_model(StoredModel(model, info), tmp_path / "model.safetensors")
    loaded = load_model(tmp_path)
    assert loaded.info == info
    assert_identical(detect(loaded.detector, images), detect(model, images))
    trains = [[parameter.requires_grad for parameter in m.parameters()] for m in (loaded.detector, model)]
    assert trains[0] == trains[1]


def test_weights_follow_from_the_seed_alone(case):
    state = torch.get_rng_state()
    first, again, other = (tiny.model_info(case.spec).build(seed).state_dict() for seed in (1, 1, 2))
    assert torch.equal(torch.get_rng_state(), state)
    assert all(torch.equal(first[name], again[name]) for name in first)
    assert not all(torch.equal(first[name], other[name]) for name in first)


def test_other_classes_replace_the_class_layers_alone(case, model):
    new = build_detector(case.spec, 2)
    new.take_weights(model, [None, None])
    ours, theirs = new.state_dict(), model.state_dict()
    changed = [name for name in ours if not torch.equal(ours[name], theirs[name])]
    assert changed and all(matches(name, model.class_layers) for name in changed)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.learner])
def test_a_few_images_are_learned_by_heart(name):
    model = tiny.model_info(CASES[name].learner).build()
    batch = tiny.labelled_batch([(64, 64), (50, 64)], objects=(2, 1), seed=6)
    trainer = tiny.trainer(
        model,
        "burn_in",
        batch_size=2,
        optimizer=CASES[name].optimizer,
        burn_in=Stage(source_view=(), ema_rate=0.9, warmup_steps=10),
    )

    def learned():
        """Whether the teacher finds every object, and nothing else."""
        found, labels = detect(trainer.method.teacher.model, batch.images, 0.5), batch.labels
        same_class = labels.classes[:, :, None] == found.classes[:, None]
        hits = (box_iou(labels.corners, found.corners) > 0.7) & same_class
        return hits.any(2)[labels.valid].all() and found.valid.sum() == labels.valid.sum()

    # About 100 steps do; how many exactly depends on the processor's rounding.
    while not learned():
        assert trainer.steps_done < 500
        for _ in range(10):
            batch.seeds.add_(2)
            trainer.step([batch])
