"""Names for the classes that a list or a CSV file gives by number."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from acclimate.data.folders import is_image_folder
from acclimate.data.formats.class_lists import class_list_near, read_class_list
from acclimate.data.formats.image_classes import Label
from acclimate.data.formats.listed_images import domain_of, root_of
from acclimate.data.values import tidy_name

_NUMBER = re.compile(r"\d{1,18}(\.0+)?")  # A column with a gap in it leaves pandas as 3.0.
_PLACEHOLDERS = ("-1", "na", "n/a", "#n/a", "<na>", "nan", "null")
_NUMBERED_LINE = re.compile(r"(?P<number>\d{1,18})[\s,;:]+(?P<name>.+)")
_LINE_WITH_NUMBER = re.compile(r"(?P<name>.+?)[\s,;:]+(?P<number>\d{1,18})")


def name_classes(labels: Sequence[Label], file: Path) -> tuple[list[Label], dict[str, int], list[str]]:
    """The labels with names for numbers, every class with its id, and notices. `file` is one that holds labels."""
    class_list = class_list_near(file.parent) or class_list_near(root_of(file))
    declared = _read_numbered(class_list) if class_list else {}
    labels = _without_placeholders(labels, set(declared.values()))
    stated = {label.name for label in labels if label.name is not None and not label.problem}
    if stated <= set(declared.values()) or not all(map(_NUMBER.fullmatch, stated)):
        ids = _ids(declared) if stated & set(declared.values()) else {}
        others = sorted(stated - ids.keys())
        first = max(ids.values(), default=-1) + 1
        return list(labels), ids | {name: number for number, name in enumerate(others, start=first)}, []

    numbers = {text: int(text.partition(".")[0]) for text in stated}
    notices = []
    # ImageCLEF-DA's domains share their numbers, but not the names of their folders.
    names = declared or ({} if domain_of(file) else _folder_names(labels, numbers))
    if not names:
        names = {number: str(number) for number in numbers.values()}
        notices.append(f"{file}: found no class names, so numbers stand in. List them in a classes.txt beside it.")

    def named(label: Label) -> Label:
        if label.name not in numbers:
            return label
        if (number := numbers[label.name]) in names:
            return label._replace(name=names[number])
        return label._replace(
            problem=f"class {number} is not among the {len(names)} classes of {class_list}, which count from "
            f"{min(names)}. Add it there, or start each line there with its number."
        )

    return list(map(named, labels)), _ids(names), notices


def _without_placeholders(labels: Sequence[Label], declared: Collection[str]) -> list[Label]:
    """-1 and 1 alone are two classes. Even then, a split with nothing but -1 is one whose classes are withheld."""
    names = {label.name for label in labels} - {None}
    is_signed = names in ({"-1", "1"}, {"-1", "+1"})
    signed_splits = {label.split for label in labels if is_signed and label.name in ("1", "+1")}

    def cleared(label: Label) -> Label:
        if (label.name or "").lower() not in _PLACEHOLDERS or label.name in declared or label.split in signed_splits:
            return label
        problem = (
            f"the image has no class, since '{label.name}' stands for none. Give it one, or remove the line. "
            "If that is a class, list all classes in a classes.txt beside this file."
        )
        return label._replace(name=None, problem=label.problem or problem)

    return list(map(cleared, labels))


def _ids(names: dict[int, str]) -> dict[str, int]:
    return {name: number for number, name in sorted(names.items())}


def _read_numbered(class_list: Path) -> dict[int, str]:
    """Classes count from 0, unless every line gives a number of its own."""
    lines = read_class_list(class_list)
    for pattern in (_NUMBERED_LINE, _LINE_WITH_NUMBER):
        matches = list(filter(None, map(pattern.fullmatch, lines)))
        names = {int(match["number"]): match["name"] for match in matches}
        # In `stage 1`, `stage 2` the number is part of the name.
        if len(set(names.values())) == len(lines) and sorted(names) in (_from(0, lines), _from(1, lines)):
            return names
    return dict(enumerate(lines))


def _from(first: int, lines: Sequence[str]) -> list[int]:
    return list(range(first, first + len(lines)))


def _folder_names(labels: Sequence[Label], numbers: dict[str, int]) -> dict[int, str]:
    """The names of the images' folders, at the outermost level where folders and numbers agree one to one."""
    folders = {
        (numbers[label.name], label.image.parts[:-1]) for label in labels if label.image and label.name in numbers
    }
    chains = [(number, [part for part in parts if not is_image_folder(part)]) for number, parts in folders]
    depth = min((len(chain) for _, chain in chains), default=0)
    for level in (*range(depth), -1):
        pairs = {(number, tidy_name(chain[level])) for number, chain in chains}
        if 1 < len(pairs) == len({name for _, name in pairs}) == len(dict(pairs)) == len(set(numbers.values())):
            return dict(pairs)
    return {}
