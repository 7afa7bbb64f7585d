"""Target AP50 of `adapt` over several seeds, beside `train` with the same time limit.

    python benchmarks/accuracy.py DATA --out DIR [--minutes 10] [--seeds 0 1 2] [--method auto]

DATA holds `source_train.json`, `source_val.json`, `target_test.json` and a folder `target_train`. Run it on an idle
machine. `acclimate compare` makes the steps equal instead of the time.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml
from common.printing import parser_for, print_header, print_row


def run(out: Path, *arguments: object) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its scores and its settings."""
    subprocess.run(
        [sys.executable, "-m", "acclimate", *map(str, arguments), "--out", out], check=True, stdout=sys.stderr
    )
    return json.loads((out / "summary.json").read_text())["scores"], yaml.safe_load((out / "config.yaml").read_text())


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--method", default="auto")
    args = parser.parse_args()

    print_header("Seed", "Steps of train", "Steps of adapt", "train", "adapt")
    for seed in args.seeds:
        shared = ["--source", args.data / "source_train.json", "--source-val", args.data / "source_val.json"]
        shared += ["--target-test", args.data / "target_test.json", "--minutes", args.minutes, "--seed", seed]
        alone, its = run(args.out / f"train-{seed}", "train", *shared)
        adapting = "--target", args.data / "target_train", "--method", args.method
        adapted, own = run(args.out / f"adapt-{seed}", "adapt", *shared, *adapting)
        steps = f"{own['burn_in_steps']} + {own['steps']}"
        scores = (f"{of['delivered']['target_test']:.1f}" for of in (alone, adapted))
        print_row(seed, its["burn_in_steps"], steps, *scores)


if __name__ == "__main__":
    main()
