"""Finding each image's translated copy in a folder, ours or another tool's."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from acclimate.data.endings import EndingIndex, name_parts
from acclimate.data.folders import absolute, list_images
from acclimate.data.messages import count, some
from acclimate.data.probing import ImageProbe
from acclimate.data.records import ImageSet
from acclimate.errors import InputError
from acclimate.translation.record import DOMAINS, digests
from acclimate.translation.workspace import Workspace

# In the results of the CycleGAN authors' code, `_fake_A` is the translation of some other image.
_FAKE = re.compile(r"_fake(_b)?$")
_PROPORTION_TOLERANCE = 0.05


def translated_copies(images: ImageSet, folder: Path) -> ImageSet:
    """`images` with the paths of their copies. Sizes stay the originals', to which a loader stretches each copy."""
    folder = absolute(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder of translated images. `acclimate translate` makes one.")
    workspace = Workspace(folder.parent)
    if folder.name in DOMAINS and (plan := workspace.read_plan()):
        if not workspace.read_summary():
            raise InputError(f"{folder.parent}: the translation is unfinished. Run `acclimate translate` on it again.")
        by_digest = {digest: folder / name for name, digest in plan.copies[folder.name].items()}
        found = [by_digest.get(digest) for digest in digests(images)]
        remedy = f"It was made from other {folder.name} images. Translate these with `acclimate translate`."
    else:
        found = _by_name(images, folder)
        remedy = "A copy has its original's name, with any extension, and may end in _fake or _fake_B."
    if missing := [name for name, copy in zip(images.names, found, strict=True) if copy is None]:
        raise InputError(
            f"{folder} has no translated copy of {count(len(missing), 'image')}: {some(missing)}. {remedy}"
        )
    copies = replace(images, paths=tuple(copy for copy in found if copy))
    _require_same_geometry(images, copies)
    return copies


def _without_suffix(path: Path) -> tuple[str, ...]:
    return name_parts(str(path.with_suffix("")))


def _by_name(images: ImageSet, folder: Path) -> list[Path | None]:
    """The file whose path ends most like the image's. The originals themselves may lie in the folder too."""
    originals = {path.resolve() for path in images.paths}
    keyed = []
    for file in list_images(folder):
        if file.resolve() not in originals:
            *folders, stem = _without_suffix(file.relative_to(folder))
            keyed += [((*folders, plain), file) for plain in {stem, _FAKE.sub("", stem)}]
    index = EndingIndex((parts, (parts, file)) for parts, file in keyed)
    found: list[Path | None] = []
    owners: dict[Path, Path] = {}
    for path in images.paths:
        closest = index.closest(own := _without_suffix(path))
        # Of 1.png and extra/1.png, the first has the image's whole relative path.
        candidates = [file for parts, file in closest if parts == own[-len(parts) :]] or [file for _, file in closest]
        if len({candidate.with_suffix("") for candidate in candidates}) == 1:
            candidates = [c for c in candidates if c.suffix == path.suffix] or candidates
        if len(candidates) > 1:
            raise InputError(f"{path}: its translated copy could be {some(candidates)}. Remove the other files.")
        if candidates and owners.setdefault(candidates[0], path) != path:
            raise InputError(
                f"{candidates[0]} could be the translated copy of {owners[candidates[0]]} or of {path}. "
                "Give each its own copy, in subfolders like the originals'."
            )
        found.append(candidates[0] if candidates else None)
    return found


def _require_same_geometry(images: ImageSet, copies: ImageSet) -> None:
    """A copy may be scaled, or squeezed to a square as CycleGAN does. Any other shape means a crop or a turn."""
    probe = ImageProbe()
    probe.visit(copies.paths)
    for original, path, (height, width) in zip(images.paths, copies.paths, images.sizes.tolist(), strict=True):
        if path in probe.failures:
            raise InputError(probe.failures[path])
        facts = probe.facts[path]
        stretch = facts.width / facts.height * height / width
        if facts.width != facts.height and abs(np.log(stretch)) > _PROPORTION_TOLERANCE:
            raise InputError(
                f"{path} is {facts.width}x{facts.height}, but its original {original} is {width}x{height}, "
                "so the boxes would not fit it. Translate whole, upright images."
            )
