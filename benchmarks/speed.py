"""Time and peak memory of every path that a user takes, as Markdown tables. Run it on an idle Linux machine.

    python benchmarks/speed.py [--only NAME ...] [--inputs NAME ...] [--device cuda] [--keep DIR]

It draws its own images and trains from random weights, so it needs no data and no network. The small input has 10
images of 640x480, with 50 boxes each, in 20 classes. Each other input has ten times as much of one of these, and its
figures are followed by their ratio to the small one's. Paths that run no network get 20 times the images throughout.

A command is a process of its own, and its memory is that process's peak. Python calls share one process, which is
warmed up on the small input; their memory is the most that the call adds. A GPU's memory is not counted.

Detectors see images at a short side of 192, and classifiers at 64, in batches of the default size. The default detector
is untrained but confident, so it finds many boxes, and the tables say how many.
"""

import os
import platform
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stderr
from importlib.metadata import version
from pathlib import Path

from common.paths import PATHS, print_paths, print_start_up
from common.printing import parser_for
from common.steps import DEFAULT, print_steps, step_cases
from common.workbench import INPUTS, SMALL, Workbench


def main(arguments: Sequence[str] | None = None) -> None:
    cases = step_cases()
    parts = ["start-up", *PATHS, "steps"]
    names = [*parts, *dict.fromkeys(name for case in cases for name in case if " " not in name)]
    parser = parser_for(__doc__)
    only_help = f"{', '.join(parts)}; or the steps of a model or method: {', '.join(names[len(parts) :])}"
    parser.add_argument("--only", nargs="+", choices=names, default=parts, metavar="NAME", help=only_help)
    inputs_help = f"{', '.join(INPUTS)}; the small one is always measured"
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS, metavar="NAME", help=inputs_help)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--images", type=int, default=10, help="images of the small input")
    parser.add_argument("--steps", type=int, default=4, help="timed steps, after one that warms up")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine: CPU seconds, except for steps")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the inputs and runs for the next time")
    args = parser.parse_args(arguments)

    only, clock = set(args.only), "cpu_seconds" if args.cpu_time else "seconds"
    inputs = [name for name in INPUTS if name in (SMALL, *args.inputs)]
    cores = len(os.sched_getaffinity(0))
    print(f"Python {platform.python_version()}, PyTorch {version('torch')}, {cores} cores, device {args.device}")
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "notices").open("w") as notices:
        bench = Workbench((args.keep or Path(scratch)).resolve(), args.images, args.steps + 1, args.device)
        with redirect_stderr(notices):
            if paths := [name for name in PATHS if name in only]:
                print_paths(bench, paths, inputs, clock)
            chosen = {key: case for key, case in cases.items() if only & {"steps", *key}}
            if chosen:
                print_steps(bench, inputs if only & {"steps", "auto", DEFAULT} else [], chosen)
            if "start-up" in only:
                print_start_up(bench, clock)


if __name__ == "__main__":
    main()
