"""Parameters, ALDI++ step time, prediction time and peak memory of each model. Run it on an idle machine.

    python benchmarks/models.py DATA [MODEL[@WEIGHTS] ...] [--steps 3] [--profile]

DATA holds `source_train.json` and a folder `target_train`. Each model is measured in a process of
its own, with default settings but for one fixed training size. Speed does not depend
much on the weights, so `vitdet-l@none` spares a download. `--profile` also lists the costliest operators of a step.
"""

import argparse
import json
import statistics
import time
from pathlib import Path
from typing import Any

import torch
from common.measuring import resident_mebibytes, run_python
from common.printing import parser_for, print_header, print_row
from common.starting import as_started

from acclimate.deploy.model import Model
from acclimate.hardware import choose_device, reusing_freed_memory
from acclimate.job.supply import build_feed
from acclimate.training.building import build_trainer
from acclimate.training.world import World

MODELS = (
    *("rcnn-small", "rcnn:convnext_atto.d2_in1k", "rcnn-dinov2-s", "rcnn-r50@imagenet", "rcnn-convnext-t"),
    *("rcnn-convnext-l@none", "vitdet-b@none", "vitdet-l@none", "yolov5n", "yolov5s", "yolov5m"),
    *("hf:facebook/detr-resnet-50", "deformable-detr"),
)
PREDICTED_IMAGES, LISTED_OPERATORS = 8, 8


def measure(model: str, args: argparse.Namespace) -> dict[str, Any]:
    places = {"source": args.data / "source_train.json", "target": args.data / "target_train"}
    world = World(choose_device("auto"))
    stored, resolved = as_started(model, world, **places, method="aldi++", set={"augment.multi_scale": False})
    config, data = resolved.settings.config, resolved.data
    result: dict[str, Any] = {"parameters": sum(parameter.numel() for parameter in stored.detector.parameters())}

    predictor, images = Model(stored, world.device, "fp32"), data.target.paths[:PREDICTED_IMAGES]
    predictor.predict(images[0])
    start = time.perf_counter()
    predictor.predict(images)
    result["prediction"] = (time.perf_counter() - start) / len(images)

    trainer, seconds = build_trainer(stored.detector, config, "adapt", world), []
    with reusing_freed_memory(), build_feed(config, data, stored.info.classes).batches(trainer) as batches:
        for _ in range(args.steps + 1):
            start = time.perf_counter()
            assert not trainer.step(next(batches)).faults
            seconds.append(time.perf_counter() - start)
        result |= {"step": statistics.median(seconds[1:]), "peak": resident_mebibytes("VmHWM") * 2**20}
        if args.profile:
            batch = next(batches)
            with torch.profiler.profile() as profile:
                trainer.step(batch)
            costs = {event.key: event.self_cpu_time_total for event in profile.key_averages()}
            costliest = sorted(costs, key=costs.__getitem__, reverse=True)[:LISTED_OPERATORS]
            result["operators"] = [f"{key.split('::')[-1]} {costs[key] / sum(costs.values()):.0%}" for key in costliest]
    return result


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--steps", type=int, default=3, help="timed steps, after one that warms up")
    parser.add_argument("--profile", action="store_true")
    parser.add_argument("--alone", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.alone:
        print(json.dumps(measure(args.models[0], args)))
        return

    print_header("Model", "Parameters", "Step, s", "Prediction, ms", "Peak GB", *["Costliest operators"] * args.profile)
    for model in args.models:
        flags = ["--alone", f"--steps={args.steps}", *["--profile"] * args.profile]
        result = run_python(__file__, args.data, model, *flags).figures
        times = f"{result['step']:.2f}", f"{1000 * result['prediction']:,.0f}"
        operators = [", ".join(result["operators"])] if args.profile else []
        print_row(f"`{model}`", f"{result['parameters'] / 1e6:.1f}M", *times, f"{result['peak'] / 1e9:.1f}", *operators)


if __name__ == "__main__":
    main()
