"""The report's feature plot: a sample of both domains as each model sees it. `acclimate diagnose` measures the gap."""

import torch
from torch import Tensor

from acclimate.data.records import ImageSet
from acclimate.deploy.diagnosis import vectors_of
from acclimate.deploy.model import Model
from acclimate.reporting.evidence import FeaturePanel, Point
from acclimate.reporting.material import Material, sampled

_MOST_POINTS = 300
# Of an R-CNN's proposals, all but the first few are background.
_OBJECTS_AN_IMAGE = 10


def make_features(material: Material) -> list[FeaturePanel] | None:
    source, target = material.first_of("source"), material.first_of("target", "target_test")
    if source is None or target is None:
        return None
    models = material.compared()
    if len(models) == 1 and "teacher" in material.models:
        models = {"teacher": material.models["teacher"]} | models
    panels = []
    for name, scored in models.items():
        levels = ("image",) if scored.model.info.task == "classification" else ("image", "instance")
        of_source, of_target = (_vectors(scored.model, material.images(r), material.sample) for r in (source, target))
        panels += [feature_panel(name, level, of_source[level], of_target[level]) for level in levels]
    return sorted((panel for panel in panels if panel), key=lambda panel: panel.level)


def _vectors(model: Model, images: ImageSet, most: int) -> dict[str, Tensor]:
    """By level, [vectors, D]."""
    parts: dict[str, list[Tensor]] = {"image": [], "instance": []}
    for levels in vectors_of(model, images.take(sampled(len(images), most)).paths):
        for level, (vectors, valid) in levels.items():
            parts[level].append(vectors[:, :_OBJECTS_AN_IMAGE][valid[:, :_OBJECTS_AN_IMAGE]].cpu().float())
        if sum(map(len, parts["image"])) >= most:  # Large images come as many tiles.
            break
    whole = {level: torch.cat(of_level) for level, of_level in parts.items()}
    return {level: vectors[sampled(len(vectors), _MOST_POINTS)] for level, vectors in whole.items()}


def feature_panel(model: str, level: str, source: Tensor, target: Tensor) -> FeaturePanel | None:
    """The vectors are few and may be long, so the principal components come from them and not from a covariance."""
    both = torch.cat([source, target])
    if not (len(source) and len(target) and both.isfinite().all()):
        return None
    directions, lengths, _ = torch.linalg.svd(both - both.mean(0), full_matrices=False)
    plane = directions[:, :2] * lengths[:2]
    plane = (plane - (plane.amax(0) + plane.amin(0)) / 2).double()
    points: list[Point] = [(x, y) for x, y in (plane / plane.abs().max()).nan_to_num().round(decimals=3).tolist()]
    explained = float((lengths[:2].square().sum() / lengths.square().sum()).nan_to_num())
    return FeaturePanel(
        model=model, level=level, explained=explained, source=points[: len(source)], target=points[len(source) :]
    )
