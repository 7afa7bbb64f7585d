"""Where translated images come from."""

from pathlib import Path

from pydantic import PositiveInt

from acclimate.config.base import Section


class Translation(Section):
    """The folders of the source's target-like copies and of the target's source-like ones.

    Without them, a run that needs translations makes its own, training for `steps`.
    """

    source: Path | None = None
    target: Path | None = None
    steps: PositiveInt | None = None
