"""Fitting a method's distillation terms, which its preset names as Faster R-CNN does, to the detector's family."""

from collections.abc import Iterable

from acclimate.config import LossTerm
from acclimate.errors import InputError
from acclimate.job.settings import Settings


def fit_terms(settings: Settings) -> None:
    """Box terms stand for each other, and a term with no soft form is learned from pseudo-boxes instead."""
    config = settings.config
    spec, asked = config.detector, config.distill

    def own(terms: Iterable[LossTerm]) -> list[LossTerm]:
        kinds = {_kind(term) for term in terms if term not in spec.terms}
        return [term for term in spec.terms if term in terms or _kind(term) in kinds]

    soft = [term for term in own(asked.soft) if term in spec.soft_terms]
    hard = own([*asked.hard, *(term for term in own(asked.soft) if term not in soft)])
    for name, fitted, possible in (("hard", hard, spec.terms), ("soft", soft, spec.soft_terms)):
        key, terms = f"distill.{name}", getattr(asked, name)
        if key in settings.given and (unknown := [term for term in terms if term not in possible]):
            known = f"only {', '.join(possible)}" if possible else "no such terms"
            raise InputError(f"{key} names {unknown[0]}, but this detector has {known}.")
        if set(fitted) != set(terms):
            settings.settle(key, fitted, "the method's terms, as this detector has them")
    if asked.enabled and not settings.config.distill.enabled:
        raise InputError(
            f"This detector has none of the method's terms. Name some of {', '.join(spec.terms)} in distill.hard."
        )


def _kind(term: LossTerm) -> str:
    return term if term in ("objectness", "class") else "box"
