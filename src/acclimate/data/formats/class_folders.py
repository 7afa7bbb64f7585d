"""A folder per class, and telling it from images that are sorted into folders for another reason."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from acclimate.data.draft import Layout
from acclimate.data.folders import fold, is_image, is_image_folder
from acclimate.data.formats.class_lists import class_list_near, read_class_list
from acclimate.data.formats.coco import PREDICTIONS_MARK
from acclimate.data.formats.image_classes import Label, NotClasses, build_layout
from acclimate.data.label_files import read_head
from acclimate.data.messages import count, quoted, some
from acclimate.data.splits import Split, split_called
from acclimate.data.values import tidy_name

_LABEL_FOLDERS = ("labels", "annotations")
_SAMPLED_DOCUMENTS = 100
_BOX_KEYWORD = re.compile(rb'"(annotations?|images|bbox|box2d|regions|coordinates|rectanglelabels)"\s*:|<(bnd)?box\b')
_OVERRULE = "If these folders are the classes, list their names in a classes.txt beside them."
_NUMBERED_THINGS = (
    "cam|camera|trap|site|station|location|plot|flight|session|visit|day|week|month|year|run|batch|part|shard|chunk"
    "|folder|card|sd|video|vid|clip|seq|sequence|scan|slide|plate|patient|subject|fold"
)
# Names that say where, when or in what form pictures were taken, rather than what they show.
_NO_CLASS_NAME = re.compile(
    rf"({_NUMBERED_THINGS})([-_ ]*\d+[a-z]?|[-_ ][a-z])"
    r"|(19|20)\d\d|(.*\D)?(19|20)\d\d([-_. ]?[01]\d[-_. ]?[0-3]\d|[-_.][01]?\d\b).*|\d\d?[-_.]\d\d?[-_.](19|20)?\d\d"
    r"|dcim|\d{3}(canon|nikon|media|gopro|apple|olymp|msdcf|_fuji|_pana|recnx|_btcf|ek113)"
    r"|masks|depth|rgb|thumbnails|unlabell?ed"
)


class _Found(NamedTuple):
    labels: list[Label]
    ids: dict[str, int]
    notices: list[str]


def find_layout(files: Sequence[Path], folder: Path) -> Layout | None:
    """None where the images lie in no sub-folders that could be classes. Raises NotClasses where these are in doubt."""
    found = _find_labels(files, folder)
    return build_layout("a folder per class", found.labels, found.ids, folder, found.notices) if found else None


def require_agreement(listed: Sequence[Label], files: Sequence[Path], folder: Path) -> None:
    """Raises NotClasses if class folders sort the listed images otherwise. Other words for their classes are fine."""
    try:
        found = _find_labels(files, folder)
    except NotClasses:
        return
    sorted_as = {label.image: label.name for label in found.labels if label.name} if found else {}
    pairs = {(sorted_as[own.image], own.name): own for own in reversed(listed) if own.name and own.image in sorted_as}
    folders, names = Counter(fold(name) for name, _ in pairs), Counter(fold(name) for _, name in pairs)
    all_folders = set(map(fold, set(sorted_as.values())))
    for (folder_name, name), label in pairs.items():
        theirs, ours = fold(folder_name), fold(name)
        if theirs != ours and (folders[theirs] > 1 or names[ours] > 1 or ours in all_folders or theirs in names):
            raise NotClasses(
                f"Its classes are ambiguous: {label.image} lies in the folder '{folder_name}', but is '{name}' in "
                f"{label.file}, line {label.line}. If that file is right, pass it. If the folders are, move it away."
            )


def _find_labels(files: Sequence[Path], folder: Path) -> _Found | None:
    images = list(filter(is_image, files))
    top = folder
    while len(groups := _by_sub_folder(images, top)) == 1 and None not in groups:
        top /= str(next(iter(groups)))
    split_folders = _split_folders(groups, top)
    parts: list[tuple[Split, Path, Mapping[str | None, list[Path]]]] = [
        (split, *_unwrapped(groups[name], top / name)) for name, split in split_folders.items()
    ] or [("train", top, groups)]
    names = sorted({tidy_name(name) for *_, classes in parts for name in classes if name is not None})
    if not names:
        return None
    class_list = class_list_near(top)
    declared = read_class_list(class_list) if class_list else []
    is_declared = set(names) <= set(declared)
    if not is_declared and all(map(is_image_folder, names)):
        return None

    labels: list[Label] = []
    for split, parent, classes in parts:
        if (loose := classes.get(None)) and len(classes) > 1:
            raise NotClasses(
                f"The sub-folders of {parent} are not read as classes, since it also holds "
                f"{count(len(loose), 'loose image')} ({some(path.name for path in loose)}). "
                "For a folder per class, move each into the folder of its class."
            )
        if not is_declared:
            _require_class_folders(parent, classes)
        labels += [Label(path, name and tidy_name(name), split) for name, paths in classes.items() for path in paths]
    if not is_declared:
        _require_class_names(names, top)
        listed = fold("\n".join(declared))
        if declared and not any(name.isdecimal() or fold(name) in listed for name in names):
            raise NotClasses(f"{class_list} names none of the sub-folders of {top} ({some(names)}). {_OVERRULE}")
        _require_no_other_labels(files, folder, [parent for _, parent, _ in parts])

    apart = [path for name, paths in groups.items() if split_folders and name not in split_folders for path in paths]
    notices = [f"Left out {count(len(apart), 'image')} outside the split folders ({some(apart)})."] if apart else []
    ids = {name: number for number, name in enumerate(dict.fromkeys(declared) if is_declared else names)}
    return _Found(labels, ids, notices)


def _by_sub_folder(images: Sequence[Path], folder: Path) -> dict[str | None, list[Path]]:
    """The images under each sub-folder, at any depth. Those in the folder itself are under None."""
    groups = defaultdict(list)
    depth = len(folder.parts)
    for path in images:
        groups[path.parts[depth] if len(path.parts) > depth + 1 else None].append(path)
    return dict(groups)


def _unwrapped(images: Sequence[Path], folder: Path) -> tuple[Path, dict[str | None, list[Path]]]:
    """A split's class folders may lie in `images`, or in a namesake that unpacking has added."""
    groups = _by_sub_folder(images, folder)
    name = next(iter(groups))
    if len(groups) == 1 and name is not None and (is_image_folder(name) or name == folder.name):
        return _unwrapped(images, folder / name)
    return folder, groups


