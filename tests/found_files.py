"""Predictions in memory as the COCO file that `predict` would write."""

from acclimate.data.formats.coco import PREDICTIONS_MARK
from acclimate.data.writers.base import ImageBoxes
from acclimate.data.writers.coco import coco_writer


def write_found(found, path):
    images = found.images
    with coco_writer(path, found.categories, PREDICTIONS_MARK) as write:
        for index, about in enumerate(zip(images.paths, images.names, images.ids, images.sizes.tolist(), strict=True)):
            rows = found.rows(index)
            write(ImageBoxes(index, *about, found.boxes[rows], found.classes[rows], found.scores[rows]))
