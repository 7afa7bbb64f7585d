"""The work of `acclimate predict`: from listed images to written files, with only a few images in memory at a time."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from acclimate.data.draft import ImageEntry
from acclimate.data.messages import count, some
from acclimate.data.reading import list_image_entries
from acclimate.data.records import ImageSet, Predictions
from acclimate.data.tiles import FAR_LARGER
from acclimate.data.writers.base import ImageBoxes
from acclimate.deploy.drawing import picture_writer
from acclimate.deploy.label_ids import as_in_labels, notice_stored_frames
from acclimate.deploy.model import Model
from acclimate.deploy.options import notice_shrinking, settle
from acclimate.deploy.outputs import Output
from acclimate.deploy.places import require_apart, require_apart_from_listed
from acclimate.deploy.results import Detections
from acclimate.deploy.shortlist import WorthLabelling, shortlist, uncertainty_of
from acclimate.errors import InputError
from acclimate.terminal import notify, progress

_ROW = np.dtype([("box", np.float64, 4), ("class", np.int64), ("score", np.float64)])


@dataclass(frozen=True, eq=False)
class Written(Predictions):
    """What `predict` wrote. The columns lie in a temporary file, and take memory only once they are read.

    `skipped` has the images that could not be read, each with the reason. `worth_labelling` is best first, and
    empty unless it was asked for.
    """

    output: Output
    threshold: float
    skipped: dict[Path, str]
    worth_labelling: tuple[WorthLabelling, ...]

    def text(self) -> str:
        """The paths worth labelling stand alone, so that they can be piped."""
        return "\n".join(str(image.path) for image in self.worth_labelling) or self.summary()

    def summary(self) -> str:
        images = count(len(self), "image")
        if self.output.task == "classification":
            wrote = f"Wrote the classes of {images} to {self.output.path}"
        else:
            boxes = count(len(self.boxes), "box")
            wrote = f"Wrote {boxes} in {images} to {self.output.path} (scores from {self.threshold:g})"
        lost = f"\nSkipped {count(len(self.skipped), 'unreadable image')}: {some(self.skipped)}"
        return wrote + lost * bool(self.skipped)


def write_predictions(
    model: Model,
    images: Path,
    output: Output,
    draw: Path | None,
    threshold: float | None,
    tile: int | None,
    worth_labelling: int | None = None,
) -> Written:
    threshold, tile = settle(model.info, threshold, tile)
    notice_shrinking(model.info, tile)
    require_apart(images, output, draw)
    output.require_replaceable()
    if output.format == "coco-results":
        entries, as_labelled = as_in_labels(images, model.classes, notify)
    else:
        entries, as_labelled = list_image_entries(images, notify), model.classes
    if not entries:
        raise InputError(f"{images}: there is no image. Pass a folder of JPEG, PNG, TIFF, BMP or WebP files.")
    require_apart_from_listed(images, entries, output, draw)

    skipped: dict[Path, str] = {}
    facts = np.zeros((len(entries), 3), np.int64)  # Height, width and boxes. A skipped image has no height.
    uncertainties: list[float] = []  # One for each readable image.
    observe = (lambda found: uncertainties.append(uncertainty_of(found))) if worth_labelling else None
    outcomes = model.outcomes((entry.path for entry in entries), threshold, tile, observe)
    with ExitStack() as stack:
        names, rows = tuple(entry.name for entry in entries), stack.enter_context(tempfile.TemporaryFile())
        writers = [stack.enter_context(picture_writer(draw, model.classes, names))] if draw else []
        writers.append(stack.enter_context(output.writer(model.classes, as_labelled, names, notify)))
        for image in _predicted(model, entries, outcomes, tile, skipped):
            for write in writers:
                write(image)
            assert image.scores is not None
            facts[image.index] = *image.size, len(image.boxes)
            rows.write(np.rec.fromarrays([image.boxes, image.classes, image.scores], _ROW).tobytes())
        if not facts.any():
            raise InputError(f"{images}: there is no readable image. {skipped[entries[0].path]}")
        table = _mapped(rows)
    notice_stored_frames(entries, facts[:, :2].tolist(), notify)

    paths, ids = tuple(entry.path for entry in entries), tuple(entry.id for entry in entries if entry.id is not None)
    read = np.flatnonzero(facts[:, 0]).tolist()
    image_set, offsets = ImageSet(paths, names, ids, facts[:, :2]).take(read), np.append(0, facts[read, 2].cumsum())
    columns = table["box"], table["class"], table["score"]
    listed = shortlist(image_set.paths, uncertainties, worth_labelling) if worth_labelling else ()
    written = Written(image_set, model.classes, offsets, *columns, output, threshold, skipped, listed)
    if listed:
        notify(written.summary())
    if repeats := sum(image.resembles is not None for image in listed):
        notify(f"Too few images differ, so the list ends with {count(repeats, 'near-duplicate')} of earlier ones.")
    return written


def _predicted(
    model: Model,
    entries: Sequence[ImageEntry],
    outcomes: Iterable[Detections | InputError],
    tile: int | None,
    skipped: dict[Path, str],
) -> Iterator[ImageBoxes]:
    """Images that cannot be read are reported as they come, and added to `skipped`."""
    usual_side = model.info.source_side if tile is None and model.info.task == "detection" else None
    with progress("Predicting", len(entries)) as show:
        for index, (entry, found) in enumerate(zip(entries, outcomes, strict=True)):
            show(index + 1)
            if isinstance(found, InputError):
                skipped[entry.path] = str(found)
                notify(f"Skipped {found}")
                continue
            if usual_side and min(found.size) > FAR_LARGER * usual_side:
                notify(
                    f"{entry.path} is {min(found.size) / usual_side:.1f} times as large as the images that the model "
                    f"learned from. If its objects have as many pixels as theirs, pass --tile {usual_side}."
                )
                usual_side = None
            assert entry.id is not None
            yield ImageBoxes(
                index, entry.path, entry.name, entry.id, found.size, found.boxes, found.classes, found.scores
            )


def _mapped(rows: BinaryIO) -> np.ndarray:
    rows.flush()
    return np.asarray(np.memmap(rows, _ROW, "c")) if rows.tell() else np.empty(0, _ROW)
