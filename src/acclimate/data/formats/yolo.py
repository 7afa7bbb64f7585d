"""YOLO data sets: which images form each split, and where their label files and class names are."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from acclimate.data.draft import Draft, Layout
from acclimate.data.finder import ImageFinder
from acclimate.data.folders import absolute, is_image, list_files, list_images
from acclimate.data.formats import per_image, yolo_labels
from acclimate.data.formats.class_lists import is_class_list
from acclimate.data.formats.per_image import FileFormat, Pair
from acclimate.data.formats.yolo_config import Config, read_config
from acclimate.data.formats.yolo_folders import LABEL_FILES, label_folder, nearest_schema
from acclimate.data.formats.yolo_labels import Schema, starts_like_labels
from acclimate.data.label_files import read_head, read_lines
from acclimate.data.messages import count, some
from acclimate.data.splits import SPLITS, Split, split_called, split_of_folders
from acclimate.errors import InputError


def find_config_layout(file: Path) -> Layout:
    """The splits that a `data.yaml` names. One that names none describes the folder that it is in."""
    config = read_config(file)
    if not config.entries:
        files = list_files(file.parent)
        return find_folder_layout(files, ImageFinder(file.parent, files), file.parent, config)
    sources: dict[Split, list[Path]] = {}
    notices = []
    for split, entries in config.entries.items():
        located = {entry: config.locate(entry) for entry in entries}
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
    return _listed_layout({"train": [path]}, path, [], nearest_schema(path if path.is_dir() else path.parent))


def find_folder_layout(files: Sequence[Path], finder: ImageFinder, path: Path, config: Config | None = None) -> Layout:
    """A data set without a `data.yaml`, as labelImg, Darknet, CVAT and Label Studio save it."""
    schema_of = nearest_schema(finder.folder) if config is None else lambda folder: config.schema
    texts = [file for file in files if file.suffix.lower() == ".txt" and not is_class_list(file)]
    lists: dict[Split, list[Path]] = {}
    for file in texts:
        if (split := split_called(file.stem)) and is_image_list(file):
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


def _listed_layout(
    sources: Mapping[Split, Sequence[Path]], path: Path, notices: list[str], schema_of: Callable[[Path], Schema]
) -> Layout:
    """Start from each split's folders and lists of images, and look for each image's label file."""
    finder = ImageFinder(path if path.is_dir() else path.parent)
    mirror_of = cache(label_folder)

    def pair(image: Path) -> Pair:
        folders = filter(None, (mirror_of(image.parent), image.parent))
        names = [name + suffix for suffix in (".txt", ".TXT") for name in (image.stem, image.name)]
        files = (folder / name for folder in folders for name in names)
        return Pair(image, next(filter(Path.is_file, files), None))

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
    orphans = {file for folder in whole_folders for file in folder.glob(LABEL_FILES)} - used
    return _layout(groups, finder.folder, [*notices, *_orphan_notices(orphans)], schema_of)


def _read_image_list(file: Path, finder: ImageFinder, pair: Callable[[Path], Pair]) -> list[Pair]:
    pairs = []
    for line, text in read_lines(file):
        name = text.strip('"').replace("\\", "/")
        if name.startswith("#"):
            continue
        try:
            nearby = (folder / name for folder in (file.parent, finder.folder, file.parent.parent))
            split = split_of_folders(name.split("/")[:-1])
            image = next(filter(Path.is_file, nearby), None) or finder.by_name(name, split)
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