def _split_folders(groups: Mapping[str | None, list[Path]], top: Path) -> dict[str, Split]:
    """The sub-folders that are splits. One called `train` beside `bus` and `car` is a class."""
    splits = {name: split for name in groups if name and (split := split_called(name))}
    nested = {name for name, paths in groups.items() if name and None not in _unwrapped(paths, top / name)[1]}
    are_splits = len(splits) == len(groups) or len(set(splits.values())) > 1 or nested == splits.keys()
    return splits if are_splits else {}


def _could_be_class(name: str) -> bool:
    return not is_image_folder(name) and not _NO_CLASS_NAME.fullmatch(fold(name))


def _require_class_folders(parent: Path, classes: Mapping[str | None, list[Path]]) -> None:
    """Folders whose own sub-folders have the same names are whole domains, and those sub-folders are the classes."""
    depth = len(parent.parts) + 1
    inner: Counter[str] = Counter()
    for paths in classes.values():
        inner.update({part for folders in {path.parts[depth:-1] for path in paths} for part in folders})
    if len(shared := sorted(name for name, times in inner.items() if times > 1 and _could_be_class(name))) > 1:
        first = next(name for name in classes if name)
        raise NotClasses(
            f"{parent} seems to hold several data sets ({some(filter(None, classes))}), since these have sub-folders "
            f"of the same names ({some(shared)}). Pass one of them, such as {parent / first}. {_OVERRULE}"
        )


def _may_hold_boxes(head: bytes) -> bool:
    return _BOX_KEYWORD.search(head) is not None and PREDICTIONS_MARK.encode() not in head


def _require_class_names(names: Collection[str], top: Path) -> None:
    if len(names) == 1:
        raise NotClasses(f"{quoted(names)} would be the only class in {top}. A folder per class needs two or more.")
    if 2 * len(others := [name for name in names if not _could_be_class(name)]) >= len(names):
        raise NotClasses(f"The sub-folders of {top} are not named like classes ({some(others)}). {_OVERRULE}")


def _require_no_other_labels(files: Sequence[Path], folder: Path, parents: Sequence[Path]) -> None:
    """Images with labels of their own belong to a detection set, even if those labels are lost or were not passed."""
    outermost = folder.parent if is_image_folder(folder.name) else folder
    around = {above for parent in parents for above in (parent, *parent.parents) if above.is_relative_to(outermost)}
    traces = [path for above in sorted(around) for path in sorted(above.glob("*")) if fold(path.name) in _LABEL_FOLDERS]
    documents = [file for file in files if file.suffix.lower() in (".json", ".jsonl", ".xml")][:_SAMPLED_DOCUMENTS]
    documents += filter(Path.is_file, [folder.parent / f"{folder.name}.json"])
    traces += [file for file in documents if _may_hold_boxes(read_head(file, 2**16))]
    if traces:
        raise NotClasses(
            f"Its sub-folders are not read as classes, since {traces[0]} seems meant to hold the images' labels. "
            f"Pass those labels, or the folder that holds them. {_OVERRULE}"
        )
