"""Milliseconds for one image in PyTorch and in onnxruntime, for each family. Run it on an idle machine.

    python benchmarks/latency.py --detection DATA --classification DATA --keep DIR [--models MODEL[@WEIGHTS] ...]

Each model is as a run on DATA would start it, with default settings. It is exported into DIR, unless DIR already holds
it. The time is from a decoded image to the results, with no threshold. Both runtimes get the same number of threads.
"""

import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from common.printing import parser_for, print_header, print_row
from common.starting import as_started

import acclimate
from acclimate.data.images import decode
from acclimate.data.reading import read_images
from acclimate.exporting.check import open_session
from acclimate.hardware import fastest_precision
from acclimate.models.store import save_model
from acclimate.terminal import silence
from acclimate.training.world import World

DETECTORS = (
    "rcnn-small",
    "rcnn-r50@imagenet",
    "vitdet-b@none",
    "yolov5n",
    "hf:facebook/detr-resnet-50",
    "deformable-detr",
)
CLASSIFIERS = ("resnet18.tv_in1k", "mobilenetv3_large_100.ra_in1k")
CPU = torch.device("cpu")


def exported(model: str, data: Path, folder: Path) -> tuple[Path, Path]:
    """The model file and the ONNX file."""
    stem = re.sub(r"\W", "-", model)
    stored, onnx = folder / f"{stem}.safetensors", folder / f"{stem}.onnx"
    if not onnx.exists():
        save_model(as_started(model, World(CPU), source=data, method="source-only")[0], stored)
        acclimate.export(stored, out=onnx, threshold=0)
    return stored, onnx


def timed(run: Callable[[np.ndarray], object], images: list[np.ndarray]) -> str:
    run(images[0])
    times = []
    for image in images:
        start = time.perf_counter()
        run(image)
        times.append(1000 * (time.perf_counter() - start))
    return f"{statistics.median(times):,.0f} ({min(times):,.0f}, {max(times):,.0f})"


def row(stored: Path, onnx: Path, images: list[np.ndarray], precisions: list[str]) -> list[str]:
    cells = []
    for precision in precisions:
        model = acclimate.load(stored, device="cpu", precision=precision)
        cells.append(timed(lambda image, model=model: model.predict(image, threshold=0), images))
    session = open_session(onnx)
    return [
        *cells,
        timed(lambda image: session.run(None, {"image": image}), images),
        f"{onnx.stat().st_size / 1e6:.0f}",
    ]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--detection", type=Path, required=True, help="a labelled data set")
    parser.add_argument("--classification", type=Path, required=True, help="a labelled data set")
    parser.add_argument("--keep", type=Path, required=True, help="the folder of the exported files")
    parser.add_argument("--models", nargs="*", default=DETECTORS, help="detectors")
    parser.add_argument("--classifiers", nargs="*", default=CLASSIFIERS)
    parser.add_argument("--images", type=int, default=11, help="timed images, after one that warms up")
    args = parser.parse_args()

    precisions = list(dict.fromkeys(["fp32", fastest_precision(CPU)[0]]))
    columns = [*(f"PyTorch {precision}" for precision in precisions), "onnxruntime fp32", "File, MB"]
    print(f"Threads: {torch.get_num_threads()}")
    print_header("Model", *columns)
    for data, models in ((args.detection, args.models), (args.classification, args.classifiers)):
        images = [np.asarray(decode(path)) for path in read_images(data, silence).paths[: args.images]]
        for model in models:
            cells = row(*exported(model, data, args.keep), images, precisions)
            print_row(f"`{model.partition('@')[0]}`", *cells)


if __name__ == "__main__":
    main()
