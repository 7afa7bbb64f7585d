"""Tiny trainers whose steps must never wait for a GPU."""

import tiny
from families import yolo

from acclimate.config import Align, Distill, Optimizer

_HARD = Distill(hard=("objectness", "class"), threshold=0.4, class_thresholds=(0.3, 0.4, 0.5))
CASES = {
    "aldi++": (tiny.SPEC, {}),
    "thresholds by class": (tiny.SPEC, {"distill": _HARD, "optimizer": Optimizer(name="adamw", clip_norm=1)}),
    "alignment": (tiny.SPEC, {"align": Align(image="sada", instance="sada", consistency=True)}),
    "fp16": (tiny.SPEC, {"precision": "fp16"}),
    "yolo": (next(iter(yolo.CASES.values())).spec, {"distill": _HARD, "norm_statistics": "target"}),
}


def trainer_and_batches(name, images=2, device="cpu"):
    """For that many images of each domain, in one micro-batch."""
    (spec, settings), shapes = CASES[name], tiny.SHAPES[:1] * images
    model = tiny.model_info(spec).build()
    trainer = tiny.trainer(model, device=device, batch_size=2 * images, micro_batch_size=images, **settings)
    of_domain = {"source": tiny.labelled_batch(shapes, [3] * images), "target": tiny.unlabelled_batch(shapes)}
    return trainer, [of_domain[objective.domain] for objective, _ in trainer.method.parts]
