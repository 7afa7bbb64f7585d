"""The settings that a checkpoint does not store: its library's usual ones, unless the user gives others."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import NonNegativeFloat, ValidationError

from acclimate.config import RcnnSpec, Section
from acclimate.config.flat import worded
from acclimate.errors import InputError
from acclimate.importing.layout import Layout
from acclimate.models.info import Preprocessing

_SHOWN_FIELDS = ("bgr", "pixel_mean", "pixel_std", "smallest_anchor", "anchor_ratios")
_DEFAULTS = {f"detector.{name}": getattr(RcnnSpec(), name) for name in _SHOWN_FIELDS}
# Both libraries pool a box of 224 px from p4, whatever the anchors are.
_QUIET_DEFAULTS = {"detector.canonical_size": 224, "norm_epsilon": 1e-5}


class Assumptions(Section):
    """`shown` has the settings that the user should check, by their keys."""

    spec: RcnnSpec
    preprocessing: Preprocessing
    norm_epsilon: NonNegativeFloat
    shown: dict[str, Any]

    def text(self) -> str:
        lines = (f"  {key} = {json.dumps(value)}" for key, value in self.shown.items())
        heading = "Check these against its training config (`acclimate import --set key=value` changes them):"
        return "\n".join([heading, *lines])


def assume(layout: Layout, given: Mapping[str, Any]) -> Assumptions:
    known = [*(layout.assumed | _DEFAULTS | _QUIET_DEFAULTS), *(f"detector.{n}" for n in RcnnSpec.free_of_weights)]
    for key in given:
        if key not in known:
            raise InputError(f"--set {key}: {layout.title} has no such setting to choose. It has {', '.join(known)}.")
    shown = dict(sorted((_DEFAULTS | layout.assumed | dict(given)).items(), key=lambda item: "." in item[0]))
    if "max_side" not in given and isinstance(size := given.get("image_size"), int):
        shown["max_side"] = size if shown.get("canvas") == "square" else max(size, shown["max_side"])

    values = _QUIET_DEFAULTS | shown
    spec = {key.removeprefix("detector."): value for key, value in values.items() if key.startswith("detector.")}
    fields = {
        "spec": layout.spec | spec,
        "preprocessing": {key: value for key, value in values.items() if key in Preprocessing.model_fields},
        "norm_epsilon": values["norm_epsilon"],
        "shown": shown,
    }
    try:
        assumptions = Assumptions.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])).replace("spec.", "detector.").removeprefix("preprocessing.")
        raise InputError(worded(f"The setting {key}", first)) from None
    if (ratios := len(assumptions.spec.anchor_ratios)) != layout.anchors_per_cell:
        raise InputError(
            f"The checkpoint has {layout.anchors_per_cell} anchors a cell, but detector.anchor_ratios has {ratios}. "
            "Give its ratios of height to width, as in `acclimate import --set 'detector.anchor_ratios=[0.5,1,2,4]'`. "
            "Several anchor sizes a level cannot be imported."
        )
    return assumptions
