"""The classes of an imported model, which no checkpoint names."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights

from acclimate.data.messages import count, quoted
from acclimate.data.records import Category
from acclimate.data.values import tidy_name
from acclimate.errors import InputError

_BY_ID = list(enumerate(FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]))[1:]

COCO_CLASSES = [Category(name, number) for number, name in _BY_ID if name != "N/A"]
# torchvision's models have an output for each id up to 90, though ten of them have no class.
COCO_CLASSES_WITH_GAPS = [Category(f"unused_{number}" if name == "N/A" else name, number) for number, name in _BY_ID]


def numbered_classes(total: int) -> list[Category]:
    return [Category(f"class_{number}", number) for number in range(1, total + 1)]


def named_classes(given: Sequence[str], total: int, checkpoint: Path) -> list[Category]:
    """The user's names, with ids from 1. torchvision's users list the background first, and it is dropped."""
    names = [tidy_name(name) for name in ([given] if isinstance(given, str) else given)]
    if names and names[0].strip("_").lower() == "background" and len(names) == total + 1:
        del names[0]
    if len(names) != total:
        raise InputError(
            f"--classes has {count(len(names), 'name')}, but {checkpoint} has {count(total, 'class')} besides the "
            "background. Name each, in the order of training, with spaces between them."
        )
    if faulty := [name for name, times in Counter(names).items() if times > 1 or not name]:
        raise InputError(f"--classes: {quoted(faulty)} cannot tell classes apart. Give each a name of its own.")
    return [Category(name, number) for number, name in enumerate(names, start=1)]
