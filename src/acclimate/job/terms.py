"""Fitting a method, whose preset is written for Faster R-CNN, to the detector's family."""

from collections.abc import Collection
from typing import Any

from acclimate.config import LossTerm
from acclimate.errors import InputError
from acclimate.job.settings import Settings

_NEED_REGIONS: dict[str, Any] = {"align.instance": "none", "align.consistency": False, "distill.quality_weight": False}


def fit_method(settings: Settings) -> None:
    asked = settings.config
    if asked.uda.enabled and asked.task == "detection":
        raise InputError(f"The method {asked.method_name} (uda.loss) is for classifiers. For detectors, try aldi++.")
    if asked.align.enabled and asked.task == "classification":
        raise InputError(f"The method {asked.method_name} (align) is for detectors. For classifiers, try dann.")
    _fit_terms(settings)
    for key, off in _NEED_REGIONS.items():
        if not asked.detector.has_regions and settings.value(key) != off:
            if key in settings.given:
                raise InputError(f"{key} needs a detector with regions, such as rcnn-small. Leave it out.")
            settings.settle(key, off, "this detector has no regions")
    if asked.distill.enabled and not settings.config.distill.enabled:
        known = ", ".join(asked.detector.terms)
        raise InputError(f"This detector has none of the method's terms. Name some of {known} in distill.hard.")


def _fit_terms(settings: Settings) -> None:
    """Box terms stand for each other, and a term with no soft form is learned from pseudo-boxes instead."""
    spec, asked = settings.config.detector, settings.config.distill

    def own(terms: Collection[LossTerm]) -> list[LossTerm]:
        kinds = {_kind(term) for term in terms if term not in spec.terms}
        return [term for term in spec.terms if term in terms or _kind(term) in kinds]

    soft = [term for term in own(asked.soft) if term in spec.soft_terms]
    hard = own([*asked.hard, *(term for term in own(asked.soft) if term not in soft)])
    fits = (
        ("hard", hard, spec.terms),
        ("soft", soft, spec.soft_terms),
        ("probabilistic", asked.probabilistic, spec.terms),
    )
    for name, fitted, possible in fits:
        key, terms = f"distill.{name}", getattr(asked, name)
        if key in settings.given and (unknown := [term for term in terms if term not in possible]):
            known = f"only {', '.join(possible)}" if possible else "no such terms"
            raise InputError(f"{key} names {unknown[0]}, but this detector has {known}.")
        if set(fitted) != set(terms):
            settings.settle(key, fitted, "the method's terms, as this detector has them")


def _kind(term: LossTerm) -> str:
    return term if term in ("objectness", "class") else "box"
