from dataclasses import replace

import torch

from acclimate.config import Distill
from acclimate.data.batch import Boxes, ScoredBoxes
from acclimate.objectives.pseudo_labels import pseudo_labels

CORNERS = torch.tensor([[[0.0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]]] * 2)
FOUND = ScoredBoxes(
    CORNERS, torch.tensor([[0, 1, 0]] * 2), torch.ones(2, 3).bool(), torch.tensor([[0.9, 0.4, 0.4]] * 2)
)


def test_each_class_has_its_own_threshold():
    assert pseudo_labels(FOUND, Distill(threshold=0.5)).valid[0].tolist() == [True, False, False]
    assert pseudo_labels(FOUND, Distill(class_thresholds=(0.95, 0.3))).valid[0].tolist() == [False, True, False]


def test_outside_labels_replace_those_that_they_overlap_and_come_first():
    outside = Boxes(CORNERS[:, :1] + 1, torch.tensor([[2], [2]]), torch.tensor([[True], [False]]))
    labels = pseudo_labels(FOUND, Distill(threshold=0.3), outside)
    assert labels.valid.tolist() == [[True, True, True, False]] * 2
    assert labels.classes[:, :3].tolist() == [[2, 1, 0], [0, 1, 0]]
    assert labels.corners[:, :3, 0].tolist() == [[1, 20, 40], [0, 20, 40]]


def test_a_low_threshold_gives_no_object_a_second_class():
    found = replace(FOUND, corners=CORNERS[:, [0, 0, 2]])
    assert pseudo_labels(found, Distill(class_thresholds=(0.3, 0.3))).valid[0].tolist() == [True, False, True]
