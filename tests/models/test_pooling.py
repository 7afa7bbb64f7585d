"""Both routes of ROIAlign against torchvision's, called for one box at a time."""

import pytest
import torch
from tiny import assert_same_function

from acclimate.models.rcnn.pooling import Regions
from acclimate.models.rcnn.pyramid import Pyramid
from models import slow

ROUTES = {
    "mixer": Regions.pool,
    "torchvision": lambda regions, pyramid: regions.pool_with_torchvision(pyramid).reshape(
        *regions.boxes.shape[:2], -1
    ),
}


def pyramid_and_boxes(height, width, seed=0):
    generator = torch.Generator().manual_seed(seed)
    shapes = [(-(-height // stride), -(-width // stride)) for stride in slow.STRIDES]
    maps = [torch.randn(2, 5, *shape, generator=generator, requires_grad=True) for shape in shapes]
    corners = torch.rand(2, 30, 2, 2, generator=generator).sort(2).values * torch.tensor([width, height])
    special = [
        [0, 0, width, height],
        [0, 0, 0, 0],  # Padding.
        [0, 0, 0.3, 0.2],
        [width - 0.5, height - 0.5, width, height],
        [0, 9, width, 9.5],
        [2, 2, 30, 30],  # Exactly one sample a bin, and exactly on the border between two levels.
    ]
    boxes = torch.cat([corners.flatten(2), torch.tensor(special).expand(2, -1, -1)], 1)
    return Pyramid(maps, torch.tensor([[height, width]] * 2)), boxes


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("height", "width", "canonical_size"), [(32, 32, 14), (96, 160, 56), (224, 64, 224)])
def test_pooling(route, height, width, canonical_size):
    pyramid, boxes = pyramid_and_boxes(height, width)
    pooled = ROUTES[route](Regions(boxes, pyramid.shapes, canonical_size), pyramid)
    assert_same_function(pooled, slow.pool(pyramid.maps, boxes, canonical_size), pyramid.maps)


def test_regions_serve_a_teacher_and_then_a_student():
    (teacher, boxes), (student, _) = pyramid_and_boxes(64, 96), pyramid_and_boxes(64, 96, seed=1)
    regions = Regions(boxes, teacher.shapes, 56)
    with torch.no_grad():
        regions.pool(teacher)
    assert_same_function(regions.pool(student), slow.pool(student.maps, boxes, 56), student.maps)


def test_padding_alone_pools_to_zero():
    pyramid, boxes = pyramid_and_boxes(64, 96)
    assert not Regions(torch.zeros_like(boxes), pyramid.shapes, 56).pool(pyramid).any()


@pytest.mark.parametrize("as_torchvision", [False, True])
def test_the_routes_agree_on_boxes_that_reach_beyond_the_maps(as_torchvision):
    (pyramid, _), (_, boxes) = pyramid_and_boxes(64, 96), pyramid_and_boxes(79, 111)
    regions = Regions(boxes, pyramid.shapes, 28, as_torchvision)
    assert_same_function(*(route(regions, pyramid) for route in ROUTES.values()), pyramid.maps)
