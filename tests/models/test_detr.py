"""Detectors of the DETR family against transformers' own, and their weights."""

import copy
from dataclasses import astuple

import pytest
import tiny
import torch
from detr_checkpoints import CLASSES, published, save_checkpoint
from families.detr import CASES, NETWORKS
from safetensors.torch import load_file, save_file
from transformers.models.deformable_detr.modeling_deformable_detr import MultiScaleDeformableAttention

from acclimate.config.detr import DetrSpec
from acclimate.data.batch import Images
from acclimate.errors import InputError
from acclimate.models.backbones.pretrained import create
from acclimate.models.detr.deformable import DeformableSampling
from acclimate.models.families import build_detector
from acclimate.models.layers.conv import FoldedConv
from acclimate.models.protocol import matches
from acclimate.models.store import load_model, read_safetensors, save_model

OWN_STATISTICS = {"image_mean": [0.3, 0.5, 0.4], "image_std": [0.5, 0.2, 0.3]}


@pytest.fixture(params=NETWORKS, scope="module")
def pair(request, tmp_path_factory):
    """transformers' network and processor, and our model from the folder that they saved."""
    folder = tmp_path_factory.mktemp("checkpoint")
    return *save_checkpoint(request.param, folder, **OWN_STATISTICS), published(folder)


@torch.no_grad()
def detect(detector, images):
    return detector.detect(detector.features(images))


def test_detections_equal_those_of_transformers(pair):
    network, processor, ours = pair
    images = tiny.labelled_batch([(64, 128), (96, 70)]).images
    arrays = [pixels[:, :h, :w] for pixels, (h, w) in zip(images.pixels, images.sizes.tolist(), strict=True)]
    inputs = processor(arrays, do_resize=False, do_pad=True, return_tensors="pt")
    follows_mask = network.config.model_type in ("detr", "deformable_detr")
    frames = images.sizes if follows_mask else torch.tensor([[96, 128]] * 2)
    with torch.no_grad():
        expected = processor.post_process_object_detection(network(**inputs), 0, frames)
    found = detect(ours.detector, images)
    for image, theirs in enumerate(expected):
        order = theirs["scores"].argsort(descending=True)
        boxes = theirs["boxes"][order].clamp(min=0).minimum(images.sizes[image, [1, 0, 1, 0]])
        assert len(order) >= 12 and found.valid[image].any()
        torch.testing.assert_close(found.scores[image, : len(order)], theirs["scores"][order], rtol=0, atol=1e-5)
        torch.testing.assert_close(found.corners[image, : len(order)], boxes, rtol=0, atol=0.01)
        assert torch.equal(found.classes[image, : len(order)], theirs["labels"][order])
    assert tuple(category.name for category in ours.info.classes) == CLASSES


def test_every_layer_is_scored_and_the_last_is_the_same_in_training(pair):
    network, _, ours = pair
    images = tiny.labelled_batch().images
    training, predicting = copy.deepcopy(ours.detector).train().features(images), ours.detector.features(images)
    beside_the_decoder = {"rt_detr": 1, "rt_detr_v2": 1, "d_fine": 2}.get(network.config.model_type, 0)
    assert len(training.logits) == len(training.boxes) == network.config.decoder_layers + beside_the_decoder
    torch.testing.assert_close((training.logits[-1], training.boxes[-1]), (predicting.logits[-1], predicting.boxes[-1]))


def test_maps_cover_the_canvas(pair):
    network, _, ours = pair
    detector = ours.detector
    maps = detector.maps(detector.features(tiny.labelled_batch([(20, 30)], objects=[1]).images))
    sides = {"detr": [1], "deformable_detr": [4, 2, 1, 1]}.get(network.config.model_type, [4, 2, 1])
    assert [level.shape[1:] for level in maps] == [(c, s, s) for c, s in zip(detector.map_channels, sides, strict=True)]
    assert detector.finest_stride == 32 // sides[0] and all(level.requires_grad for level in maps)


def test_boxes_are_not_rounded_to_bf16(pair):
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        boxes = pair[2].detector.features(tiny.labelled_batch([(64, 64)] * 2).images).boxes
    assert (boxes != boxes.bfloat16()).float().mean() > 0.9


def test_matching_classes_keep_their_scores(pair):
    trained = pair[2].detector
    new = build_detector(trained.spec, 3).eval()
    fresh = copy.deepcopy(new.state_dict())
    new.take_weights(trained, [2, None, 0])
    images = tiny.labelled_batch().images
    if trained.kind.learns_queries:  # Elsewhere the classes also choose the queries.
        ours, theirs = new.features(images).logits, trained.features(images).logits
        torch.testing.assert_close(ours[..., [0, 2]], theirs[..., [2, 0]])
        torch.testing.assert_close(ours[..., 3:], theirs[..., 4:])  # "No object", where there is such a class.
    for name, weight in new.state_dict().items():
        old = trained.state_dict()[name]
        if weight.shape != old.shape:
            assert torch.equal(weight[[0, 2]], old[[2, 0]]) and torch.equal(weight[1], fresh[name][1])


