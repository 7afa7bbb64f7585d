"""Time one ALDI++ step of `rcnn-r50`, data loading included, beside the ALDI authors' code. Run it on an idle machine.

    python benchmarks/step.py DATA [--peer COMMAND] [--rounds 2]

DATA holds `source_train.json` and a folder `target_train`. COMMAND runs the authors' code on the same work. It is
called with `step DATA OUT --size S --images N --steps K`, and its last line of output must be a JSON object with
`seconds_per_step` and `peak_gb`. Each measurement is a process of its own, and the sides take turns.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

# The whole of a real run, through the public function. The paper's anchors replace derived ones, for equal work.
_OURS = """
import json, resource, statistics, sys, torch, acclimate
data, out, precision = sys.argv[1:4]
size, images, steps = map(int, sys.argv[4:])
acclimate.adapt(
    source=f"{data}/source_train.json", target=f"{data}/target_train", out=out, method="aldi++", model="rcnn-r50",
    weights="imagenet",
    burn_in_steps=0, steps=steps + 1, batch_size=2 * images, image_size=size, precision=precision,
    set={"augment.multi_scale": False, "detector.smallest_anchor": 32, "detector.anchor_ratios": [0.5, 1, 2],
         "optimizer.learning_rate": 1e-4, "max_side": 2 * size},
)
seconds = [json.loads(line)["seconds"] for line in open(f"{out}/log.jsonl")][1:]
cuda = torch.cuda.is_available()
peak = torch.cuda.max_memory_allocated() if cuda else 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(json.dumps({"seconds_per_step": statistics.median(seconds), "peak_gb": peak / 1e9}))
"""


def measure(side: str, args: argparse.Namespace) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as out:
        if side == "peer":
            work = ["--size", args.size, "--images", args.images, "--steps", args.steps]
            command = [*shlex.split(args.peer), "step", args.data, out, *work]
        else:
            command = [sys.executable, "-c", _OURS, args.data, out, side, args.size, args.images, args.steps]
        done = subprocess.run([str(part) for part in command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{side} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer", help="the command that runs the authors' code")
    parser.add_argument("--size", type=int, default=512, help="short side, in pixels")
    parser.add_argument("--images", type=int, default=2, help="images of each domain in a step")
    parser.add_argument("--steps", type=int, default=3, help="timed steps, after one that warms up")
    parser.add_argument("--rounds", type=int, default=1)
    args = parser.parse_args()

    titles = {"auto": "Acclimate, default", "fp32": "Acclimate, fp32"} | (
        {"peer": "authors' code"} if args.peer else {}
    )
    rounds = [{side: measure(side, args) for side in titles} for _ in range(args.rounds)]
    seconds = {side: statistics.median(each[side]["seconds_per_step"] for each in rounds) for side in titles}
    peaks = {side: max(each[side]["peak_gb"] for each in rounds) for side in titles}
    print(f"{'':<20}{'s a step':>10}{'peak GB':>10}" + (f"{'speed':>10}{'memory':>10}" if args.peer else ""))
    for side, title in titles.items():
        ratios = f"{seconds['peer'] / seconds[side]:>9.2f}x{peaks[side] / peaks['peer']:>9.2f}x" if args.peer else ""
        print(f"{title:<20}{seconds[side]:>10.2f}{peaks[side]:>10.2f}{ratios}")


if __name__ == "__main__":
    main()
