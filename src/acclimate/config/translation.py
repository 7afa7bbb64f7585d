"""Where translated images come from."""

from pathlib import Path

from pydantic import PositiveInt

from acclimate.config.base import Section


class Translation(Section):
    """The folders of the source's target-like copies and of the target's source-like ones.

    Without them, a run that needs translations makes its own, training for `steps`. It picks the epoch by FID in
    the features of `fid_network`: a timm name, auto, or none for the last epoch.
    """

    source: Path | None = None
    target: Path | None = None
    steps: PositiveInt | None = None
    fid_network: str = "auto"
