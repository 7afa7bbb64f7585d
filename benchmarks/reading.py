"""Time and peak memory of reading 100,000 and 1,000,000 boxes in each format.

    python benchmarks/reading.py [--formats NAME ...]

Each reading is a fresh process, and includes verifying the (small) images.
"""

import argparse
import io
import json
import tempfile
from contextlib import closing
from itertools import islice
from pathlib import Path

from common.inputs import Shape, scenes, write_coco
from common.measuring import resident_mebibytes, run_call, run_python
from common.printing import parser_for, print_header, print_row
from PIL import Image

from acclimate.config import Augment
from acclimate.data.image_store import ImageStore
from acclimate.data.loader import Stream
from acclimate.data.reading import read_labelled

SIDE = 128
SHAPES = Shape(2_000, SIDE, SIDE, boxes=50), Shape(20_000, SIDE, SIDE, boxes=50)
THREADS, BATCH = 8, 4


def write_yolo(folder: Path, shape: Shape) -> None:
    (folder / "classes.txt").write_text("\n".join(shape.class_names))
    for stem, boxes in scenes(shape):
        lines = (
            f"{label} {(x1 + x2) / 2 / SIDE} {(y1 + y2) / 2 / SIDE} {(x2 - x1) / SIDE} {(y2 - y1) / SIDE}\n"
            for label, x1, y1, x2, y2 in boxes
        )
        (folder / f"{stem}.txt").write_text("".join(lines))


def write_voc(folder: Path, shape: Shape) -> None:
    names = shape.class_names
    for stem, boxes in scenes(shape):
        objects = (
            f"<object><name>{names[label]}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
            f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
            for label, x1, y1, x2, y2 in boxes
        )
        (folder / f"{stem}.xml").write_text(f"<annotation>{''.join(objects)}</annotation>")


def write_labelme(folder: Path, shape: Shape) -> None:
    names = shape.class_names
    for stem, boxes in scenes(shape):
        rectangles = [
            {"label": names[label], "points": [[x1, y1], [x2, y2]], "shape_type": "rectangle"}
            for label, x1, y1, x2, y2 in boxes
        ]
        (folder / f"{stem}.json").write_text(json.dumps({"shapes": rectangles, "imagePath": f"{stem}.jpg"}))


WRITERS = {
    "coco": lambda folder, shape: write_coco(folder / "labels.json", shape),
    "yolo": write_yolo,
    "voc": write_voc,
    "labelme": write_labelme,
}


def write_blank_images(folder: Path, shape: Shape) -> None:
    content = io.BytesIO()
    Image.new("RGB", (SIDE, SIDE), "gray").save(content, "JPEG")
    for stem, _ in scenes(shape):
        (folder / f"{stem}.jpg").write_bytes(content.getvalue())


def measure(folder: Path) -> dict[str, float]:
    data, cost = run_call(lambda: read_labelled(folder, print))
    resident, store = resident_mebibytes(), ImageStore(data.images, SIDE, SIDE, cache_bytes=0)
    with closing(Stream("source", store, data, BATCH, Augment(), seed=0).batches(0, slice(None), THREADS)) as batches:
        for _ in islice(batches, len(data) // BATCH):
            pass
        threads = resident_mebibytes() - resident
    kept = sum(column.nbytes for column in (data.offsets, data.boxes, data.classes, data.ignored)) / 2**20
    return {"seconds": cost.seconds, "peak": cost.mebibytes, "kept": kept, "threads": threads}


def measure_fresh(format_name: str, shape: Shape) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        write_blank_images(Path(folder), shape)
        WRITERS[format_name](Path(folder), shape)
        return run_python(__file__, "--measure", folder).figures


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        print(json.dumps(measure(args.measure)))
        return
    print_header("Format", "Seconds", "Ratio", "Peak MiB", "Ratio", "Boxes, MiB", f"Added by {THREADS} threads, MiB")
    for name in args.formats:
        small, large = (measure_fresh(name, shape) for shape in SHAPES)
        both = {key: f"{small[key]:.1f}, {large[key]:.1f}" for key in small}
        slower, larger = (f"{large[key] / small[key]:.1f}" for key in ("seconds", "peak"))
        print_row(name, both["seconds"], slower, both["peak"], larger, both["kept"], both["threads"])


if __name__ == "__main__":
    main()
