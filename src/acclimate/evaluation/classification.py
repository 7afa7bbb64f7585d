"""Top-1 accuracy, accuracy by class, and the confusion matrix."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.records import LabelledSet, Predictions

_NO_ANSWER = -1


@dataclass(frozen=True)
class ClassAccuracy:
    """Of the images that truly are of one class, the share that is called so, in percent. None without images."""

    top1: float | None
    correct: int
    images: int


@dataclass(frozen=True, eq=False)
class ClassificationScores:
    """`top1` is in percent of all images. `confusion[i, j]` counts the images of `classes[i]` called `classes[j]`.

    `classes` are those of the labels, then any others that were predicted. An image without a prediction is in no cell.
    """

    top1: float
    per_class: dict[str, ClassAccuracy]
    classes: tuple[str, ...]
    confusion: NDArray[np.int64]

    @property
    def mean_per_class(self) -> float:
        """The accuracy if every class had as many images as any other."""
        return float(np.mean([of.top1 for of in self.per_class.values() if of.top1 is not None]))

    def as_dict(self) -> dict[str, Any]:
        return {
            "top1": self.top1,
            "mean_per_class": self.mean_per_class,
            "per_class": {name: asdict(of) for name, of in self.per_class.items()},
            "confusion": {"classes": list(self.classes), "counts": self.confusion.tolist()},
        }

    def text(self) -> str:
        def row(name: str, of: ClassAccuracy, mistake: str = "") -> str:
            top1 = "-" if of.top1 is None else f"{of.top1:.1f}"
            return f"{top1:>7}{of.correct:>9,}{of.images:>9,}  {name}{mistake}"

        lines = [f"{'top-1':>7}{'correct':>9}{'images':>9}  class"]
        lines += [row(name, of, self._usual_mistake(index)) for index, (name, of) in enumerate(self.per_class.items())]
        correct, images = int(self.confusion.trace()), sum(of.images for of in self.per_class.values())
        lines.append(row("(all)", ClassAccuracy(self.top1, correct, images)))
        return "\n".join([*lines, f"Mean over the classes: {self.mean_per_class:.1f}"])

    def _usual_mistake(self, index: int) -> str:
        wrong = np.where(np.arange(len(self.classes)) == index, 0, self.confusion[index])
        return f" ({wrong.max():,} taken for {self.classes[wrong.argmax()]})" if wrong.any() else ""


def score_classes(truth: LabelledSet, found: Predictions) -> ClassificationScores:
    """Score predictions on the same images, in the same order. Classes are matched by name.

    Of an image's rows the one with the highest score counts. An image without a row is wrong.
    """
    answers = _best_classes(found)
    answered = answers != _NO_ANSWER
    found_names = found.class_names()
    classes = tuple(dict.fromkeys([*truth.class_names(), *(found_names[row] for row in np.unique(answers[answered]))]))
    index_of = {name: index for index, name in enumerate(classes)}
    columns = np.array([index_of.get(name, _NO_ANSWER) for name in found_names], np.int64)[answers[answered]]
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    np.add.at(confusion, (truth.classes[answered], columns), 1)
    counts = zip(truth.class_names(), confusion.diagonal().tolist(), truth.boxes_per_class().tolist(), strict=False)
    per_class = {
        name: ClassAccuracy(100 * correct / images if images else None, correct, images)
        for name, correct, images in counts
    }
    return ClassificationScores(100 * int(confusion.trace()) / len(truth), per_class, classes, confusion)


def _best_classes(found: Predictions) -> NDArray[np.int64]:
    """Each image's class, [images], as an index of `found.categories`."""
    by_score = np.lexsort((-found.scores, found.owners()))
    has_rows = np.diff(found.offsets) > 0
    best = np.full(len(found), _NO_ANSWER, np.int64)
    best[has_rows] = found.classes[by_score[found.offsets[:-1][has_rows]]]
    return best
