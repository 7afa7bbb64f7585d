"""Finding the images that a list or a CSV file names, perhaps by their paths on another machine."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import chain
from pathlib import Path, PurePosixPath

from acclimate.data.endings import endings
from acclimate.data.finder import ImageFinder, only_candidate
from acclimate.data.folders import absolute, data_set_folder, is_image_name, name_within
from acclimate.data.formats.image_classes import Label, Line
from acclimate.data.images import IMAGE_SUFFIXES
from acclimate.data.splits import Split, split_called, split_of_name

_SUFFIXES = sorted(IMAGE_SUFFIXES)
_LIST_FOLDER = re.compile(r"(.*[-_ ])?(lists?|splits?|meta|metadata|csvs?)", re.IGNORECASE)


def domain_of(file: Path) -> str | None:
    """ImageCLEF-DA's `iList.txt` is for the images in the folder `i`."""
    return file.stem.removesuffix("List") if file.stem.endswith("List") else None


def root_of(file: Path) -> Path:
    """The folder that holds the images, given a file that lists them."""
    return file.parent.parent if _LIST_FOLDER.fullmatch(file.parent.name) else data_set_folder(file.parent)


def locate(lines: Sequence[Line], file: Path) -> list[Label]:
    """The label of each line of one file, with its image or the reason why that was not found.

    Classes, splits and domains reuse file names, so a namesake elsewhere must not stand in for a missing image:
    a search is made only for a folder none of whose images lies where it was expected.
    """
    finder = ImageFinder(root_of(file))
    bases = {split: _bases(file, split) for split in {line.split for line in lines}}
    folders_for = cache(lambda stated, split: _folders_for(stated, bases[split], file))
    places = [_place(line) for line in lines]
    expected = [
        next(filter(Path.is_file, (folder / name for folder in folders_for(stated, split) for name in names)), None)
        for stated, split, names in places
    ]
    settled = {(stated, split) for (stated, split, _), image in zip(places, expected, strict=True) if image}

    labels = []
    for line, (stated, split, names), image in zip(lines, places, expected, strict=True):
        problem = line.problem
        try:
            within = folders_for(stated, split) if (stated, split) in settled else None
            image = image or _search(line, [stated + name for name in names], finder, within)
        except ValueError as reason:
            problem = problem or str(reason)
        labels.append(Label(image, line.label or None, split, file, line.number, problem))
    return labels


def _place(line: Line) -> tuple[str, Split, list[str]]:
    """The stated folder, the split, and what the image may be called: a table may leave out its suffix."""
    folder, slash, base = line.image.replace("\\", "/").rpartition("/")
    return folder + slash, line.split, [base] if is_image_name(base) else [base + suffix for suffix in _SUFFIXES]


def _bases(file: Path, split: Split) -> list[Path]:
    """The folders from which a file's paths may start, the likeliest first."""
    roots = [file.parent, root_of(file)]
    if domain := domain_of(file):
        bases = [*(root / domain for root in roots), *roots]
    else:
        own = [folder for folder in sorted(roots[1].glob("*/")) if split_called(folder.name) == split]
        own += [] if split_of_name(file.stem) else [root / file.stem for root in roots]
        bases = [*roots, *own, *(root / "images" for root in roots)]
    return list(filter(Path.is_dir, dict.fromkeys(bases)))


def _folders_for(stated: str, bases: Sequence[Path], file: Path) -> list[Path]:
    """The folders that a stated one can mean: those that share its longest ending."""
    whole = [base / stated for base in (*bases, *([file.parent.parent] if stated else []))]
    shortened = [*endings(PurePosixPath(stated).parts[1:]), ()]
    for folders in chain([whole], ([base.joinpath(*ending) for base in bases] for ending in shortened)):
        if existing := [absolute(folder) for folder in dict.fromkeys(folders) if folder.is_dir()]:
            return existing
    return []


def _search(line: Line, names: Sequence[str], finder: ImageFinder, within: Sequence[Path] | None) -> Path:
    """The image whose path ends with all of a name, in any case. Raises ValueError with the reason."""
    if not line.image:
        raise ValueError("it names no image. Give the image's path, or remove the line.")
    for name in names:
        ends = [name_within(folder / PurePosixPath(name).name, finder.folder.parent) for folder in within or ()]
        for end in ends or [name]:
            if found := finder.by_ending(end, line.split):
                return only_candidate(line.image, found)
    raise ValueError(f"the image '{line.image}' is missing. Put it under {finder.folder}, or remove the line.")
