"""Whether `export` may write that format to that file. None of this needs PyTorch, so a mistake is told at once."""

import re
from pathlib import Path

from acclimate.data.writers.base import require_own_file
from acclimate.errors import InputError

# An ONNX file begins with the fields `ir_version` and `producer_name`.
_OWN_START = re.compile(rb"\x08.\x12\x09acclimate", re.DOTALL)
_OTHER_FORMATS = (
    "For TensorRT, TFLite, OpenVINO or Core ML, convert that file with a tool for that runtime. "
    "For PyTorch there is nothing to export: acclimate.load(MODEL) opens the model as it is."
)


def require_destination(out: Path, format: str = "onnx") -> None:
    try:
        _require_onnx_name(out, format)
        require_own_file(out, "--out", _OWN_START.match)
    except OSError as error:
        raise InputError(f"--out {out} cannot be written ({error.strerror}). Choose another.") from None


def _require_onnx_name(out: Path, format: str) -> None:
    name = out / "model.onnx" if out.is_dir() else out.with_suffix(".onnx")
    if format.lower() != "onnx":
        raise InputError(f"--format {format}: ONNX is the only format. Pass just --out {name}. {_OTHER_FORMATS}")
    if out.is_dir():
        raise InputError(f"--out {out} is a folder. Name a file in it, such as {name}.")
    if out.suffix.lower() != ".onnx":
        advice = f" {_OTHER_FORMATS}" if out.suffix else ""
        raise InputError(f"--out {out}: ONNX is the only format. Name it {name}.{advice}")
