"""One ALDI++ step of `rcnn-r50`, data loading included, beside the ALDI authors' code. Run it on an idle machine.

    python benchmarks/step.py [DATA] [--peer COMMAND] [--rounds 2] [--count]

DATA holds `source_train.json`, `target_train.json` and a folder `target_train`. Without it, images are drawn that are
twice as wide as high. COMMAND runs the authors' code on the same work. It is called with
`step DATA OUT --size S --images N --steps K`, and its last line of output must be a JSON object with
`seconds_per_step` and `peak_gb`. Each measurement is a process of its own, and the sides take turns.

--count counts operator calls and waits for the device, in place of seconds. It puts `counting.py` before the word of
COMMAND that ends in `.py`, and adds `--workers 1`, so that data is loaded outside the step. Both sides are in fp32,
and ours takes each domain in one micro-batch. The counts hardly depend on --size, so a small one will do.
"""

import argparse
import shlex
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from common.inputs import Shape, write_detection_set
from common.measuring import run_process
from common.printing import parser_for, print_header, print_row

_HERE = Path(__file__).parent
_PEER = "authors' code"
_DRAWN_IMAGES, _DRAWN_BOXES, _DRAWN_CLASSES = 40, 18, 8  # An image of Cityscapes has as many boxes and classes.


def commands_of(args: argparse.Namespace, precisions: dict[str, str]) -> dict[str, list[str]]:
    ours = [sys.executable, str(_HERE / "common" / "our_step.py"), "--weights", args.weights]
    commands = {title: [*ours, "--precision", precision] for title, precision in precisions.items()}
    return commands | ({_PEER: shlex.split(args.peer)} if args.peer else {})


def figures_of(command: list[str], args: argparse.Namespace, images: int, *more: object) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as out:
        work = "--size", args.size, "--images", images, "--steps", args.steps
        return run_process(*command, "step", args.data, out, *work, *more).figures


def print_times(args: argparse.Namespace) -> None:
    sides = commands_of(args, {"Acclimate, default": "auto", "Acclimate, fp32": "fp32"})
    rounds = [{side: figures_of(sides[side], args, args.images) for side in sides} for _ in range(args.rounds)]
    seconds = {side: statistics.median(each[side]["seconds_per_step"] for each in rounds) for side in sides}
    peaks = {side: max(each[side]["peak_gb"] for each in rounds) for side in sides}
    print_header("", "Seconds a step", "Peak GB", *(("Speed", "Memory") if args.peer else ()))
    for side in sides:
        ratios = (seconds[_PEER] / seconds[side], peaks[side] / peaks[_PEER]) if args.peer else ()
        print_row(side, f"{seconds[side]:.3f}", f"{peaks[side]:.2f}", *(f"{ratio:.2f}x" for ratio in ratios))


def print_counts(args: argparse.Namespace) -> None:
    print_header("", "Images", "Operator calls", "Waits", labels=2)
    for side, command in commands_of(args, {"Acclimate": "fp32"}).items():
        script = next(place for place, word in enumerate(command) if word.endswith(".py"))
        counted = [*command[:script], str(_HERE / "counting.py"), *command[script:]]
        for images in (args.images, 2 * args.images):
            in_one_pass = () if side == _PEER else ("--micro-batch-size", images)
            counts = figures_of(counted, args, images, "--workers", 1, *in_one_pass)
            print_row(side, f"{images} + {images}", *(f"{sum(of.values()):,}" for of in counts.values()))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--peer", help="the command that runs the authors' code")
    parser.add_argument("--size", type=int, default=512, help="short side, in pixels")
    parser.add_argument("--images", type=int, default=2, help="images of each domain in a step")
    parser.add_argument("--steps", type=int, default=3, help="timed steps, after one that warms up")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--weights", default="imagenet", help="of our side; none needs no network")
    parser.add_argument("--count", action="store_true")
    args = parser.parse_args()
    if args.count and args.peer and not any(word.endswith(".py") for word in shlex.split(args.peer)):
        parser.error("with --count, the peer's command has to name its Python script")

    with tempfile.TemporaryDirectory() as drawn:
        if args.data is None:
            args.data, shape = drawn, Shape(_DRAWN_IMAGES, 2 * args.size, args.size, _DRAWN_BOXES, _DRAWN_CLASSES)
            for seed, name in enumerate(("source_train", "target_train")):
                write_detection_set(Path(drawn, name), shape, seed)
        print_counts(args) if args.count else print_times(args)


if __name__ == "__main__":
    main()
