"""The scores on a labelled set in detail: by class, as precision over recall, and as a confusion matrix."""

import numpy as np

from acclimate.data.records import LabelledSet
from acclimate.evaluation.classification import ClassificationScores
from acclimate.evaluation.detection import DetectionScores, figures_at
from acclimate.evaluation.scores import AnyScores, headline
from acclimate.reporting.evidence import AtThreshold, ClassFigures, Confusion, SetFigures, printable
from acclimate.reporting.material import Material

_MOST_CLASSES, _MOST_CURVES, _MOST_IN_THE_MATRIX, _MOST_MISTAKES = 300, 11, 40, 8


def make_figures(material: Material, role: str) -> SetFigures | None:
    """Of very many classes, the weakest are kept. The commonest have curves of their own."""
    scores = {name: scored.scores[role] for name, scored in material.models.items() if role in scored.scores}
    if "delivered" not in scores:
        return None
    classes: dict[str, ClassFigures] = {}
    for model, of_model in scores.items():
        for name, examples, score, precision in _by_class(of_model):
            figures = classes.setdefault(name, ClassFigures(name=printable(name), examples=examples, scores={}))
            figures.scores[model] = score
            figures.precision |= {model: [round(value, 3) for value in precision]} if precision else {}
    rows = list(classes.values())
    overall = ClassFigures(
        name="All classes",
        examples=sum(row.examples for row in rows),
        scores={model: headline(of) for model, of in scores.items()},
        precision={m: np.mean([row.precision[m] for row in rows], 0).round(3).tolist() for m in rows[0].precision},
    )
    for row in sorted(rows, key=lambda row: -row.examples)[_MOST_CURVES * (len(rows) > 1) :]:
        row.precision = {}
    delivered = scores["delivered"]
    return SetFigures(
        images=len(material.sets[role]),
        class_count=len(rows),
        overall=overall,
        classes=sorted(rows, key=lambda row: row.scores["delivered"])[:_MOST_CLASSES],
        confusion=_confusion(delivered) if isinstance(delivered, ClassificationScores) else None,
        at_threshold=_at_threshold(material, role),
    )


def _at_threshold(material: Material, role: str) -> AtThreshold | None:
    truth, delivered = material.sets[role], material.models["delivered"]
    if not (isinstance(truth, LabelledSet) and truth.task == "detection" and role in delivered.found):
        return None
    figures = figures_at(truth, delivered.found[role], delivered.model.threshold)
    return AtThreshold(precision=figures.precision, recall=figures.recall)


def _by_class(scores: AnyScores) -> list[tuple[str, int, float, tuple[float, ...]]]:
    """Those with labelled examples: the name, their number, the score, and precision over recall."""
    if isinstance(scores, DetectionScores):
        return [(name, of.boxes, of.ap50, of.precision) for name, of in scores.per_class.items() if of.ap50 is not None]
    return [(name, of.images, of.top1, ()) for name, of in scores.per_class.items() if of.top1 is not None]


def _confusion(scores: ClassificationScores) -> Confusion:
    """Of many classes, the matrix has those that take part in the most mistakes."""
    names, counts = [printable(name) for name in scores.classes], scores.confusion
    wrong = counts * ~np.eye(len(counts), dtype=bool)
    kept = np.sort(np.argsort(-wrong.sum(0) - wrong.sum(1), kind="stable")[:_MOST_IN_THE_MATRIX])
    pairs = np.argwhere(wrong)
    commonest = pairs[np.argsort(-wrong[wrong > 0], kind="stable")[:_MOST_MISTAKES]]
    return Confusion(
        classes=[names[index] for index in kept],
        counts=counts[np.ix_(kept, kept)].tolist(),
        totals=counts.sum(1)[kept].tolist(),
        mistakes=[(names[true], names[found], int(counts[true, found])) for true, found in commonest],
    )
