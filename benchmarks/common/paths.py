"""The tables of start-up and of the commands."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from common.inputs import Shape
from common.measuring import Cost, run_call, run_python
from common.printing import print_header, print_row, with_ratio
from common.workbench import INPUTS, SMALL, Call, Workbench


@dataclass(frozen=True)
class UserPath:
    """`inputs` are those that can matter to it. One that runs no network needs more images to show anything."""

    call: Callable[[Workbench, Shape], Call]
    inputs: Collection[str] = INPUTS
    times_the_images: int = 1


def _check(bench: Workbench, shape: Shape) -> Call:
    return Call("check", (bench.labels(shape),))


def _evaluate_predictions(bench: Workbench, shape: Shape) -> Call:
    return Call("evaluate", (bench.labels(shape),), {"predictions": bench.guesses(shape), "threshold": 0.5})


def _predict(bench: Workbench, shape: Shape) -> Call:
    options = {"out": bench.folder / "found.json", "threshold": 0, "device": bench.device}
    return Call("predict", (bench.finished_run(shape), bench.pictures(shape, 1)), options)


def _evaluate_model(bench: Workbench, shape: Shape) -> Call:
    return Call("evaluate", (bench.labels(shape, 1),), {"model": bench.finished_run(shape), "device": bench.device})


def _report(bench: Workbench, shape: Shape) -> Call:
    return Call("report", (bench.finished_run(shape),), {"device": bench.device})


def _export(bench: Workbench, shape: Shape) -> Call:
    return Call("export", (bench.finished_run(shape),), {"out": bench.folder / "model.onnx", "threshold": 0})


PATHS = {
    "check": UserPath(_check, times_the_images=20),
    "evaluate-predictions": UserPath(_evaluate_predictions, times_the_images=20),
    "adapt": UserPath(Workbench.default_run),
    "predict": UserPath(_predict),
    "evaluate-model": UserPath(_evaluate_model),
    "report": UserPath(_report),
    "export": UserPath(_export, inputs=(SMALL, "200-classes")),
}


def print_start_up(bench: Workbench, clock: str) -> None:
    shape = bench.shape(SMALL)
    run, image = bench.finished_run(shape), min(bench.pictures(shape, 1).iterdir())
    one_prediction = "import sys, acclimate; acclimate.load(sys.argv[1], device=sys.argv[2]).predict(sys.argv[3])"
    options = {"out": bench.folder / "found.json", "device": bench.device}
    costs = {
        "`acclimate --help`": run_python("-m", "acclimate", "--help").cost,
        "`import acclimate`": run_python("-c", "import acclimate").cost,
        "`import torch`, for comparison": run_python("-c", "import torch").cost,
        "one prediction, by the command": Call("predict", (run, image), options).as_command(),
        "one prediction, in Python": run_python("-c", one_prediction, run, bench.device, image).cost,
    }
    print_header("From a cold process", "Seconds", "Peak MiB")
    for title, cost in costs.items():
        print_row(title, f"{getattr(cost, clock):.2f}", f"{cost.mebibytes:,.0f}")


def print_paths(bench: Workbench, names: Sequence[str], inputs: Sequence[str], clock: str) -> None:
    """`clock` is the field of `Cost` that is shown as seconds."""
    print_header("Path", "Input", "Command, s", "Peak MiB", "Python, s", "Added MiB", labels=2)
    for name in names:
        path, small = PATHS[name], {}
        for input_name in (each for each in inputs if each in path.inputs):
            call = path.call(bench, bench.shape(input_name, path.times_the_images))
            if input_name == SMALL:
                call.in_python()  # It warms the process up.
            result, in_python = run_call(call.in_python)
            costs = {"command": call.as_command(), "python": in_python}
            cells = [cell for way, cost in costs.items() for cell in _cells(cost, small.get(way), clock)]
            print_row(name, input_name + _found(name, result), *cells)
            small = small or costs


def _cells(cost: Cost, small: Cost | None, clock: str) -> tuple[str, str]:
    seconds = with_ratio(getattr(cost, clock), small and getattr(small, clock), 2)
    return seconds, with_ratio(cost.mebibytes, small and max(small.mebibytes, 1), 0)


def _found(name: str, result: Any) -> str:
    """It shows that the untrained models have work to do."""
    return f": finds {len(result.boxes) / len(result):,.0f} an image" if name == "predict" else ""
