"""A data set on disk, whose splits are read on demand."""

from collections.abc import Sequence
from pathlib import Path

from acclimate.data.assembly import assemble_labelled
from acclimate.data.classes import ClassMap
from acclimate.data.discovery import find_layout
from acclimate.data.draft import Draft
from acclimate.data.folders import absolute
from acclimate.data.messages import Notify, count
from acclimate.data.probing import ImageProbe
from acclimate.data.records import LabelledSet
from acclimate.data.splits import Split
from acclimate.errors import InputError

_WHAT_TO_PASS = (
    "For detection, pass a COCO file, a YOLO data.yaml, or a folder with YOLO, Pascal VOC, labelme or Cityscapes "
    "files. For classification, pass a folder with a sub-folder for each of two or more classes, a list of "
    "`path label` lines, or a CSV file."
)


class DataSet:
    """Finds the layout at once. Data sets that share a probe verify a shared image only once."""

    def __init__(self, path: Path, class_map: ClassMap, probe: ImageProbe, notify: Notify) -> None:
        self.path = absolute(path)
        self.layout = find_layout(self.path)
        self._class_map = class_map
        self._probe = probe
        self._notify = notify
        self._drafts: dict[Split, Draft] = {}
        for notice in self.layout.notices:
            notify(notice)

    @property
    def splits(self) -> list[Split]:
        return list(self.layout.readers)

    def draft(self, split: Split) -> Draft:
        if split not in self._drafts:
            self._drafts[split] = self.layout.readers[split](self.layout.task is not None)
        return self._drafts[split]

    def is_labelled(self, split: Split) -> bool:
        """Whether the split is there and has labels, sound or not. A published test split often has none."""
        return split in self.splits and bool(self.draft(split).owners or self.draft(split).problems)

    def class_names(self) -> list[str]:
        """The classes of the splits read so far, before the class map."""
        return list(dict.fromkeys(name for draft in self._drafts.values() for name in draft.classes()))

    def read(self, splits: Sequence[Split]) -> LabelledSet:
        if self.layout.task is None:
            raise InputError(f"{self.path}: no labels were found. {self.layout.doubt or _WHAT_TO_PASS}")
        drafts = [self.draft(split) for split in splits]
        return assemble_labelled(drafts, self.path, self._class_map, self._probe, self._notify)

    def read_for(self, *preferred: Split) -> LabelledSet:
        """The only split, or else the first of these that has labels. It must have boxes that count."""
        if len(self.splits) == 1:
            return self.require_boxes(self.read(self.splits))
        split = next((split for split in preferred if self.is_labelled(split)), None)
        if split is None:
            raise InputError(
                f"{self.path}: it has no {' or '.join(preferred)} split with labels. "
                "Pass the label file or folder of the split that you mean."
            )
        data = self.require_boxes(self.read([split]))
        self._notify(f"{self.path}: took its {split} split, {count(len(data), 'image')}.")
        return data

    def require_boxes(self, data: LabelledSet) -> LabelledSet:
        if data.boxes_per_class().any():
            return data
        if data.task == "classification":
            cause = "--class-map drops every image. Keep some classes."
        elif len(data.ignored):
            cause = (
                "every box is a crowd region or marked difficult, so none can be trained on or scored. "
                "Set iscrowd (or difficult) to 0 on single objects."
            )
        elif any(draft.owners for draft in self._drafts.values()):
            cause = (
                "no box is left: each has no area, lies outside its image or is dropped by --class-map. Check these."
            )
        else:
            cause = "the labels hold no boxes. Export them again with their annotations."
        raise InputError(f"{self.path}: {cause}")
