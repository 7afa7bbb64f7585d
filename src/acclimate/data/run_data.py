"""All the data of one run, read and checked before its first step."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from acclimate.data.classes import ClassMap, notice_unknown_classes, require_known_names
from acclimate.data.data_set import DataSet
from acclimate.data.messages import Notify, count, quoted
from acclimate.data.overlap import notice_shared_images
from acclimate.data.probing import ImageFacts, ImageProbe
from acclimate.data.reading import read_images
from acclimate.data.records import ImageSet, LabelledSet
from acclimate.errors import InputError

_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 300
_FEWEST_TO_HOLD_OUT_FROM = 20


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
        """A digest of each set that the run has, by role. It covers images and labels in order, but not paths."""
        return {
            role: self._fingerprint(of) for role, of in vars(self).items() if isinstance(of, LabelledSet | ImageSet)
        }

    def _fingerprint(self, data: LabelledSet | ImageSet) -> str:
        digest = hashlib.sha256()
        for path in (data.images if isinstance(data, LabelledSet) else data).paths:
            digest.update(self.image_facts[path].digest)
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
    target_labels: Path | None = None,
    drop_empty_source: bool = False,
    target_val: Path | None = None,
    target_train: Path | None = None,
) -> RunData:
    """Read and check every set. Validation is `source_val`, else the source's own split, else a seeded share of it."""
    probe = ImageProbe()
    class_map = class_map or {}
    # All layouts first, so that a mistyped path is refused before any image is read.
    source_set = DataSet(source, class_map, probe, notify)
    val_set = None if source_val is None else DataSet(source_val, class_map, probe, notify)
    test_set = None if target_test is None else DataSet(target_test, class_map, probe, notify)
    oracle_set = None if target_labels is None else DataSet(target_labels, class_map, probe, notify)
    choosing_set = None if target_val is None else DataSet(target_val, class_map, probe, notify)
    few_set = None if target_train is None else DataSet(target_train, class_map, probe, notify)
    others = {"--source-val": val_set, "--target-test": test_set, "--target-labels": oracle_set}
    others |= {"--target-val": choosing_set, "--target-train": few_set}
    _require_one_task(source_set, others)

    train = source_set.read_for("train")
    if train.task == "classification" and len(names := train.names_with_boxes()) < 2:
        raise InputError(
            f"{source_set.path}: all its training images are of the class {quoted(names)}, and a classifier needs two "
            "or more. Add images of another class" + (", or keep one more in --class-map." if class_map else ".")
        )
    val: LabelledSet | None
    if val_set is not None:
        val = val_set.read_for("val", "test")
    elif len(source_set.splits) > 1 and source_set.is_labelled("val"):
        val = source_set.read_for("val")
    else:
        train, val = _hold_out(train, seed, probe, notify)
    if drop_empty_source:
        train = _without_empty_images(train, notify)
    oracle = None if oracle_set is None else oracle_set.read_for("train")
    test = None if test_set is None else test_set.read_for("test", "val")
    choosing = None if choosing_set is None else choosing_set.read_for("val")
    few = None if few_set is None else few_set.read_for("train")
    data_sets = [data_set for data_set in (source_set, *others.values()) if data_set is not None]
    require_known_names(class_map, dict.fromkeys(name for data_set in data_sets for name in data_set.class_names()))
    unlabelled = None if target is None else read_images(target, notify, probe)

    for role, scored in (("The validation set", val), ("The target test set", test)):
        if scored is not None:
            notice_unknown_classes(role, scored, "the source", train.names_with_boxes(), notify)
            notice_shared_images(("the source", train.images.paths), (role, scored.images.paths), probe, notify)
            if unlabelled is not None:
                notice_shared_images(("the target", unlabelled.paths), (role, scored.images.paths), probe, notify)
    if oracle is not None:
        role = "The labelled target set"
        notice_unknown_classes(role, oracle, "the source", train.names_with_boxes(), notify)
        if test is not None:
            trained = (role.lower(), oracle.images.paths)
            notice_shared_images(trained, ("The target test set", test.images.paths), probe, notify)
    if choosing is not None:
        if not set(choosing.names_with_boxes()) & set(train.class_names()):
            raise InputError(
                f"--target-val {target_val}: its classes are {quoted(choosing.names_with_boxes())}, and the source has "
                f"none of them, but {quoted(train.class_names())}. Rename them with --class-map."
            )
        notice_unknown_classes("--target-val", choosing, "the source", train.names_with_boxes(), notify)
    return RunData(train, val, unlabelled, test, probe.facts, oracle, choosing, few)


def _require_one_task(source: DataSet, others: Mapping[str, DataSet | None]) -> None:
    for option, other in others.items():
        if other and source.layout.task and other.layout.task not in (None, source.layout.task):
            raise InputError(
                f"{option} {other.path} has labels for {other.layout.task} ({other.layout.format}), but the source is "
                f"for {source.layout.task} ({source.layout.format}). Pass labels of the same kind for both."
            )


def _without_empty_images(data: LabelledSet, notify: Notify) -> LabelledSet:
    kept = data.without_empty_images()
    if len(kept) < len(data):
        notify(f"Left {count(len(data) - len(kept), 'source image')} without boxes out of training.")
    return kept


def _hold_out(
    data: LabelledSet, seed: int, probe: ImageProbe, notify: Notify
) -> tuple[LabelledSet, LabelledSet | None]:
    """Split off a seeded share. Copies of an image stay together, and training keeps most boxes of every class."""
    wanted = min(_MOST_HELD_OUT, round(_HELD_OUT_SHARE * len(data))) if len(data) >= _FEWEST_TO_HOLD_OUT_FROM else 0
    copies = defaultdict(list)
    for index, path in enumerate(data.images.paths):
        copies[probe.facts[path].digest].append(index)
    groups = list(copies.values())
    spare_boxes = data.boxes_per_class() // 2
    held: list[int] = []
    for position in np.random.default_rng(seed % 2**64).permutation(len(groups)):
        if len(held) == wanted:
            break
        group = groups[position]
        rows = np.r_[tuple(data.rows(index) for index in group)]
        boxes = np.bincount(data.classes[rows[~data.ignored[rows]]], minlength=len(spare_boxes))
        # The first image must have boxes, or a mostly empty source could give a set with nothing to score.
        if len(held) + len(group) <= wanted and (boxes <= spare_boxes).all() and (held or boxes.any()):
            held += group
            spare_boxes -= boxes
    if not held:
        notify("The source is too small to hold out validation images, so it gets no score. Pass --source-val for one.")
        return data, None
    notify(
        f"The source has no validation split, so {len(held):,} of its {count(len(data), 'image')} are held out "
        f"(seed {seed}). Pass --source-val to train on them all."
    )
    return data.take(sorted(set(range(len(data))) - set(held))), data.take(sorted(held))
