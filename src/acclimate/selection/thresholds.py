"""A pseudo-label threshold for each class, from what the source-only model finds on the target."""

import numpy as np
from numpy.typing import NDArray

from acclimate.data.records import Predictions
from acclimate.evaluation.label_free import best_overlaps, subset

# A seldom found class may be faint, or absent. Both limits are there for the second case.
_WANTED_SHARE, _LOWEST_SHARE = 1 / 3, 0.4
_FEWEST_BOXES, _CONFIDENT = 5, 1.8
_SAME_OBJECT_OVERLAP = 0.5


def class_thresholds(
    usual: NDArray[np.float64], expected: NDArray[np.float64], found: Predictions
) -> NDArray[np.float64]:
    """The `usual` ones [classes], but lower for a class with far fewer boxes than the source makes `expected`.

    What a threshold misses is taught as background, so such a class would vanish. One that has some confident boxes is
    not faint but rare, and keeps its threshold.
    """
    passes = found.scores >= usual[found.classes]
    is_second_name = ~passes & (best_overlaps(found, found, passes) >= _SAME_OBJECT_OVERLAP)
    found = subset(found, ~is_second_name & (found.scores >= _LOWEST_SHARE * usual[found.classes]))
    thresholds = usual.copy()
    for index, wanted in enumerate((_WANTED_SHARE * expected).round().astype(int)):
        scores = np.sort(found.scores[found.classes == index])[::-1]
        best, is_merely_rare = scores[:wanted], np.sum(scores >= _CONFIDENT * usual[index]) >= _FEWEST_BOXES
        if len(best) >= _FEWEST_BOXES and not is_merely_rare:
            thresholds[index] = min(usual[index], best[-1])
    return thresholds
