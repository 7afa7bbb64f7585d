"""One detector's weights in a checkpoint, found under whatever key and prefix its trainer gave them."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from acclimate.data.messages import some
from acclimate.errors import InputError
from acclimate.importing.pickles import Call
from acclimate.importing.reading import open_checkpoint

SUPPORTED = (
    "Only Faster R-CNN and Mask R-CNN can be imported: with a ResNet FPN from Detectron2 or torchvision, or with "
    "ViTDet or ConvNeXt as in ALDI."
)
_OTHER_DETECTORS = {
    r"roi_heads\.box_predictor\.0\.": "a Cascade R-CNN",
    r"roi_heads\.res5\.": "a C4 R-CNN, which has no feature pyramid",
    r"conv2_offset\.": "a network with deformable convolutions",
    r"backbone\.body\.\d": "a MobileNet R-CNN",
    r"bottom_up\.layers\.": "an R-CNN on a Swin Transformer",
    r"bottom_up\.blocks\.": "an R-CNN on MViT",
    r"head\.(cls_subnet|classification_head)\.": "a one-stage detector, such as RetinaNet or FCOS",
    r"(roi_head|^bbox_head)\.": "an MMDetection model",
    r"transformer\.(encoder|decoder)\.": "a DETR",
    r"^conv1_w$": "a Caffe2 model",
}
_TEACHER = re.compile(r"(?<![a-z])ema|teacher", re.IGNORECASE)


@dataclass(frozen=True)
class Foreign:
    """`tensors` have their library's names, without a prefix. `beside` is the top level of the file."""

    path: Path
    tensors: dict[str, Tensor]
    beside: dict[Any, Any] = field(default_factory=dict)
    role: str | None = None

    def has(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for name in self.tensors)

    def count(self, prefix: str, first: int = 0) -> int:
        """How many numbered layers follow the prefix, going by the highest number."""
        found = (re.match(re.escape(prefix) + r"(\d+)\.", name) for name in self.tensors)
        return max((int(match[1]) + 1 - first for match in found if match), default=0)

    def size(self, name: str, axis: int = 0) -> int:
        if name not in self.tensors or self.tensors[name].dim() <= axis:
            raise self.refusal(f"it lacks the weight {name}")
        return self.tensors[name].shape[axis]

    def refusal(self, cause: str) -> InputError:
        return InputError(f"{self.path}: {cause}. {SUPPORTED}")


def read_foreign(path: Path, student: bool) -> Foreign:
    with open_checkpoint(path) as saved:
        top = saved.contents if isinstance(saved.contents, dict) else {}
        holders = {"": top} | {f"{key}/": value for key, value in top.items() if isinstance(value, dict)}
        _refuse_other_kinds(path, holders)
        # Wrappers add prefixes: `module.` for DistributedDataParallel, `model.` for ALDI's teacher and Lightning.
        places = {
            holder + name.partition("roi_heads.")[0]: holder
            for holder, entries in holders.items()
            for name in map(str, entries)
            if "roi_heads." in name
        }
        place, role = _choose(path, list(places), student)
        entries = {places[place] + str(name): value for name, value in holders[places[place]].items()}
        # An entry that belongs to no detector stays, and so is reported as unexpected.
        owners = {name: max(filter(name.startswith, places), key=len, default=place) for name in entries}
        own = {name.removeprefix(place): value for name, value in entries.items() if owners[name] == place}
        return Foreign(path, saved.tensors(own), top, role)


def _refuse_other_kinds(path: Path, holders: dict[str, dict[Any, Any]]) -> None:
    for holder in holders.values():
        if isinstance(holder, Call) and isinstance(holder.state, dict) and "_modules" in holder.state:
            raise InputError(
                f"{path} holds a whole pickled {holder.name}, which only its own code can rebuild. "
                f"Save its state_dict() instead. {SUPPORTED}"
            )
    names = "\n".join(str(name) for entries in holders.values() for name in entries)
    for pattern, kind in _OTHER_DETECTORS.items():
        if re.search(pattern, names, re.MULTILINE):
            raise InputError(f"{path} holds {kind}. {SUPPORTED}")


def _choose(path: Path, places: list[str], student: bool) -> tuple[str, str | None]:
    """The place of the detector to import, and its role if the file has a teacher."""
    teachers = [place for place in places if _TEACHER.search(place)]
    students = [place for place in places if place not in teachers]
    if not places:
        raise InputError(
            f"{path} holds no R-CNN, since no weight is named roi_heads. {SUPPORTED} "
            "A backbone alone goes to --weights as timm's model.safetensors."
        )
    if student and not students:
        raise InputError(f"{path} holds only a teacher. Leave --student out.")
    wanted, role = (students, "student") if student or not teachers else (teachers, "teacher")
    if len(wanted) > 1:
        raise InputError(f"{path} holds several detectors, under {some(wanted)}. Save one of them alone.")
    return wanted[0], role if teachers else None
