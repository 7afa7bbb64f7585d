"""Telling train, validation and test apart by the names of files and folders."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Literal

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")

_WORDS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "trainval": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def split_of_name(name: str) -> Split | None:
    """The split that a label file's name mentions last, as in `instances_val2017`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
    return next((_WORDS[word.lower()] for word in reversed(words) if word.lower() in _WORDS), None)


@lru_cache(maxsize=4096)
def split_called(name: str) -> Split | None:
    """The split that a whole name stands for: `val2017` or `obj_train_data`, not `train_station`."""
    match = re.fullmatch(r"(?:obj_|images_|labels_)?([a-z]+?)[-_ ]?(?:\d*|data|set|images|labels)", name.lower())
    return _WORDS.get(match[1]) if match else None


def split_of_folders(names: Sequence[str]) -> Split | None:
    """The split of the innermost of these nested folders that is named for one."""
    return next(filter(None, map(split_called, reversed(names))), None)


def group_by_split[Item](items: Iterable[Item], split_of: Callable[[Item], Split | None]) -> dict[Split, list[Item]]:
    """The items of each split that has any. What belongs to no split is for training."""
    groups: dict[Split, list[Item]] = {split: [] for split in SPLITS}
    for item in items:
        groups[split_of(item) or "train"].append(item)
    return {split: group for split, group in groups.items() if group}
