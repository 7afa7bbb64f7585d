"""From a model file to a checked ONNX file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from acclimate.data.images import decode
from acclimate.deploy.options import settle
from acclimate.errors import AcclimateError, InputError
from acclimate.exporting.agreement import Agreement, Disagreement
from acclimate.exporting.assembly import assemble, tile_note
from acclimate.exporting.check import Check
from acclimate.exporting.probes import SHAPES, probe
from acclimate.files import atomic_write
from acclimate.models.info import ModelInfo
from acclimate.models.store import StoredModel
from acclimate.terminal import notify, progress

# One protobuf holds 2 GiB, and the graph needs a little of that.
_MOST_BYTES = 2**31 - 2**25
_CHECKED_IMAGES = 20


@dataclass(frozen=True)
class Exported:
    """`agreement` is over the synthetic images and the user's, of which there were `images` in all."""

    path: Path
    info: ModelInfo
    threshold: float
    images: int
    agreement: Agreement

    def text(self) -> str:
        detects, same = self.info.task == "detection", self.agreement.same // 2
        gives = f"boxes, scores and classes, for scores from {self.threshold:.3g}" if detects else "probabilities"
        compared = "detections" if detects else "probabilities"
        odd = f" ({self.agreement.different} others are on one side only)" if self.agreement.different else ""
        lines = (
            f"Wrote {self.path} ({self.path.stat().st_size / 1e6:.1f} MB). It takes an RGB image and gives {gives}.",
            f"onnxruntime agrees with PyTorch on {self.images} images, in {same:,} {compared}{odd}.",
            tile_note(self.info),
        )
        return "\n".join(filter(None, lines))


def export_model(stored: StoredModel, out: Path, threshold: float | None, images: Sequence[Path] = ()) -> Exported:
    """The file is also checked on some of the `images`."""
    threshold = settle(stored.info, threshold, None)[0]
    images = images[:: max(1, len(images) // _CHECKED_IMAGES)][:_CHECKED_IMAGES]
    for path in images:
        decode(path)  # A damaged one shows before the long work.
    if (size := sum(tensor.nbytes for tensor in stored.detector.state_dict().values())) > _MOST_BYTES:
        raise InputError(f"The weights take {size / 1e9:.1f} GB, and one ONNX file holds 2.1. Export a smaller model.")
    with atomic_write(out) as temporary:
        notify("Tracing the model. That takes from seconds to a few minutes.")
        try:
            temporary.write_bytes(assemble(stored, threshold).SerializeToString())
            agreement = _checked(Check(temporary, stored, threshold), images)
        except torch.onnx.OnnxExporterError as error:
            reason = str(error.__cause__ or error).strip().partition("\n")[0]
            raise AcclimateError(f"PyTorch cannot export this network, so {out} was not written: {reason}") from error
        except Disagreement as error:
            raise AcclimateError(f"The ONNX file failed its check, so {out} was not written: {error}.") from error
    return Exported(out, stored.info, threshold, len(SHAPES) + len(images), agreement)


def _checked(check: Check, images: Sequence[Path]) -> Agreement:
    synthetic, real = Agreement(), Agreement()
    with progress("Checking", len(SHAPES) + len(images)) as show:
        for done, shape in enumerate(SHAPES, 1):
            synthetic += check.probe(probe(shape))
            show(done)
        for done, path in enumerate(images, len(SHAPES) + 1):
            real += check.image(np.asarray(decode(path)), str(path))
            show(done)
    if not synthetic.same:
        raise Disagreement("the model gives no result to compare on the test images, at any threshold")
    # They are judged together, since one may hold too few objects to tell a tie from a fault.
    real.require("the images of --check-on")
    return synthetic + real
