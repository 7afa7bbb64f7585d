"""Time `acclimate predict` from files to boxes, and score its boxes, beside another predictor. Use an idle machine.

    python benchmarks/predict.py MODEL DATA [--peer COMMAND] [--images N] [--rounds 2]

DATA is a labelled data set. COMMAND runs the other predictor on the same weights. It is called with
`MODEL OUT.json IMAGE...`, writes a COCO file with scores, and prints as its last line a JSON object with the `seconds`
and `cpu_seconds` that all the images took. Each measurement is a process of its own, and the sides take turns.
Neither side's time includes imports, loading the model, or one image that warms it up.
"""

import argparse
import shlex
import statistics
import tempfile
from pathlib import Path

from common.measuring import run_process, run_python
from common.printing import parser_for, print_header, print_row

import acclimate
from acclimate.data.reading import read_labelled
from acclimate.data.records import LabelledSet
from acclimate.data.writing import write_coco
from acclimate.terminal import notify

# What the command does once it has loaded the model.
_OURS = """
import json, sys, time, acclimate
from pathlib import Path
from acclimate.deploy.outputs import Output
from acclimate.deploy.predicting import write_predictions
from acclimate.hardware import reusing_freed_memory
file, precision, images, first, out = sys.argv[1:]
model = acclimate.load(file, precision=precision)
model.predict(first)
start, cpu = time.perf_counter(), time.process_time()
with reusing_freed_memory():
    write_predictions(model, Path(images), Output.choose(Path(out), "coco", "detection"), None, 0, None)
print(json.dumps({"seconds": time.perf_counter() - start, "cpu_seconds": time.process_time() - cpu}))
"""


def measure(side: str, truth: LabelledSet, args: argparse.Namespace) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        out, listed, paths = Path(folder, "found.json"), Path(folder, "images.json"), truth.images.paths
        write_coco(truth, listed)
        if side == "peer":
            done = run_process(*shlex.split(args.peer), args.model, out, *paths)
        else:
            done = run_python("-c", _OURS, args.model, side, listed, paths[0], out)
        ap50 = acclimate.evaluate(listed, predictions=out).ap50
    return done.figures | {"ap50": ap50}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer", help="the command that runs the other predictor")
    parser.add_argument("--images", type=int, help="use only the first so many")
    parser.add_argument("--rounds", type=int, default=1)
    args = parser.parse_args()

    truth = read_labelled(args.data, notify, split="test")
    truth = truth.take(range(len(truth))[: args.images])
    titles = {"auto": "Acclimate, default", "fp32": "Acclimate, fp32"} | ({"peer": "peer"} if args.peer else {})
    rounds = [{side: measure(side, truth, args) for side in titles} for _ in range(args.rounds)]

    def median(side: str, key: str) -> float:
        return statistics.median(each[side][key] for each in rounds)

    print_header("", "ms an image", "Of CPU", "AP50", *["Speed"] * bool(args.peer))
    for side, title in titles.items():
        wall, cpu = (1000 * median(side, key) / len(truth) for key in ("seconds", "cpu_seconds"))
        speed = [f"{median('peer', 'seconds') / median(side, 'seconds'):.2f}x"] if args.peer else []
        print_row(title, f"{wall:.0f}", f"{cpu:.0f}", f"{median(side, 'ap50'):.2f}", *speed)


if __name__ == "__main__":
    main()
