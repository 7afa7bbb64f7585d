"""Our Faster R-CNN against the ALDI authors' code, with the same weights, inputs and sampled places.

`parity.npz` was recorded by running github.com/justinkay/aldi at 774aaa2, on github.com/justinkay/detectron2_v07ish at
88a2e5b, in float32 on a CPU, with its ALDI-Best-Cityscapes settings and the weights and inputs of `parity_case`. It
holds the teacher's detections on the weak view; the student's proposals, anchor labels, sampled anchors, sampled
regions and four losses on the strong view; and the regions and two ROI losses of its `ALDIDistiller`. Its two RPN
distillation losses are taken at the wrong anchors, so ours are tested against their definition instead.

That code averages over all the regions of a batch, and we within each image first. Both images have 512 regions here,
so the two agree.
"""

import copy
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from tiny import TERMS
from torchvision.ops import box_iou

from acclimate.config import Distill, RcnnSpec
from acclimate.data.batch import Boxes, Images, canvas_for
from acclimate.models.boxes import pick
from acclimate.models.rcnn.model import FasterRcnn, RcnnSample
from acclimate.models.rcnn.rpn import Proposals
from acclimate.models.rcnn.sampling import Matches, label_anchors, sample_anchors, sample_regions
from models import parity_case as case

LABELS = Boxes.stack(case.CORNERS, case.LABELS)
SEEDS = torch.tensor([1, 2])


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module", params=case.LAYOUTS)
def run(request):
    layout = request.param
    with np.load(Path(__file__).with_name("parity.npz")) as file:
        theirs = {key.split(".")[1]: torch.from_numpy(file[key]) for key in file if key.startswith(layout)}
    teacher = FasterRcnn(RcnnSpec(**case.LAYOUTS[layout]), case.CLASSES, case.backbone_weights(layout)).eval()
    weights = case.head_weights()
    weights["head.fc1.weight"] = weights["head.fc1.weight"].permute(0, 2, 3, 1).flatten(1)
    teacher.load_state_dict(teacher.state_dict() | weights)
    student = copy.deepcopy(teacher).train()
    student.load_state_dict(case.biases("student"), strict=False)
    weak, strong = (Images.stack(view, canvas_for(case.SHAPES)) for view in case.views())
    with torch.no_grad():
        weak, strong = teacher.features(weak), student.features(strong)
    return SimpleNamespace(theirs=theirs, teacher=teacher, student=student, weak=weak, strong=strong)


def distances(boxes, others):
    return torch.cdist(boxes, others, p=torch.inf)


def their_sample(run, regions):
    """Their anchors and regions with our matches: our sampler takes every candidate, and theirs are picked out."""

    def at(matches, places):
        return Matches(*(pick(getattr(matches, field.name), places) for field in fields(Matches)))

    anchors, wanted = run.student.anchors(run.strong), run.theirs["anchors"]
    indices, anchor_matches = sample_anchors(anchors, LABELS, SEEDS, 2 * len(anchors.boxes))
    proposals = Proposals(regions, torch.arange(512).expand(2, -1), torch.ones(2, 512, dtype=torch.bool))
    boxes, region_matches = sample_regions(proposals, LABELS, SEEDS, 8 * 512)
    return RcnnSample(
        wanted,
        at(anchor_matches, pick(indices.argsort(), wanted)),
        run.student.regions(run.strong, regions),
        at(region_matches, distances(regions, boxes).argmin(2)),
    )


def test_detections(run):
    found, theirs = run.teacher.detect(run.weak), run.theirs
    # Paired by place and class, since rounding may swap the ranks of two with nearly the same score.
    other_class = theirs["classes"][:, :, None] != found.classes[:, None]
    apart, nearest = distances(theirs["boxes"], found.corners).masked_fill(other_class, torch.inf).min(2)
    assert found.valid.sum(1).tolist() == [100, 100]
    assert apart.max() < 0.1
    torch.testing.assert_close(pick(found.scores, nearest), theirs["scores"], rtol=0, atol=1e-3)
    torch.testing.assert_close(found.scores, theirs["scores"], rtol=0, atol=1e-3)


def test_training_proposals(run):
    spec = run.student.spec
    ours = run.student.rpn.propose(run.strong, run.student.anchors(run.strong), spec.train_candidates, spec.proposals)
    for image, boxes in enumerate(ours.boxes):
        theirs = run.theirs[f"proposals_{image}"]
        apart, rank = distances(theirs, boxes).min(1)
        same = (apart < 0.1) & ((rank - torch.arange(len(theirs))).abs() <= 3)
        assert ours.valid[image].sum() == len(theirs)
        # Among millions of pairs, another processor may round one across the suppression threshold.
        assert (~same).sum() <= 2


def test_anchor_labels_before_sampling(run):
    """The same, but for anchors that tie for a box and that their exact comparison loses to rounding."""
    anchors, theirs = run.student.anchors(run.strong), run.theirs["anchor_labels"]
    positive, negative = label_anchors(anchors, LABELS)
    exact = box_iou(LABELS.corners.double(), anchors.boxes.double().expand(2, -1, -1))
    tied = ((exact >= exact.amax(2, keepdim=True) * (1 - 1e-4)) & LABELS.valid[..., None]).any(1)
    assert torch.equal(positive, (theirs == 1) | tied)
    assert torch.equal(negative, (theirs == 0) & ~tied)


def test_supervised_losses(run):
    sample = their_sample(run, run.theirs["regions"])
    losses = run.student.losses(run.student.outputs(run.strong, sample), sample, TERMS)
    torch.testing.assert_close(torch.stack([losses[term] for term in TERMS]), run.theirs["losses"], rtol=0, atol=1e-4)


def test_roi_distillation_losses(run):
    sample = their_sample(run, run.theirs["soft_regions"])
    student, teacher = run.student.outputs(run.strong, sample), run.teacher.outputs(run.weak, sample)
    losses = run.student.soft_losses(student, teacher, sample, Distill(soft=("class", "roi_box")))
    ours = torch.stack([losses["class"], losses["roi_box"]])
    torch.testing.assert_close(ours, run.theirs["soft_losses"], rtol=0, atol=1e-4)
