"""Acclimate's side of `step.py`: a whole real run, through the public function. It takes the peer's arguments."""

import argparse
import json
import resource
import statistics
from pathlib import Path

import torch

import acclimate

parser = argparse.ArgumentParser(description=__doc__)
for name in ("command", "data", "out", "--precision", "--weights"):
    parser.add_argument(name)
for name in ("--size", "--images", "--steps", "--workers", "--micro-batch-size"):
    parser.add_argument(name, type=int)
args = parser.parse_args()

# The paper's anchors replace derived ones, for equal work.
settings = {"augment.multi_scale": False, "max_side": 2 * args.size, "optimizer.learning_rate": 1e-4}
settings |= {"detector.smallest_anchor": 32, "detector.anchor_ratios": [0.5, 1, 2]}
settings |= {key: value for key in ("workers", "micro_batch_size") if (value := getattr(args, key)) is not None}
acclimate.adapt(
    source=Path(args.data, "source_train.json"),
    target=Path(args.data, "target_train"),
    out=args.out,
    method="aldi++",
    model="rcnn-r50",
    weights=args.weights,
    burn_in_steps=0,
    steps=args.steps + 1,
    batch_size=2 * args.images,
    image_size=args.size,
    precision=args.precision,
    set=settings,
)
seconds = [json.loads(line)["seconds"] for line in Path(args.out, "log.jsonl").read_text().splitlines()][1:]
on_gpu = torch.cuda.is_available()
peak = torch.cuda.max_memory_allocated() if on_gpu else 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(json.dumps({"seconds_per_step": statistics.median(seconds), "peak_gb": peak / 1e9}))
