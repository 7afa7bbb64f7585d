"""Derived defaults."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from acclimate.data.records import Category, ImageSet, LabelledSet
from acclimate.job import rules, schedule
from acclimate.job.limits import micro_batch_pixels
from acclimate.job.settings import Settings
from acclimate.job.start import apply_model


def derived(image, box, per_image=5, device="cpu", **given):
    count = 4
    images = ImageSet((Path(),) * count, ("",) * count, tuple(range(count)), np.tile(image, (count, 1)))
    total = count * per_image
    boxes = np.tile([0.0, 0.0, *box], (total, 1))
    offsets = np.arange(count + 1) * per_image
    source = LabelledSet(images, (Category("a", 1),), offsets, boxes, np.zeros(total, int), np.zeros(total, bool))
    settings, device = Settings({"source": "s", "target": "t", "precision": "fp32", **given}), torch.device(device)
    rules.derive_from_hardware(settings, device)
    start = apply_model(settings, device.type)
    rules.derive_from_source(settings, source, device, start)
    schedule.derive_steps(settings, source, device)
    schedule.derive_schedule(settings)
    return settings.config


def test_the_papers_data_and_length_give_the_papers_settings(monkeypatch):
    monkeypatch.setattr(rules, "fastest_precision", lambda device: ("fp16", ""))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(total_memory=2**34))
    config = derived((1024, 2048), (100, 100), device="cuda", batch_size=48, steps=25_000, weights="imagenet")
    assert (config.model, config.image_size, config.max_side, config.micro_batch_size) == ("rcnn-r50", 1024, 2048, 2)
    assert (config.detector.smallest_anchor, config.detector.anchor_ratios) == (32, (0.5, 1, 2))
    assert (config.adapt.ema_rate, config.adapt.warmup_steps, config.augment.mask_block) == (0.9996, 100, 32)
    assert (config.optimizer.name, config.optimizer.learning_rate) == ("sgd", 0.01)


@pytest.mark.parametrize(("gb", "megapixels"), [(8, 4), (80, 20)])
def test_a_larger_gpu_takes_more_images_at_a_time(monkeypatch, gb, megapixels):
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(total_memory=gb * 2**30))
    assert micro_batch_pixels(torch.device("cuda")) == megapixels * 2**20


def test_a_short_run_on_small_images_scales_them_down():
    config = derived((256, 256), (20, 20), steps=400)
    assert (config.model, config.image_size, config.detector.smallest_anchor) == ("rcnn-small", 256, 20)
    assert (config.adapt.ema_rate, config.adapt.warmup_steps, config.augment.mask_block) == (0.98, 26, 7)
    assert derived((256, 256), (15, 15)).image_size == 352
    assert derived((256, 256), (10, 10)).image_size == 384


@pytest.mark.parametrize(("side", "size", "stages"), [(1500, 320, 4), (300, 320, 3), (75, 480, 3), (10, 640, 3)])
def test_large_images_shrink_as_far_as_their_boxes_allow(side, size, stages):
    config = derived((3000, 4000), (side, side))
    assert (config.image_size, config.detector.backbone_stages) == (size, stages)


def test_tall_boxes_get_tall_anchors():
    assert derived((256, 256), (10, 50)).detector.anchor_ratios == (0.5, 1, 2, 4)


def test_crowded_images_get_room_for_all_their_objects():
    spec = derived((256, 256), (12, 12), per_image=400).detector
    assert min(spec.max_detections, spec.proposals, spec.test_candidates, spec.train_candidates) >= 800


def test_no_rule_changes_what_the_user_set():
    given = {"image_size": 200, "detector.max_detections": 7, "adapt.ema_rate": 0.5}
    config = derived((256, 256), (12, 12), per_image=400, **given)
    assert (config.image_size, config.detector.max_detections, config.adapt.ema_rate) == (200, 7, 0.5)


def test_batch_norms_get_several_images_however_large():
    assert [derived((3000, 4000), (10, 10), model=name).micro_batch_size for name in ("rcnn-small", "yolov5n")] == [
        1,
        8,
    ]


def test_only_a_trained_yolo_is_adapted_gently():
    configs = [derived((256, 256), (18, 18), model="yolov5n", method=method) for method in ("aldi++", "mic")]
    assert [(c.adapt.rate_factor, c.norm_statistics) for c in configs] == [(0.125, "frozen"), (1, "source")]


def test_a_yolo_may_have_its_own_backbone():
    assert derived((256, 256), (18, 18), model="yolov5n", **{"detector.backbone": None}).detector.backbone is None
