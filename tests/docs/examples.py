"""An example's command line, the files that it takes for granted, and a version of it that ends within seconds."""

import json
import shutil
from dataclasses import dataclass
from itertools import chain, takewhile
from pathlib import Path

import numpy as np
import timm
import torch
from class_scenes import write_classes
from data.layouts import put_official
from detr_checkpoints import save_checkpoint
from importing.cases import weights
from tiny_runs import TINY

import acclimate
from acclimate.config.presets import is_named_model

NARROW = {key: value for key, value in TINY.items() if key.startswith("detector.")}
SHORT = {"device": "cpu", "precision": "fp32", "image_size": 64, "batch_size": 4, "burn_in_steps": 1, "steps": 1}

_TRAINING = ("train", "adapt", "compare")
_POSITIONAL_ROLES = {
    "check": ["--source"],
    "diagnose": ["--model"],
    "evaluate": ["--target-test"],
    "export": ["--model"],
    "import": ["checkpoint"],
    "predict": ["--model", "--target"],
    "report": ["--model"],
}
_LABELS = {"--source": "source", "--source-val": "val", "--target-labels": "target"}
_LABELS |= dict.fromkeys(("--target-test", "--target-val", "--target-train"), "test")


@dataclass
class Example:
    command: str
    paths: list[str]
    options: dict[str, list[str]]

    @classmethod
    def of(cls, arguments):
        """`...` stands for the data and `--out`. A redirection of the output is left out."""
        example = cls(arguments[0], [], {})
        if "..." in arguments:
            example.options = {"--source": ["SOURCE"], "--target": ["TARGET"], "--out": ["RUN"]}
            example.options |= {"--target-test": ["TEST"]} if example.command == "compare" else {}
        values = example.paths
        for word in takewhile(lambda word: word != ">", arguments[1:]):
            if word.startswith("--"):
                values = example.options[word] = []
            elif word != "...":
                values.append(word)
        return example

    def value(self, option):
        return next(iter(self.options.get(option, ())), "")

    @property
    def classifies(self):
        names_a_classifier = any(timm.is_model(self.value(option)) for option in ("--model", "--student"))
        return names_a_classifier or ":" in self.value("--recipe")

    def reads(self, path):
        names = chain(self.paths, *(values for option, values in self.options.items() if option != "--out"))
        return any(Path(name).is_relative_to(path) for name in names)

    def provide(self, scenes, run):
        """Make what the line reads, unless an earlier line has. Its kind follows from the option that names it."""
        roles = [*zip(_POSITIONAL_ROLES.get(self.command, ()), self.paths, strict=False)]
        roles += [(option, values[0]) for option, values in self.options.items() if values]
        if "--resume" in self.options and "--source" not in self.options:
            roles.append(("--model", self.value("--out")))
        for role, name in roles:
            if not Path(name).exists():
                self._make(role, name, scenes, run)

    def _make(self, role, name, scenes, run):
        path = Path(name)
        if role == "--data-root":
            put_official(path)
            for domain in ("amazon", "webcam"):
                _put_classes(path / domain / "images", domain == "webcam")
        elif role in (*_LABELS, "--target") and (self.classifies or path.suffix == ".csv"):
            _put_classes(path, role != "--source")
        elif role in _LABELS:
            self._put_boxes(scenes / f"{_LABELS[role]}.json", path if path.suffix else path / "labels.json")
        elif role in ("--target", "--check-on"):
            shutil.copytree(scenes / "target", path)
        elif role == "checkpoint":
            torch.save({"model": weights("resnet")}, path)
        elif role == "--model" and name.startswith("hf:"):
            save_checkpoint("detr", name.removeprefix("hf:"))  # A folder of a repository's name stands in for it.
        elif role in ("--model", "--config") and not (is_named_model(name) or timm.is_model(name)):
            shutil.copytree(run, path.parent if path.suffix else path, dirs_exist_ok=True)

    def _put_boxes(self, drawn, file):
        """In the classes of a model that an earlier line has written."""
        acclimate.check(drawn, save_coco=file)
        if Path(self.value("--model")).is_file():
            labels = json.loads(file.read_text())
            for category, known in zip(
                labels["categories"], acclimate.load(self.value("--model")).classes, strict=False
            ):
                category["name"] = known.name
            file.write_text(json.dumps(labels))

    def shortened(self):
        """The line's words. Each option of its own is among them, at most with a smaller value."""
        options = dict(self.options)
        if self.command == "translate":
            options |= _as_options({"steps": 1, "crop": 32, "width": 8, "fid_network": "none", "device": "cpu"})
        elif self.command in _TRAINING and ("--source" in options or "--resume" not in options):
            options |= _as_options(SHORT) | self._smaller_networks()
            options |= {"--devices": ["1"]} if "--devices" in options else {}
            if "umt" in chain(*options.values()) and not any("translation." in key for key in options.get("--set", ())):
                options["--set"] = [*options.get("--set", ()), "translation.steps=1", "translation.fid_network=none"]
        return [self.command, *self.paths, *(word for option, values in options.items() for word in (option, *values))]

    def _smaller_networks(self):
        model, settings, options = self.value("--model"), {}, {"--weights": ["none"]}
        if Path(model.removeprefix("hf:") or "no model").exists():
            return {}
        if self.classifies:
            options |= {option: ["test_resnet"] for option in ("--model", "--student") if option in self.options}
            settings = {} if model else {"detector.backbone": "test_resnet"}
        elif model.startswith("yolo"):
            settings = {"detector.backbone": "test_resnet"}
        elif not model.startswith("rcnn:"):
            settings = NARROW | {f"student.{key}": value for key, value in NARROW.items() if self.value("--student")}
        given = [*self.options.get("--set", ()), *(f"{key}={value}" for key, value in settings.items())]
        return options | ({"--set": given} if given else {})


def _as_options(values):
    return {"--" + name.replace("_", "-"): [str(value)] for name, value in values.items()}


def _put_classes(path, shifted):
    """A folder per class, and for a `.csv` path a table of it."""
    folder = write_classes(path.with_suffix(""), 3, shifted, np.random.default_rng(int(shifted)))
    if path.suffix:
        rows = (f"{image.relative_to(path.parent)},{image.parent.name}\n" for image in sorted(folder.glob("*/*")))
        path.write_text("file,class\n" + "".join(rows))
