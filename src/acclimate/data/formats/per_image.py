"""What the formats with one label file per image share: pairing files with images, and reading them in turn."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from acclimate.data.draft import Draft, ImageEntry, Layout
from acclimate.data.endings import name_parts
from acclimate.data.finder import ImageFinder, only_candidate
from acclimate.data.folders import absolute, name_within, number_images
from acclimate.data.messages import count, some
from acclimate.data.splits import Split, group_by_split
from acclimate.errors import InputError


class Pair(NamedTuple):
    """An image and its label file, if it has one. With a `problem`, the file's image could not be told."""

    image: Path
    label_file: Path | None
    problem: str | None = None


class FileFormat(NamedTuple):
    """`read_file` adds one label file's boxes to the draft's image of that index, or raises InputError.

    `declare_classes` adds the classes that the data set lists, so that one without boxes is kept.
    """

    name: str
    place_format: str
    read_file: Callable[[Draft, int, Path], None]
    declare_classes: Callable[[Draft], None]
    fractional: bool = False


def pair_files(label_files: Iterable[Path], finder: ImageFinder, stated_image: Callable[[Path], str]) -> list[Pair]:
    """Find each file's image by the file's own stem. The name inside it is often stale, so it comes second."""
    pairs = []
    for file in label_files:
        try:
            candidates = finder.by_stem(file)
            image = (
                candidates[0] if len(candidates) == 1 else _by_statement(file, stated_image(file), candidates, finder)
            )
            pairs.append(Pair(image, file))
        except InputError as error:
            pairs.append(Pair(file, file, str(error)))
        except ValueError as reason:
            pairs.append(Pair(file, file, f"{file}: {reason}"))
    claims = Counter(pair.image for pair in pairs)
    return [
        pair._replace(problem=f"{pair.label_file}: another label file is for {pair.image} too. Keep one of them.")
        if claims[pair.image] > 1
        else pair
        for pair in pairs
    ]


def group_by_folder(
    pairs: Sequence[Pair], finder: ImageFinder, path: Path
) -> tuple[dict[Split, list[Pair]], list[str]]:
    """Split pairs by their folders' names. Images without a label file join in if they lie among labelled ones."""
    labelled = {pair.image for pair in pairs}
    folders = {image.parent for image in labelled}
    others = [image for image in finder.images if image not in labelled] if path.is_dir() else []
    joined = [*pairs, *(Pair(image, None) for image in others if image.parent in folders)]
    groups = group_by_split(
        joined, lambda pair: finder.split_of(pair.label_file or pair.image) or finder.split_of(pair.image)
    )
    apart = [image for image in others if image.parent not in folders and image.is_relative_to(path)]
    notices = [f"Left out {count(len(apart), 'image')} in folders without labels ({some(apart)})."] if apart else []
    return groups, notices


def build_layout(
    file_format: FileFormat,
    groups: Mapping[Split, Sequence[Pair]],
    folder: Path,
    notices: Sequence[str],
) -> Layout:
    """Images are named from `folder`."""
    ids = number_images(pair.image for pairs in groups.values() for pair in pairs)

    def read(pairs: Sequence[Pair], with_labels: bool) -> Draft:
        draft = Draft(file_format.place_format, file_format.fractional)
        if with_labels:
            file_format.declare_classes(draft)
        lost: list[str] = []
        for image, label_file, problem in sorted(set(pairs), key=lambda pair: (ids[pair.image], str(pair.label_file))):
            if problem is not None:
                lost.append(problem)
                continue
            row = draft.add_image(ImageEntry(image, name_within(image, folder), label_file, ids[image]))
            if with_labels and label_file is not None:
                try:
                    file_format.read_file(draft, row, label_file)
                except InputError as error:
                    draft.problems.append(str(error))
        if with_labels:
            draft.problems += lost
        elif lost:
            draft.notices.append(f"Skipped {count(len(lost), 'image')} that could not be found, such as: {lost[0]}")
        if with_labels and (bare := [entry.path for entry in draft.images if entry.label_file is None]):
            draft.notices.append(
                f"Took {count(len(bare), 'image')} without a label file to hold no objects ({some(bare)}). "
                "Move away any that are not labelled yet."
            )
        return draft

    return Layout(file_format.name, {split: partial(read, pairs) for split, pairs in groups.items()}, tuple(notices))


def _by_statement(file: Path, stated: str, candidates: list[Path], finder: ImageFinder) -> Path:
    stated = stated.strip().replace("\\", "/")
    if (direct := file.parent / stated).is_file() and (not candidates or absolute(direct) in candidates):
        return absolute(direct)
    if candidates:
        named = [path for path in candidates if name_parts(path.name) == name_parts(stated)[-1:]]
        return only_candidate(file.stem, named or candidates)
    if found := finder.by_name(stated, finder.split_of(file)):
        return found
    raise ValueError(
        f"its image '{stated or file.stem}' is missing. Put it under {finder.folder}, or remove this label file."
    )
