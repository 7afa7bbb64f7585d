"""Making the parts of a report, each by itself, so that one which fails or lacks its data costs no other."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import NamedTuple

from acclimate.errors import AcclimateError
from acclimate.reporting.evidence import Evidence, printable
from acclimate.reporting.features import make_features
from acclimate.reporting.figures import make_figures
from acclimate.reporting.gallery import ROLES, make_gallery
from acclimate.reporting.material import Material
from acclimate.reporting.views import make_views

_MODELS = ("source_only", "delivered", "teacher")
_TITLES = {
    "gallery": "the example images",
    "views": "the teacher's and the student's views",
    "target_test": "the target's scores by class",
    "source_val": "the source's scores by class",
    "features": "the feature plot",
}


class _Part(NamedTuple):
    """A field of `Evidence`. Without all that it `needs`, it comes out poorer or not at all."""

    name: str
    make: Callable[[], object]
    needs: Collection[str]


def fill(evidence: Evidence, material: Material, illustrated: bool) -> list[str]:
    """Make the parts anew. Where that falls short, what `evidence` holds already stays. Gives notes on all such."""
    if delivered := material.models.get("delivered"):
        evidence.architecture = printable(delivered.model.info.architecture.name)
        evidence.threshold = delivered.model.threshold if material.config.task == "detection" else None
        evidence.threshold_is_chosen = delivered.model.info.threshold is not None
    # Without the feed, the target may not be the run's, so an earlier count stays.
    if {"target", "target_test"} <= material.sets.keys() and "feed" not in material.absent:
        evidence.test_images_in_target = material.shared_images("target_test", "target")
    kept: list[str] = []
    left_out: list[str] = []
    failures: list[str] = []
    for name, make, needs in _parts(evidence, material, illustrated):
        earlier, made = getattr(evidence, name), None
        falls_short = not material.absent.isdisjoint(needs)
        try:
            made = make() if delivered and not (falls_short and earlier) else None
        except Exception as error:
            falls_short = True
            reason = error if isinstance(error, AcclimateError | OSError) else repr(error)
            failures.append(f"Making {_TITLES[name]} failed: {reason}")
        setattr(evidence, name, made or earlier)
        if falls_short and not made:
            (kept if earlier else left_out).append(_TITLES[name])
    lists = {"Kept from the earlier page": kept, "Left out": left_out}
    return failures + [f"{heading}: {'; '.join(titles)}." for heading, titles in lists.items() if titles]


def _parts(evidence: Evidence, material: Material, illustrated: bool) -> Iterator[_Part]:
    """Those that this run can have."""
    config, roles = material.config, material.sets.keys() | material.absent
    for role in ("target_test", "source_val"):
        if role in roles:
            yield _Part(role, partial(make_figures, material, role), (role, *_MODELS))
    if not illustrated:
        return
    best, at_hand = next(role for role in ROLES if role in roles), material.first_of(*ROLES)
    yield _Part("gallery", lambda: at_hand and make_gallery(material, at_hand), (best, *_MODELS[:2]))
    if evidence.stage == "adapt" and config.distill.enabled and "target" in roles:
        yield _Part("views", partial(make_views, material, evidence.step), ("feed", *_MODELS))
    if target := next((role for role in ("target", "target_test") if role in roles), None):
        yield _Part("features", partial(make_features, material), ("source", target, *_MODELS))
