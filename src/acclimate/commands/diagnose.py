"""`acclimate diagnose`."""

from __future__ import annotations

from json import dumps, loads
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acclimate.commands.arguments import checked
from acclimate.commands.existing import require_model
from acclimate.commands.load import load
from acclimate.errors import InputError

if TYPE_CHECKING:
    from acclimate.deploy.diagnosis import Diagnosis

_MARK = "Written by acclimate diagnose"


@checked
def diagnose(
    model: Path | str,
    *,
    source: Path | str,
    target: Path | str,
    out: Path | str,
    device: str = "auto",
    json: bool = False,
) -> Diagnosis | dict[str, Any]:
    """Plot a model's features of two sets of images, and measure the Fréchet distance between them.

    Parameters
    ----------
    model
        A model file or a run folder.
    source
        A folder of images, or a data set, whose labels are then not read.
    target
        The images of the other domain: a folder, or a data set.
    out
        The folder for features.png and features.json. They may replace earlier ones, but nothing else.
    device
        auto, cpu, cuda or cuda:N.
    json
        Give the figures as one JSON object.
    """
    from acclimate.data.reading import read_images
    from acclimate.terminal import notify

    require_model(model)
    plot, figures = Path(out) / "features.png", Path(out) / "features.json"
    _require_free(Path(out), (plot, figures), {"--source": Path(source), "--target": Path(target)})
    sets = read_images(Path(source), notify), read_images(Path(target), notify)

    from acclimate.deploy.diagnosis import Diagnosis, measure_levels
    from acclimate.files import atomic_write, write_text
    from acclimate.hardware import reusing_freed_memory
    from acclimate.reporting.feature_plot import save_feature_plot

    loaded = load(model, device=device, precision="fp32")
    with atomic_write(plot) as temporary, reusing_freed_memory():
        diagnosis = Diagnosis(str(model), str(source), str(target), measure_levels(loaded, *sets))
        save_feature_plot(diagnosis, temporary, _MARK)
        write_text(figures, text := dumps({"description": _MARK, **diagnosis.as_dict()}, indent=2))
    notify(f"Wrote {plot} and {figures}")
    return loads(text) if json else diagnosis


def _require_free(out: Path, files: tuple[Path, ...], inputs: dict[str, Path]) -> None:
    from acclimate.data.label_files import read_head
    from acclimate.data.writers.base import require_outside

    if not next(folder for folder in (out, *out.absolute().parents) if folder.exists()).is_dir():
        raise InputError(f"--out {out} is a file, or lies inside one. Name a folder.")
    for option, images in inputs.items():
        require_outside("--out", out, images, option)
    for file in files:
        if file.is_dir() or (file.exists() and _MARK.encode() not in read_head(file)):
            raise InputError(f"{file} exists, and this command did not write it. Choose another --out.")
