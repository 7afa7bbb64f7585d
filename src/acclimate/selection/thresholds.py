"""A pseudo-label threshold for each class, from what the source-only model finds on the target."""

import numpy as np
from numpy.typing import NDArray

from acclimate.data.records import Predictions
from acclimate.evaluation.label_free import best_overlaps, subset

# A seldom found class may be faint, or absent. Both limits are there for the second case.
_WANTED_SHARE, _LOWEST_SHARE = 1 / 3, 0.4
_FEWEST_BOXES = 5
_SAME_OBJECT_OVERLAP = 0.5


def class_thresholds(
    usual: NDArray[np.float64], expected: NDArray[np.float64], found: Predictions
) -> NDArray[np.float64]:
    """The `usual` ones [classes], but lower for a class with far fewer boxes than the source makes `expected`.

    What a threshold misses is taught as background, so such a class would vanish.
    """
    passes = found.scores >= usual[found.classes]
    is_second_name = ~passes & (best_overlaps(found, found, passes) >= _SAME_OBJECT_OVERLAP)
    found = subset(found, ~is_second_name & (found.scores >= _LOWEST_SHARE * usual[found.classes]))
    thresholds = usual.copy()
    for index, wanted in enumerate((_WANTED_SHARE * expected).round().astype(int)):
        best = np.sort(found.scores[found.classes == index])[::-1][:wanted]
        if len(best) >= _FEWEST_BOXES:
            thresholds[index] = min(usual[index], best[-1])
    return thresholds
