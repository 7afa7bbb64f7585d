"""YOLO's `data.yaml`. It is only ever read as text: nothing in it is run, `download` included."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from acclimate.data.folders import absolute
from acclimate.data.formats.class_lists import read_class_list
from acclimate.data.formats.yolo_labels import Schema
from acclimate.data.label_files import read_head, read_yaml
from acclimate.data.splits import Split, split_called, split_of_folders
from acclimate.data.values import tidy_name
from acclimate.errors import InputError

_MOST_UNNAMED_CLASSES = 100_000


@dataclass(frozen=True)
class Config:
    """`entries` are each split's folders or lists as typed, relative to `root`, which may be stale."""

    file: Path
    root: str
    entries: dict[Split, list[str]]
    document: dict[str, Any]

    @cached_property
    def schema(self) -> Schema:
        """Read on first need, so that no mistake in the classes matters where only the images are wanted."""
        return Schema(_names(self.document, self.file), self.file, _keypoint_values(self.document, self.file))

    def locate(self, entry: str) -> Path | None:
        """Where an entry is on this machine. `path` may be another machine's, and Roboflow adds a needless `../`."""
        here = self.file.parent
        inside = here / entry.removeprefix("../")
        if self.root.strip("./"):
            candidates = [here / self.root / entry, inside, here.parent / self.root / entry]
        else:
            candidates = [here / self.root / entry] if ".." in self.root else []
        candidates += [inside, here / entry]
        parts = PureWindowsPath(entry).parts
        names = (*parts[:-1], PureWindowsPath(entry).stem)
        for start in range(1, len(parts)):
            # Without its split's name, the rest of a stale path could lead to another split's images.
            if split_of_folders(names[start:]) == split_of_folders(names):
                candidates.append(here.joinpath(*parts[start:]))
        return next((absolute(path) for path in candidates if path.exists()), None)


def is_config(file: Path) -> bool:
    if file.suffix.lower() not in (".yaml", ".yml"):
        return False
    head = read_head(file, 65536)
    has_names = re.search(rb"""(^|[\r\n{,]) {0,4}["']?(names|nc)["']? *:""", head) is not None
    return has_names or (file.stem == "data" and not head)  # An export that failed has to be reported.


def read_config(file: Path) -> Config:
    # The base loader keeps every value as typed: a class called `no` or `007` is not a boolean or a number.
    document = read_yaml(file, yaml.BaseLoader)
    if not isinstance(document, dict):
        raise InputError(f"{file}: not a YOLO data file. Give it the keys 'train', 'val' and 'names'.")
    document = {key.lower(): value for key, value in document.items() if value not in ("", "null", "~", "None", [])}
    entries: dict[Split, list[str]] = {}
    for key, value in document.items():
        if key.isalpha() and (split := split_called(key)):
            entries.setdefault(split, []).extend(path.replace("\\", "/") for path in _texts(value, key, file))
    root = _texts(document.get("path", ""), "path", file)[0].replace("\\", "/")
    return Config(file, root, entries, document)


def _texts(value: Any, key: str, file: Path) -> list[str]:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise InputError(f"{file}, key '{key}': it holds a nested value. Give plain text, in quotes if it has a colon.")
    return [item.strip() for item in items]


def _whole_numbers(value: Any, key: str, file: Path) -> list[int]:
    texts = _texts(value, key, file)
    if wrong := [text for text in texts if not re.fullmatch(r"[0-9]{1,9}(\.0*)?", text)]:
        raise InputError(f"{file}, key '{key}': '{wrong[0]}' is not a whole number. Correct it.")
    return [int(float(text)) for text in texts]


def _names(document: dict[str, Any], file: Path) -> dict[int, str] | None:
    listed = document.get("names")
    stated = _whole_numbers(document["nc"], "nc", file)[0] if "nc" in document else None
    if listed is None:
        return {index: str(index) for index in range(stated)} if stated and stated <= _MOST_UNNAMED_CLASSES else None
    if isinstance(listed, dict):
        numbers = _whole_numbers(list(listed), "names", file)
        names = dict(sorted(zip(numbers, _texts(list(listed.values()), "names", file), strict=True)))
    elif isinstance(listed, list):
        names = dict(enumerate(_texts(listed, "names", file)))
    elif listed.endswith((".txt", ".names")):
        names = dict(enumerate(read_class_list(file.parent / listed)))
    elif re.search(r",|\d:", listed):
        raise InputError(f"{file}, key 'names': '{listed}' is one text, not a list. Write it as [first, second].")
    else:
        names = {0: listed}
    names = {class_number: tidy_name(name) for class_number, name in names.items()}
    if not all(names.values()):
        raise InputError(f"{file}, key 'names': a class has no name. Give it one.")
    if stated not in (None, len(names)):
        raise InputError(f"{file}: nc is {stated}, but 'names' lists {len(names)}. Make them agree, or remove nc.")
    return names


def _keypoint_values(document: dict[str, Any], file: Path) -> int:
    shape = _whole_numbers(document.get("kpt_shape", ["0", "0"]), "kpt_shape", file)
    if len(shape) != 2:
        raise InputError(f"{file}, key 'kpt_shape': give [keypoints, values per keypoint], such as [17, 3].")
    return shape[0] * shape[1]
