"""Adapt an object detector or classifier to a new site, season or sensor from unlabelled images."""

from acclimate.commands.check import check
from acclimate.commands.compare import compare
from acclimate.commands.convert import import_
from acclimate.commands.demo import demo
from acclimate.commands.diagnose import diagnose
from acclimate.commands.evaluate import evaluate
from acclimate.commands.export import export
from acclimate.commands.load import load
from acclimate.commands.predict import predict
from acclimate.commands.report import report
from acclimate.commands.train import adapt, train
from acclimate.commands.translate import translate
from acclimate.errors import AcclimateError, InputError

__all__ = [
    "AcclimateError",
    "InputError",
    "adapt",
    "check",
    "compare",
    "demo",
    "diagnose",
    "evaluate",
    "export",
    "import_",
    "load",
    "predict",
    "report",
    "train",
    "translate",
]

# Each command has a function of its name, though this one is a keyword and so needs `getattr`.
globals()["import"] = import_