def test_the_model_file_has_the_names_of_a_published_checkpoint(pair, tmp_path):
    network, _, ours = pair
    save_model(ours, tmp_path / "ours.safetensors")
    network.save_pretrained(tmp_path)
    stored = read_safetensors(tmp_path / "ours.safetensors")[0].keys()
    unknown = stored - load_file(tmp_path / "model.safetensors").keys()
    assert all(name.endswith((".scale", ".shift")) or "bbox_embed" in name for name in unknown)
    assert any(".out_proj." in name for name in stored) and not any(".o_proj." in name for name in stored)
    images, loaded = tiny.labelled_batch().images, load_model(tmp_path / "ours.safetensors").detector
    torch.testing.assert_close(astuple(detect(loaded, images)), astuple(detect(ours.detector, images)), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["deformable-refining", "d-fine"])
@pytest.mark.parametrize("dropped", [("bbox_embed.",), ("model.decoder.bbox_embed.",)], ids=["outer", "inner"])
def test_heads_that_a_checkpoint_holds_under_one_of_two_names_stay_apart(name, dropped, tmp_path):
    network, _ = save_checkpoint(name, tmp_path)
    file = tmp_path / "model.safetensors"
    save_file({key: tensor for key, tensor in load_file(file).items() if not key.startswith(dropped)}, file)
    ours = published(tmp_path).detector.network.model.decoder.bbox_embed
    torch.testing.assert_close(ours.state_dict(), network.model.decoder.bbox_embed.state_dict(), rtol=0, atol=0)


def test_a_file_with_other_names_is_refused_with_the_version_that_wrote_it(tmp_path):
    save_checkpoint("detr", tmp_path)
    file = tmp_path / "ours.safetensors"
    save_model(published(tmp_path), file)
    weights, metadata = read_safetensors(file)
    save_file({name.replace("fc1", "first"): tensor for name, tensor in weights.items()}, file, metadata)
    with pytest.raises(InputError, match=r"ours.safetensors.*fc1.*install transformers==\d"):
        load_model(file)


def test_a_small_canvas_is_widened_without_moving_the_boxes():
    detector = build_detector(CASES["d-fine"].spec, 3).eval()
    small = tiny.labelled_batch([(20, 30)], objects=[1]).images
    padded = Images(torch.nn.functional.pad(small.pixels, (0, 32, 0, 32)), small.sizes)
    torch.testing.assert_close(astuple(detect(detector, small)), astuple(detect(detector, padded)))


def test_deformable_sampling_equals_that_of_transformers():
    generator, shapes = torch.Generator().manual_seed(0), [(3, 5), (2, 2)]
    sizes = (2, 19, 3, 4), (2, 7, 3, 2, 5, 2), (2, 7, 3, 2, 5)
    values, places, weights = inputs = [torch.randn(size, generator=generator).requires_grad_() for size in sizes]
    arguments = values, torch.tensor(shapes), shapes, torch.tensor([0, 15]), 0.5 + 0.4 * places, weights, 64
    tiny.assert_same_function(DeformableSampling()(*arguments), MultiScaleDeformableAttention()(*arguments), inputs)


def test_a_teacher_copies_the_queries_and_averages_the_rest():
    student = build_detector(CASES["deformable-detr"].spec, 3)
    trainer = tiny.trainer(student, "burn_in")
    for _ in range(2):
        trainer.step([tiny.labelled_batch()])
    teacher = trainer.method.teacher.model
    queries, classifier = "network.model.query_position_embeddings.weight", "network.class_embed.0.weight"
    assert torch.equal(teacher.get_parameter(queries), student.get_parameter(queries))
    assert not torch.equal(teacher.get_parameter(classifier), student.get_parameter(classifier))


def test_deformable_detr_starts_as_in_its_paper():
    source = create("test_resnet")
    detector = build_detector(DetrSpec(network=NETWORKS["deformable"]), 3, backbone_weights=source.state_dict())
    network = detector.network
    backbone = network.model.backbone.model
    assert type(backbone.layer4[0].conv1) is FoldedConv
    assert torch.equal(backbone.layer4[0].conv1.weight, source.layer4[0].conv1.weight)
    frozen = {name.split(".")[0] for name, parameter in backbone.named_parameters() if not parameter.requires_grad}
    assert frozen == {"conv1", "layer1"}
    slow = {name for name, _ in detector.named_parameters() if matches(name, detector.slow_layers)}
    assert {name.split(".")[-2] for name in slow if "backbone" not in name} == {"reference_points", "sampling_offsets"}
    assert network.class_embed[0] is network.class_embed[1] and network.bbox_embed[0] is network.bbox_embed[1]
    queries = detector.features(tiny.labelled_batch().images)
    assert queries.logits.sigmoid().mean() < 0.02 and queries.boxes[..., :2].std() > 0.15
