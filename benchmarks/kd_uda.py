"""Time a KD-UDA step from ResNet-50 to ResNet-18 beside its plain form. Run it on an idle machine.

    python benchmarks/kd_uda.py SOURCE TARGET [--size 128] [--batch 32] [--rounds 2]

The plain form is the paper's procedure on timm's networks: float32, NCHW, and the teacher run again after its update.
It gets its images ready-made, while Acclimate's time includes loading them. The sides take turns.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import timm
import torch
import torch.nn.functional as F
from common.measuring import logged_steps
from common.printing import parser_for, print_header, print_row

import acclimate
from acclimate.objectives.discrepancy import mmd

_CLASSES, _TEMPERATURE, _ALPHA, _BETA = 31, 20, 0.8, 0.5


def ours(args: argparse.Namespace, precision: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        acclimate.adapt(
            source=args.source,
            target=args.target,
            out=out,
            method="kd-uda",
            model="resnet50",
            student="resnet18",
            steps=args.steps + 2,
            batch_size=args.batch,
            image_size=args.size,
            precision=precision,
        )
        return statistics.median(step["seconds"] for step in logged_steps(Path(out))[2:])


def plain(args: argparse.Namespace) -> float:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    networks = [timm.create_model(name, num_classes=_CLASSES).to(device) for name in ("resnet50", "resnet18")]
    optimizers = [torch.optim.SGD(net.parameters(), 0.001, momentum=0.9, weight_decay=5e-4) for net in networks]
    teacher, student = networks
    domains = torch.randn(2, args.batch // 2, 3, args.size, args.size, device=device).unbind()
    labels = torch.randint(_CLASSES, (args.batch // 2,), device=device)

    def update(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()

    seconds = []
    for _ in range(args.steps + 2):
        start = time.perf_counter()
        pooled = [teacher.forward_head(teacher.forward_features(images), pre_logits=True) for images in domains]
        update(optimizers[0], (1 - _BETA) * (F.cross_entropy(teacher.fc(pooled[0]), labels) + mmd(*pooled)))
        with torch.no_grad():
            wanted = [(teacher(images) / _TEMPERATURE).softmax(1) for images in domains]
        logits = [student(images) for images in domains]
        on_source, on_target = (
            _TEMPERATURE**2 * F.kl_div((own / _TEMPERATURE).log_softmax(1), theirs, reduction="batchmean")
            for own, theirs in zip(logits, wanted, strict=True)
        )
        labelled = (1 - _ALPHA) * F.cross_entropy(logits[0], labels)
        update(optimizers[1], _BETA * (on_target + _ALPHA * on_source + labelled))
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[2:])


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--size", type=int, default=128, help="side of an image, in pixels")
    parser.add_argument("--batch", type=int, default=32, help="images of both domains in a step")
    parser.add_argument("--steps", type=int, default=5, help="timed steps, after two that warm up")
    parser.add_argument("--rounds", type=int, default=1)
    args = parser.parse_args()

    rounds = [(plain(args), ours(args, "auto"), ours(args, "fp32")) for _ in range(args.rounds)]
    seconds = [statistics.median(side) for side in zip(*rounds, strict=True)]
    print_header("", "Seconds a step", "Speed")
    for title, own in zip(("plain form", "Acclimate, default", "Acclimate, fp32"), seconds, strict=True):
        print_row(title, f"{own:.2f}", f"{seconds[0] / own:.2f}x")


if __name__ == "__main__":
    main()
