"""From another library's checkpoint to a model of ours."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from acclimate.data.messages import Notify, count, some
from acclimate.data.writers.base import require_own_file
from acclimate.errors import InputError
from acclimate.importing.assumptions import assume
from acclimate.importing.classes import named_classes
from acclimate.importing.foreign import Foreign, read_foreign
from acclimate.importing.from_detectron2 import Trainer, detectron2_layout
from acclimate.importing.from_torchvision import torchvision_layout
from acclimate.importing.layout import Layout
from acclimate.importing.transfer import transfer
from acclimate.models.info import Architecture, ModelInfo, Origin
from acclimate.models.store import StoredModel, read_safetensors, saved_by_us
from acclimate.terminal import notify as to_terminal


def import_checkpoint(
    path: Path,
    classes: Sequence[str] | None = None,
    *,
    student: bool = False,
    trained_with: Trainer | None = None,
    settings: Mapping[str, Any] | None = None,
    notify: Notify = to_terminal,
) -> StoredModel:
    """`settings` replace what is assumed, and have dotted keys: `image_size`, `detector.bgr`."""
    foreign = read_foreign(path, student)
    layout = _layout_of(foreign, trained_with)
    assumptions = assume(layout, settings or {})
    iteration = foreign.beside.get("iteration")
    info = ModelInfo(
        architecture=Architecture(name=layout.model, spec=assumptions.spec),
        classes=tuple(layout.classes if classes is None else named_classes(classes, len(layout.classes), path)),
        preprocessing=assumptions.preprocessing,
        origin=Origin(method=layout.title, stage="imported", step=iteration + 1 if type(iteration) is int else 0),
    )
    detector = info.build()
    transfer(foreign, layout, detector, assumptions.norm_epsilon)

    notify(f"Read {f'the {foreign.role} in ' if foreign.role else ''}{path} as {layout.title}.")
    if left_out := dict.fromkeys(part for prefix, part in layout.unused.items() if part and foreign.has(prefix)):
        notify(f"Left out, since boxes do not depend on them: {some(left_out)}.")
    notify(assumptions.text())
    if classes is None:
        names = some(category.name for category in info.classes)
        notify(
            f"It has {count(len(info.classes), 'class')}, taken to be {names}. `acclimate import --classes` names them."
        )
    return StoredModel(detector.eval(), info)


def _layout_of(foreign: Foreign, trained_with: Trainer | None) -> Layout:
    if not foreign.has("backbone.body."):
        return detectron2_layout(foreign, trained_with)
    if trained_with is not None:
        raise InputError(f"--trained-with {trained_with}: {foreign.path} is torchvision's. Leave the option out.")
    return torchvision_layout(foreign)


def require_replaceable(out: Path) -> None:
    """An import may replace an earlier import, but no trained model and no other file."""
    if out.suffix in (".pkl", ".pth", ".pt"):
        raise InputError(f"--out {out}: the file will hold safetensors. Name it {out.stem}.safetensors.")
    require_own_file(out, "--out", lambda _: _was_imported(out))


def _was_imported(path: Path) -> bool:
    try:
        return saved_by_us(path) and json.loads(read_safetensors(path)[1]["origin"])["stage"] == "imported"
    except InputError:
        return False
