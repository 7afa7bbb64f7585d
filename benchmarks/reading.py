"""Time and peak memory of reading 100,000 and 1,000,000 boxes in each format.

Run `python benchmarks/reading.py`. Each reading is a fresh process, and includes verifying the (small) images.
"""

import argparse
import io
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from acclimate.config import Augment
from acclimate.data.loader import ImageStore, Stream
from acclimate.data.reading import read_labelled

SIDE = 128
BOXES_PER_IMAGE = 50
CLASSES = [f"class {index}" for index in range(20)]
THREADS, BATCH = 8, 4


def scenes(box_count: int) -> Iterator[tuple[str, list[list[int]]]]:
    """Each image's stem and its boxes as (class, x1, y1, x2, y2)."""
    random = np.random.default_rng(0)
    for index in range(box_count // BOXES_PER_IMAGE):
        classes = random.integers(0, len(CLASSES), (BOXES_PER_IMAGE, 1))
        corners = random.integers(0, SIDE // 2, (BOXES_PER_IMAGE, 2))
        yield (
            f"{index:07}",
            np.hstack([classes, corners, corners + random.integers(4, SIDE // 2, corners.shape)]).tolist(),
        )


def write_coco(folder: Path, box_count: int) -> None:
    images, annotations = [], []
    for index, (stem, boxes) in enumerate(scenes(box_count)):
        images.append({"id": index, "file_name": f"{stem}.jpg", "width": SIDE, "height": SIDE})
        for label, x1, y1, x2, y2 in boxes:
            bbox = [x1, y1, x2 - x1, y2 - y1]
            annotations.append({"id": len(annotations), "image_id": index, "category_id": label, "bbox": bbox})
    categories = [{"id": index, "name": name} for index, name in enumerate(CLASSES)]
    (folder / "labels.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )


def write_yolo(folder: Path, box_count: int) -> None:
    (folder / "classes.txt").write_text("\n".join(CLASSES))
    for stem, boxes in scenes(box_count):
        lines = (
            f"{label} {(x1 + x2) / 2 / SIDE} {(y1 + y2) / 2 / SIDE} {(x2 - x1) / SIDE} {(y2 - y1) / SIDE}\n"
            for label, x1, y1, x2, y2 in boxes
        )
        (folder / f"{stem}.txt").write_text("".join(lines))


def write_voc(folder: Path, box_count: int) -> None:
    for stem, boxes in scenes(box_count):
        objects = (
            f"<object><name>{CLASSES[label]}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
            f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
            for label, x1, y1, x2, y2 in boxes
        )
        (folder / f"{stem}.xml").write_text(f"<annotation>{''.join(objects)}</annotation>")


def write_labelme(folder: Path, box_count: int) -> None:
    for stem, boxes in scenes(box_count):
        shapes = [
            {"label": CLASSES[label], "points": [[x1, y1], [x2, y2]], "shape_type": "rectangle"}
            for label, x1, y1, x2, y2 in boxes
        ]
        (folder / f"{stem}.json").write_text(json.dumps({"shapes": shapes, "imagePath": f"{stem}.jpg"}))


WRITERS = {"coco": write_coco, "yolo": write_yolo, "voc": write_voc, "labelme": write_labelme}


def write_images(folder: Path, box_count: int) -> None:
    content = io.BytesIO()
    Image.new("RGB", (SIDE, SIDE), "gray").save(content, "JPEG")
    for stem, _ in scenes(box_count):
        (folder / f"{stem}.jpg").write_bytes(content.getvalue())


def megabytes(field: str) -> float:
    """This process's resident memory on Linux: `VmRSS` now, or `VmHWM` at its peak."""
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1024


def measure(folder: Path) -> dict[str, float]:
    memory, start = megabytes("VmRSS"), time.perf_counter()
    data = read_labelled(folder, print)
    seconds, peak, resident = time.perf_counter() - start, megabytes("VmHWM") - memory, megabytes("VmRSS")
    stream = Stream("source", ImageStore(data.images, SIDE, SIDE, cache_bytes=0), data, BATCH, Augment(), seed=0)
    with closing(stream.batches(0, slice(None), THREADS)) as batches:
        boxes = sum(int(batch.labels.valid.sum()) for batch in islice(batches, len(data) // BATCH))
        threads = megabytes("VmRSS") - resident
    kept = sum(column.nbytes for column in (data.offsets, data.boxes, data.classes, data.ignored)) / 2**20
    return {"boxes": boxes, "seconds": seconds, "peak": peak, "kept": kept, "threads": threads}


def measure_fresh(format_name: str, box_count: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        write_images(Path(folder), box_count)
        WRITERS[format_name](Path(folder), box_count)
        return json.loads(subprocess.check_output([sys.executable, __file__, "--measure", folder]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--measure", type=Path, help="measure this one data set, in this process")
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure(arguments.measure)))
        return
    print(f"| Format | Seconds | Ratio | Peak MiB | Ratio | Boxes kept, MiB | Added by {THREADS} threads, MiB |")
    print("|---" * 7 + "|")
    for name in arguments.formats:
        small, large = measure_fresh(name, 100_000), measure_fresh(name, 1_000_000)
        print(
            f"| {name} | {small['seconds']:.2f}, {large['seconds']:.2f} | {large['seconds'] / small['seconds']:.1f} "
            f"| {small['peak']:.0f}, {large['peak']:.0f} | {large['peak'] / small['peak']:.1f} "
            f"| {small['kept']:.0f}, {large['kept']:.0f} | {small['threads']:.1f}, {large['threads']:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
