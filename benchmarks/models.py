"""Parameters, ALDI++ step time, prediction time and peak memory of each model. Run it on an idle machine.

    python benchmarks/models.py DATA [MODEL[@WEIGHTS] ...] [--steps 3] [--profile]

DATA holds `source_train.json` and a folder `target_train`. Each model is measured in a process of
its own, with default settings but for one fixed training size. Speed does not depend
much on the weights, so `vitdet-l@none` spares a download. `--profile` also lists the costliest operators of a step.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

MODELS = (
    *("rcnn-small", "rcnn:convnext_atto.d2_in1k", "rcnn-dinov2-s", "rcnn-r50@imagenet", "rcnn-convnext-t"),
    *("rcnn-convnext-l@none", "vitdet-b@none", "vitdet-l@none", "yolov5n", "yolov5s", "yolov5m"),
    *("hf:facebook/detr-resnet-50", "deformable-detr"),
)
PREDICTED_IMAGES, LISTED_OPERATORS = 8, 8


def measure(model: str, args: argparse.Namespace) -> dict[str, Any]:
    import torch

    from acclimate.deploy.model import Model
    from acclimate.hardware import choose_device, reusing_freed_memory
    from acclimate.job.networks import starting_model
    from acclimate.job.request import make_request
    from acclimate.job.resolve import resolve
    from acclimate.job.supply import build_feed
    from acclimate.training.feed import build_trainer
    from acclimate.training.world import World

    name, _, weights = model.partition("@")
    options = {"source": args.data / "source_train.json", "target": args.data / "target_train", "model": name}
    options |= {"method": "aldi++", "weights": weights or None, "set": {"augment.multi_scale": False}}
    world = World(choose_device("auto"))
    resolved = resolve(make_request(Path(), options, time.monotonic()), world)
    config, data = resolved.settings.config, resolved.data
    stored = starting_model(config, data.source, resolved.start.stored)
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
        result |= {"step": statistics.median(seconds[1:]), "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}
        if args.profile:
            batch = next(batches)
            with torch.profiler.profile() as profile:
                trainer.step(batch)
            costs = {event.key: event.self_cpu_time_total for event in profile.key_averages()}
            costliest = sorted(costs, key=costs.get, reverse=True)[:LISTED_OPERATORS]
            result["operators"] = [f"{key.split('::')[-1]} {costs[key] / sum(costs.values()):.0%}" for key in costliest]
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--steps", type=int, default=3, help="timed steps, after one that warms up")
    parser.add_argument("--profile", action="store_true")
    parser.add_argument("--alone", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.alone:
        print(json.dumps(measure(args.models[0], args)))
        return

    print(f"{'':<30}{'parameters':>12}{'s a step':>10}{'ms an image':>13}{'peak GB':>9}")
    for model in args.models:
        command = [sys.executable, __file__, args.data, model, "--alone", f"--steps={args.steps}"]
        done = subprocess.run(command + ["--profile"] * args.profile, capture_output=True, text=True)
        if done.returncode:
            print(f"{model} failed:\n{done.stderr}", flush=True)
            continue
        result = json.loads(done.stdout.splitlines()[-1])
        figures = f"{result['parameters'] / 1e6:>11.1f}M{result['step']:>10.2f}{1000 * result['prediction']:>13.0f}"
        print(
            f"{model:<30}{figures}{result['peak'] * 1024 / 1e9:>9.1f}",
            *result.get("operators", ()),
            sep=", ",
            flush=True,
        )


if __name__ == "__main__":
    main()
