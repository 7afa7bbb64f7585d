"""Target AP50 of a time-limited run over several seeds, beside its twin: source-only for the same number of steps.

    python benchmarks/accuracy.py DATA --out DIR [--minutes 4] [--seeds 0 1 2] [--method aldi++]

DATA holds `source_train.json`, `target_test.json` and a folder `target_train`. Run it on an idle machine.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import yaml


def run(out: Path, *arguments: object) -> dict[str, Any]:
    subprocess.run(
        [sys.executable, "-m", "acclimate", *map(str, arguments), "--out", out], check=True, stdout=sys.stderr
    )
    return json.loads((out / "summary.json").read_text())["scores"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=4)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--method", default="aldi++")
    args = parser.parse_args()

    print("seed  seconds  burn-in steps  steps  burn-in   twin  adapted")
    for seed in args.seeds:
        out, started = args.out / f"seed-{seed}", time.monotonic()
        scores = run(
            out,
            *("adapt", "--source", args.data / "source_train.json", "--target", args.data / "target_train"),
            *("--target-test", args.data / "target_test.json", "--method", args.method),
            *("--minutes", args.minutes, "--seed", seed),
        )
        seconds, config = time.monotonic() - started, yaml.safe_load((out / "config.yaml").read_text())
        twin = run(out / "twin", "train", "--config", out / "config.yaml", "--model", out / "source_only.safetensors")
        figures = (of["target_test"] for of in (scores["source_only"], twin["delivered"], scores["delivered"]))
        print(
            f"{seed:>4}{seconds:>9.0f}{config['burn_in_steps']:>15}{config['steps']:>7}",
            *(f"{figure:>7.1f}" for figure in figures),
            flush=True,
        )


if __name__ == "__main__":
    main()
