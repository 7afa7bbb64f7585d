"""YOLO data sets: which images form each split, and where their label files and class names are."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path, PureWindowsPath

from acclimate.data.draft import Draft, Layout
from acclimate.data.folders import ImageFinder, absolute, is_file, is_folder, is_image, list_files, list_images
from acclimate.data.formats import per_image, yolo_labels
from acclimate.data.formats.class_lists import class_list_in, is_class_list, read_class_list
from acclimate.data.formats.per_image import FileFormat, Pair
from acclimate.data.formats.yolo_config import Config, is_config, read_config
from acclimate.data.formats.yolo_labels import Schema, starts_like_labels
from acclimate.data.label_files import read_head, read_lines
from acclimate.data.messages import count, some
from acclimate.data.splits import SPLITS, Split, split_of_folder
from acclimate.errors import InputError

_IMAGE_FOLDERS = ("images", "Images", "JPEGImages")
_LEVELS_TO_CLASS_NAMES = 2  # From `valid/labels` or `labels/val` up to the data set's folder.


def find_config_layout(file: Path) -> Layout:
    """The splits that a `data.yaml` names. One that names none describes the folder that it is in."""
    config = read_config(file)
    if not config.entries:
        return find_folder_layout(list_files(file.parent), ImageFinder(file.parent), file.parent, config)
    sources: dict[Split, list[Path]] = {}
    notices = []
    for split, entries in config.entries.items():
        located = {entry: _locate(entry, config) for entry in entries}
        sources[split] = [path for path in located.values() if path is not None]
        if missing := [entry for entry, path in located.items() if path is None]:
            message = f"{file}, key '{split}': there is no '{missing[0]}' in {file.parent / config.root}."
            # Exports name a validation and a test split even where they have none.
            if split == "train" or sources[split]:
                raise InputError(f"{message} Correct it, or the key 'path'.")
            notices.append(f"{message} That split is left out.")
    return _listed_layout(sources, file, notices, lambda folder: config.schema)


def find_list_layout(path: Path) -> Layout:
    """The images of one text file of paths, or of one `images` folder, with their labels where YOLO keeps them."""
    return _listed_layout({"train": [path]}, path, [], _nearest_schema(path if path.is_dir() else path.parent))


def find_folder_layout(files: Sequence[Path], finder: ImageFinder, path: Path, config: Config | None = None) -> Layout:
    """A data set without a `data.yaml`, as labelImg, Darknet, CVAT and Label Studio save it."""
    schema_of = _nearest_schema(finder.folder) if config is None else lambda folder: config.schema
    texts = [file for file in files if file.suffix.lower() == ".txt" and not is_class_list(file)]
    lists: dict[Split, list[Path]] = {}
    for file in texts:
        if (split := split_of_folder(Path(file.stem))) and is_image_list(file):
            lists.setdefault(split, []).append(file)
    if "train" in lists:
        return _listed_layout(lists, path, [], schema_of)
    matched = [file for file in texts if finder.by_stem(file)]
    if not matched:
        raise InputError(f"{path}: no YOLO label file has an image of its name under {finder.folder}. Put them there.")
    groups, notices = per_image.group_by_folder(per_image.pair_files(matched, finder, lambda file: ""), finder, path)
    return _layout(groups, finder.folder, [*notices, *_orphan_notices(set(texts) - set(matched))], schema_of)


def is_image_list(file: Path) -> bool:
    first_line = read_head(file).splitlines()[:1]
    return bool(first_line) and is_image(Path(first_line[0].decode(errors="replace").strip(' \t"')))


def label_folder(image_folder: Path) -> Path | None:
    """The folder that mirrors this one with `labels` for the innermost `images`, if it exists."""
    for folder in (image_folder, *image_folder.parents):
        if folder.name in _IMAGE_FOLDERS:
            mirrors = (folder.with_name(name) / image_folder.relative_to(folder) for name in ("labels", "Labels"))
            return next(filter(is_folder, mirrors), None)
    return None


def _locate(entry: str, config: Config) -> Path | None:
    """Where an entry is on this machine. `path` may be another machine's, and Roboflow adds a needless `../`."""
    here = config.file.parent
    inside = here / entry.removeprefix("../")
    if config.root.strip("./"):
        candidates = [here / config.root / entry, inside, here.parent / config.root / entry]
    else:
        candidates = [here / config.root / entry] if ".." in config.root else []
    candidates += [inside, here / entry]
    parts = PureWindowsPath(entry).parts
    for start in range(1, len(parts)):
        # Without its split's name, the rest of a stale path could lead to another split's images.
        if split_of_folder(Path(*parts[start:]).with_suffix("")) == split_of_folder(Path(*parts).with_suffix("")):
            candidates.append(here.joinpath(*parts[start:]))
    return next((absolute(path) for path in candidates if is_folder(path) or is_file(path)), None)


