import tiny

from families import Case


def case(learns=False, idle=(), **changes):
    learner = tiny.spec(**changes | {"frozen_stages": 0, "smallest_anchor": 16, "sampled_anchors": 64})
    return Case(tiny.spec(**changes), tiny.spread, ("objectness", "class"), learner if learns else None, idle=idle)


CASES = {
    "rcnn-3-stages": case(backbone_stages=3, learns=True),
    "rcnn-4-stages": case(),
}
