"""Noticing the same picture in a set that is trained on and a set that is scored, or in two classes."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from acclimate.data.messages import Notify, count
from acclimate.data.probing import ImageFacts
from acclimate.data.records import LabelledSet


def count_copies(paths: Iterable[Path], others: Iterable[Path], facts: Mapping[Path, ImageFacts]) -> int:
    """How many of the images have the bytes of one among the others."""
    digests = {facts[path].digest for path in others}
    return sum(facts[path].digest in digests for path in paths)


def notice_shared_images(
    trained: tuple[str, Sequence[Path]],
    scored: tuple[str, Sequence[Path]],
    facts: Mapping[Path, ImageFacts],
    notify: Notify,
) -> None:
    """Compare two sets, each with what a message calls it, by the bytes of their files, so a renamed copy counts."""
    (trained_role, trained_paths), (scored_role, scored_paths) = trained, scored
    seen = {facts[path].digest: path for path in trained_paths}
    shared = [path for path in scored_paths if facts[path].digest in seen]
    if shared:
        twin = seen[facts[shared[0]].digest]
        example = twin if twin == shared[0] else f"{shared[0]} is the same image as {twin}"
        notify(
            f"{scored_role} shares {count(len(shared), 'image')} with {trained_role} ({example}), "
            "so its score may be too high. Keep each image in one of them."
        )


def notice_copies_across_classes(data: LabelledSet, facts: Mapping[Path, ImageFacts], notify: Notify) -> None:
    """Only a notice, since large collections have a few such copies, and they must stay as published."""
    paths, names = data.images.paths, [data.categories[index].name for index in data.classes]
    first_rows: dict[bytes, int] = {}
    pairs = [(first_rows.setdefault(facts[path].digest, row), row) for row, path in enumerate(paths)]
    if clashes := [(first, row) for first, row in pairs if names[first] != names[row]]:
        first, row = clashes[0]
        notify(
            f"Found {count(len(clashes), 'image')} with a copy in another class: {paths[row]} is '{names[row]}', but "
            f"{paths[first]} is '{names[first]}'. Keep each picture in one class."
        )
