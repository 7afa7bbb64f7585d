import numpy as np
import pytest

from acclimate.exporting.agreement import Agreement, Disagreement, Found, agreement

COUNT = 20
BOXES = np.arange(COUNT)[:, None] * 30.0 + [0, 0, 20, 20]
FOUND = Found(BOXES, np.linspace(0.9, 0.3, COUNT), np.arange(COUNT) % 3)


def part(found, rows):
    return Found(*(values[rows] for values in found))


def test_rounding_and_order_do_not_count():
    rounded = FOUND._replace(boxes=BOXES + 0.01, scores=FOUND.scores * (1 + 1e-5))
    assert agreement(part(rounded, slice(None, None, -1)), FOUND, 0, 100) == Agreement(2 * COUNT, 0)


@pytest.mark.parametrize(
    "wrong",
    [
        FOUND._replace(boxes=BOXES + 0.5),
        FOUND._replace(scores=FOUND.scores * 0.99),
        FOUND._replace(scores=FOUND.scores * np.nan),
        FOUND._replace(classes=FOUND.classes + 1),
        part(FOUND, slice(0)),
        part(FOUND, slice(COUNT // 2)),
    ],
)
def test_a_fault_on_either_side_fails(wrong):
    for sides in ((wrong, FOUND), (FOUND, wrong)):
        with pytest.raises(Disagreement, match="differ on a picture"):
            agreement(*sides, 0, 100).require("a picture")


def test_tiny_scores_are_compared_too():
    faint = FOUND._replace(scores=FOUND.scores * 1e-9)
    assert agreement(faint, faint._replace(scores=faint.scores * 10), 0, 100).same == 0


def test_a_score_at_the_threshold_may_fall_on_either_side():
    assert agreement(FOUND, part(FOUND, slice(-1)), 0.3, 100).different == 0
    assert agreement(FOUND, part(FOUND, slice(-1)), 0.2, 100).different == 1


def test_each_side_may_keep_other_boxes_of_one_score():
    flat = Found(BOXES, np.full(COUNT, 0.4), np.zeros(COUNT, np.int64))
    assert agreement(part(flat, slice(0, None, 2)), part(flat, slice(1, None, 2)), 0, 100).different == 0
    assert agreement(flat, flat._replace(scores=flat.scores / 2), 0, 100).different == 2 * COUNT


def test_one_other_survivor_of_suppression_passes():
    result = agreement(part(FOUND, [0]), part(FOUND, [1]), 0, 100)
    assert result == Agreement(0, 2)
    result.require("a picture")
