"""The suite that every detector passes. It uses the protocol alone; a new family adds itself to `DETECTORS`."""

from dataclasses import astuple

import pytest
import tiny
import torch
from torchvision.ops import box_iou

from acclimate.config import Optimizer, Stage
from acclimate.models.store import StoredModel, load_model, save_model

DETECTORS = {"rcnn-3-stages": {"backbone_stages": 3}, "rcnn-4-stages": {"backbone_stages": 4}}


@pytest.fixture(params=DETECTORS)
def settings(request):
    return DETECTORS[request.param]


@pytest.fixture
def model(settings):
    return tiny.detector(**settings)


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
def test_every_trained_parameter_gets_a_gradient(model, dtype):
    with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
        losses = losses_of(model, tiny.labelled_batch())
    assert tuple(losses) == model.loss_terms
    assert all(loss.dtype == torch.float32 and loss > 0 for loss in losses.values())
    assert [name for name, g in gradients_of(model, losses).items() if not (g.any() and g.isfinite().all())] == []


@pytest.mark.parametrize("shapes", [tiny.SHAPES, [(1, 1), (3, 40)]], ids=str)
def test_images_without_boxes(model, shapes):
    losses = losses_of(model, tiny.labelled_batch(shapes, objects=(0, 0)))
    assert {term for term, loss in losses.items() if loss != 0} == {"objectness", "class"}
    assert all(gradient.isfinite().all() for gradient in gradients_of(model, losses).values())


def test_a_batch_without_pseudo_boxes(model):
    distill = tiny.SOFT.model_copy(update={"threshold": 1, "hard": model.loss_terms})
    result = tiny.trainer(model, distill=distill).step([tiny.labelled_batch(), tiny.unlabelled_batch()])
    assert not result.skipped
    assert result.values["pseudo_boxes"] == result.values["loss_hard_roi_box"] == 0
    assert result.values["loss_hard_class"] > 0 and result.values["loss_soft_class"] > 0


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
    for threshold in everything.scores[everything.valid].sort().values[[3, 20, -2]].tolist():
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
    assert box_iou(exact.corners, rounded.corners).amax(2)[exact.valid].median() > 0.9


def test_mode_changes_neither_results_nor_state(model):
    batch = tiny.labelled_batch()
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    assert_identical(detect(model.train(), batch.images), detect(model.eval(), batch.images))
    torch.testing.assert_close(losses_of(model.train(), batch), losses_of(model.eval(), batch), rtol=0, atol=0)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_save_and_load(settings, tmp_path):
    model, info, images = tiny.detector(seed=3, **settings), tiny.model_info(**settings), tiny.labelled_batch().images
    for buffer in model.backbone.buffers():  # As a pretrained backbone's norms differ from a new one's.
        buffer.add_(0.05)
    save_model(StoredModel(model, info), tmp_path / "model.safetensors")
    loaded = load_model(tmp_path)
    assert loaded.info == info
    assert_identical(detect(loaded.detector, images), detect(model, images))
    trains = [[parameter.requires_grad for parameter in m.parameters()] for m in (loaded.detector, model)]
    assert trains[0] == trains[1]


def test_weights_follow_from_the_seed_alone(settings):
    state = torch.get_rng_state()
    first, again, other = (tiny.new_detector(seed, **settings).state_dict() for seed in (1, 1, 2))
    assert torch.equal(torch.get_rng_state(), state)
    assert all(torch.equal(first[name], again[name]) for name in first)
    assert not all(torch.equal(first[name], other[name]) for name in first)


def test_a_few_images_are_learned_by_heart(settings):
    model = tiny.new_detector(**settings, frozen_stages=0, smallest_anchor=16, sampled_anchors=64)
    batch = tiny.labelled_batch([(64, 64), (50, 64)], objects=(2, 1), seed=6)
    trainer = tiny.trainer(
        model,
        "burn_in",
        batch_size=2,
        optimizer=Optimizer(name="adamw", learning_rate=3e-3, clip_norm=1),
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
