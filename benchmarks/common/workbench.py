"""The inputs and runs that `speed.py` measures on. Each is made when it is first needed."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import acclimate
from common.inputs import Shape, write_classification_set, write_detection_set, write_guesses
from common.measuring import Cost, run_python

SMALL = "small"
INPUTS = (SMALL, "many-images", "large-images", "500-boxes", "200-classes")
_DETECTOR_SIZE, _CONFIDENCE, _VALIDATION_IMAGES = 192, 80, 2
# One image size, and a rate so low that a network stays as it starts.
_STILL = {"augment.multi_scale": False, "optimizer.learning_rate": 1e-7}
_CLASSIFIED = Shape(images=32, width=96, height=96, boxes=1, classes=4)


@dataclass(frozen=True)
class Call:
    """One use of Acclimate, which can be made as a command or as a Python call."""

    name: str
    arguments: tuple[Path, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)

    def in_python(self) -> Any:
        return getattr(acclimate, self.name)(*self.arguments, **self.options)

    def as_command(self) -> Cost:
        return run_python("-m", "acclimate", self.name, *self.arguments, *self._flags()).cost

    def _flags(self) -> Iterator[object]:
        for name, value in self.options.items():
            yield f"--{name.replace('_', '-')}"
            if isinstance(value, dict):
                yield from (f"{key}={json.dumps(setting)}" for key, setting in value.items())
            elif value is not True:
                yield value


@dataclass(frozen=True)
class Workbench:
    """The small input has `images` images. A run adapts for `steps` steps."""

    folder: Path
    images: int
    steps: int
    device: str

    def shape(self, name: str, times_the_images: int = 1) -> Shape:
        small = Shape(self.images * times_the_images)
        larger = (
            replace(small, images=10 * small.images),
            replace(small, width=2024, height=1518),
            replace(small, boxes=500),
            replace(small, classes=200),
        )
        return dict(zip(INPUTS, (small, *larger), strict=True))[name]

    def labels(self, shape: Shape, seed: int = 0) -> Path:
        """A COCO file. Its images are in the folder of the same name."""
        file = self._place(shape, f"seed-{seed}.json")
        return file if file.exists() else write_detection_set(file.with_suffix(""), shape, seed)

    def pictures(self, shape: Shape, seed: int = 0) -> Path:
        return self.labels(shape, seed).with_suffix("")

    def guesses(self, shape: Shape) -> Path:
        file = self._place(shape, "guesses.json")
        return file if file.exists() else write_guesses(file, shape)

    def classified(self, seed: int) -> Path:
        folder = self._place(_CLASSIFIED, f"seed-{seed}")
        return folder if folder.exists() else write_classification_set(folder, _CLASSIFIED, seed)

    def adapting(self, source: Path, target: Path, out: Path, settings: dict[str, Any], **options: Any) -> Call:
        options = {"burn_in_steps": 1, "steps": self.steps, "weights": "none", "device": self.device} | options
        places = {"source": source, "target": target, "out": out, "overwrite": True}
        return Call("adapt", options=places | options | {"set": _STILL | settings})

    def adapting_detector(self, shape: Shape, out: Path, settings: dict[str, Any], **options: Any) -> Call:
        """Unless a `model` is named, it is the default one, with `confident_weights`."""
        start = {} if "model" in options else {"weights": self.confident_weights(shape.classes)}
        source, target = self.labels(shape), self.pictures(shape, 1)
        options |= {"source_val": self.labels(replace(shape, images=_VALIDATION_IMAGES), 2)}
        return self.adapting(source, target, out, settings, image_size=_DETECTOR_SIZE, **start, **options)

    def confident_weights(self, classes: int) -> Path:
        """The default detector, untrained, but with its class scores spread out as a trained one's are.

        As it starts, it gives every class the same score. A threshold would then pass no box, or each in every class.
        """
        shape = Shape(self.images, classes=classes)
        file, run = self._place(shape, "confident.safetensors"), self._place(shape, "untrained")
        if not file.exists():
            options = {"weights": "none", "steps": 1, "image_size": _DETECTOR_SIZE, "device": self.device}
            Call("train", options={"source": self.labels(shape), "out": run, "set": _STILL} | options).in_python()
            with safe_open(run / "model.safetensors", "numpy") as stored:
                tensors, metadata = load_file(run / "model.safetensors"), stored.metadata()
            tensors["head.classifier.weight"] *= _CONFIDENCE
            save_file(tensors, file, metadata)
        return file

    def default_run(self, shape: Shape) -> Call:
        """The default detector and method, scored on the target too."""
        return self.adapting_detector(shape, self._place(shape, "run"), {}, target_test=self.labels(shape, 1))

    def finished_run(self, shape: Shape) -> Path:
        run = self._place(shape, "run")
        if not (run / "summary.json").exists():
            self.default_run(shape).in_python()
        return run

    def _place(self, shape: Shape, name: str) -> Path:
        folder = self.folder / f"{shape.images}-of-{shape.width}x{shape.height}-{shape.boxes}-boxes-{shape.classes}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder / name