def _listed_layout(
    sources: Mapping[Split, Sequence[Path]], path: Path, notices: list[str], schema_of: Callable[[Path], Schema]
) -> Layout:
    """Start from each split's folders and lists of images, and look for each image's label file."""
    finder = ImageFinder(path if path.is_dir() else path.parent)
    mirror_of = cache(label_folder)

    def pair(image: Path) -> Pair:
        folders = filter(None, (mirror_of(image.parent), image.parent))
        files = (folder / f"{name}.txt" for folder in folders for name in (image.stem, image.name))
        return Pair(image, next(filter(is_file, files), None))

    groups: dict[Split, list[Pair]] = {}
    whole_folders: set[Path] = set()
    for split in SPLITS:
        pairs: list[Pair] = []
        for source in sources.get(split, ()):
            if source.is_dir():
                images = list_images(source)
                whole_folders.update(mirror_of(folder) or folder for folder in {image.parent for image in images})
                pairs += map(pair, images)
            else:
                pairs += [pair(source)] if is_image(source) else _read_image_list(source, finder, pair)
        if pairs and set(pairs) == set(groups.get("train", ())):
            notices.append(f"{path}: its {split} split is its train split again, so it is left out.")
        elif pairs:
            groups[split] = pairs
        elif split == "train" and split in sources:
            raise InputError(f"{path}: there are no images in {some(sources[split])}. Put them there.")
    if not groups:
        raise InputError(f"{path}: none of its splits has images. Correct their paths.")
    used = {member.label_file for pairs in groups.values() for member in pairs}
    orphans = {file for folder in whole_folders for file in folder.glob("[!.]*.txt")} - used
    return _layout(groups, finder.folder, [*notices, *_orphan_notices(orphans)], schema_of)


def _read_image_list(file: Path, finder: ImageFinder, pair: Callable[[Path], Pair]) -> list[Pair]:
    pairs = []
    for line, text in read_lines(file):
        name = text.strip('"').replace("\\", "/")
        if name.startswith("#"):
            continue
        try:
            nearby = (folder / name for folder in (file.parent, finder.folder, file.parent.parent))
            image = next(filter(is_file, nearby), None) or finder.by_name(name, split_of_folder(Path(name).parent))
            if image is None:
                raise ValueError(f"the image '{text}' is missing. Put it under {finder.folder}, or remove the line.")
            pairs.append(pair(absolute(image)))
        except ValueError as reason:
            pairs.append(Pair(file, None, f"{file}, line {line}: {reason}"))
    return pairs


def _orphan_notices(unused: Iterable[Path]) -> list[str]:
    orphans = sorted(filter(starts_like_labels, unused))
    return (
        [f"Left out {count(len(orphans), 'label file')} whose image is missing ({some(orphans)})."] if orphans else []
    )


def _nearest_schema(top: Path) -> Callable[[Path], Schema]:
    """labelImg saves a class list into each folder, in an order of its own, so the nearest one counts."""
    reach = top
    for _ in range(_LEVELS_TO_CLASS_NAMES):
        if reach.name in (*_IMAGE_FOLDERS, "labels") or split_of_folder(Path(reach.name)):
            reach = reach.parent

    @cache
    def schema_of(folder: Path) -> Schema:
        if configs := [file for file in sorted(folder.glob("[!.]*.y*ml")) if is_config(file)]:
            return read_config(configs[0]).schema
        if file := class_list_in(folder):
            return Schema(dict(enumerate(read_class_list(file))), file)
        if folder == reach:
            return Schema()
        return schema_of(folder.parent if folder.is_relative_to(reach) else top)

    return schema_of


def _layout(
    groups: Mapping[Split, Sequence[Pair]], folder: Path, notices: list[str], schema_of: Callable[[Path], Schema]
) -> Layout:
    label_folders = dict.fromkeys(
        pair.label_file.parent for pairs in groups.values() for pair in pairs if pair.label_file
    )

    def declare_classes(draft: Draft) -> None:
        schemas = {schema.origin: schema for schema in map(schema_of, label_folders or [folder])}
        for schema in schemas.values():
            if schema.names is None:
                draft.notices.append(f"{folder}: found no class names, so numbers stand in. List them in classes.txt.")
            for class_number, name in (schema.names or {}).items():
                draft.category_ids.setdefault(name, class_number)

    def read_file(draft: Draft, image: int, file: Path) -> None:
        yolo_labels.read_file(draft, image, file, schema_of(file.parent))

    file_format = FileFormat("YOLO", "line {}", read_file, declare_classes, fractional=True)
    return per_image.build_layout(file_format, groups, folder, notices)
