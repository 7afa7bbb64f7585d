"""All the data of one run, read and checked before its first step."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from acclimate.data.assembly import assemble_images
from acclimate.data.classes import ClassMap, notice_unknown_classes, require_known_names
from acclimate.data.data_set import DataSet
from acclimate.data.folders import absolute
from acclimate.data.holding_out import hold_out
from acclimate.data.messages import Notify, count, quoted
from acclimate.data.overlap import notice_shared_images
from acclimate.data.probing import ImageFacts, ImageProbe
from acclimate.data.pseudo_labels import open_pseudo_labels, pseudo_labels_from
from acclimate.data.reading import list_image_entries
from acclimate.data.records import ImageSet, LabelledSet
from acclimate.data.splits import Split
from acclimate.errors import InputError

# Of a data set with several splits, each role takes the first of these that has labels.
SPLITS_BY_ROLE: dict[str, tuple[Split, ...]] = {
    "source": ("train",),
    "source_val": ("val", "test"),
    "target_labels": ("train",),
    "target_test": ("test", "val"),
    "target_val": ("val",),
    "target_train": ("train",),
}


@dataclass(frozen=True, eq=False)
class RunData:
    """The sets of a run. Each labelled one has its own categories: match them by name.

    `target_labels` is the labelled target training set, which only an oracle may train on. `target_val` and
    `target_train` are labelled target images that the user gives for selection and for training. `pseudo_labels`
    are another model's, on the images of `target`.
    """

    source: LabelledSet
    source_val: LabelledSet | None
    target: ImageSet | None
    target_test: LabelledSet | None
    image_facts: Mapping[Path, ImageFacts]
    target_labels: LabelledSet | None = None
    target_val: LabelledSet | None = None
    target_train: LabelledSet | None = None
    pseudo_labels: LabelledSet | None = None

    def fingerprints(self) -> dict[str, str]:
        """A digest of each set that the run has, by role."""
        sets = {role: data for role, data in vars(self).items() if isinstance(data, LabelledSet | ImageSet)}
        return {role: fingerprint(data, self.image_facts) for role, data in sets.items()}


def fingerprint(data: LabelledSet | ImageSet, image_facts: Mapping[Path, ImageFacts]) -> str:
    """A digest of the images and labels in their order, but not of their paths."""
    digest = hashlib.sha256()
    for path in (data.images if isinstance(data, LabelledSet) else data).paths:
        digest.update(image_facts[path].digest)
    if isinstance(data, LabelledSet):
        digest.update(json.dumps([(category.name, category.id) for category in data.categories]).encode())
        for column in (data.offsets, data.boxes, data.classes, data.ignored):
            digest.update(column.tobytes())
    return digest.hexdigest()


def read_run_data(
    *,
    source: Path,
    target: Path | None,
    source_val: Path | None,
    target_test: Path | None,
    class_map: ClassMap | None,
    seed: int,
    notify: Notify,
    drop_empty_source: bool = False,
    target_labels: Path | None = None,
    target_val: Path | None = None,
    target_train: Path | None = None,
    pseudo_labels: Path | None = None,
    outside_threshold: float = 0,
) -> RunData:
    """Read and check every set. Validation is `source_val`, else the source's own split, else a seeded share of it.

    Of `pseudo_labels`, those that score at least `outside_threshold` are kept.
    """
    probe, class_map = ImageProbe(), class_map or {}
    paths = {"source": source, "source_val": source_val, "target_labels": target_labels, "target_test": target_test}
    paths |= {"target_val": target_val, "target_train": target_train}
    # First all that needs no image to be opened, so that a mistyped path is refused at once.
    data_sets = {role: DataSet(path, class_map, probe, notify) for role, path in paths.items() if path}
    _require_one_task(data_sets)
    source_set = data_sets["source"]
    entries = list_image_entries(target, notify) if target else []
    task = source_set.layout.task
    stated = open_pseudo_labels(pseudo_labels, task) if pseudo_labels and target and task else None

    train, val = _read_source(source_set, bool(class_map)), None
    if source_val is None and len(source_set.splits) > 1 and source_set.is_labelled("val"):
        val = source_set.read_for("val")
    elif source_val is None:
        train, val = hold_out(train, seed, probe.facts, notify)
    if drop_empty_source:
        train = _without_empty_images(train, notify)
    sets = {role: data_set.read_for(*SPLITS_BY_ROLE[role]) for role, data_set in data_sets.items() if role != "source"}
    names = [name for data_set in data_sets.values() for name in data_set.class_names()]
    require_known_names(class_map, names + (stated.class_names() if stated else []))

    images = assemble_images(entries, absolute(target), probe, notify) if target else None
    val, test = sets.pop("source_val", val), sets.pop("target_test", None)
    data = RunData(train, val, images, test, probe.facts, **sets)
    _compare_sets(data, target_val, notify)
    if stated is None or images is None:
        return data
    return replace(data, pseudo_labels=pseudo_labels_from(stated, images, train, class_map, outside_threshold, notify))


def _read_source(source: DataSet, is_mapped: bool) -> LabelledSet:
    train = source.read_for("train")
    if train.task == "classification" and len(names := train.names_with_boxes()) < 2:
        raise InputError(
            f"{source.path}: all its training images are of the class {quoted(names)}, and a classifier needs two "
            "or more. Add images of another class" + (", or keep one more in --class-map." if is_mapped else ".")
        )
    return train


def _compare_sets(data: RunData, target_val: Path | None, notify: Notify) -> None:
    """Notice the classes that the source lacks, and the images that are both trained on and scored."""
    known, facts = data.source.names_with_boxes(), data.image_facts
    trained = {"the source": data.source.images.paths} | ({"the target": data.target.paths} if data.target else {})
    for role, scored in (("The validation set", data.source_val), ("The target test set", data.target_test)):
        if scored is not None:
            notice_unknown_classes(role, scored, "the source", known, notify)
            for seen in trained.items():
                notice_shared_images(seen, (role, scored.images.paths), facts, notify)
    if (oracle := data.target_labels) is not None:
        notice_unknown_classes("The labelled target set", oracle, "the source", known, notify)
        if data.target_test is not None:
            seen = "the labelled target set", oracle.images.paths
            notice_shared_images(seen, ("The target test set", data.target_test.images.paths), facts, notify)
    if (choosing := data.target_val) is not None:
        if not set(choosing.names_with_boxes()) & set(data.source.class_names()):
            raise InputError(
                f"--target-val {target_val}: its classes are {quoted(choosing.names_with_boxes())}, and the source has "
                f"none of them, but {quoted(data.source.class_names())}. Rename them with --class-map."
            )
        notice_unknown_classes("--target-val", choosing, "the source", known, notify)


def _require_one_task(data_sets: Mapping[str, DataSet]) -> None:
    source = data_sets["source"].layout
    for role, other in data_sets.items():
        if source.task and other.layout.task not in (None, source.task):
            raise InputError(
                f"--{role.replace('_', '-')} {other.path} has labels for {other.layout.task} ({other.layout.format}), "
                f"but the source is for {source.task} ({source.format}). Pass labels of the same kind for both."
            )


def _without_empty_images(data: LabelledSet, notify: Notify) -> LabelledSet:
    kept = data.without_empty_images()
    if len(kept) < len(data):
        notify(f"Left {count(len(data) - len(kept), 'source image')} without boxes out of training.")
    return kept
