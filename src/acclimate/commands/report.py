"""`acclimate report`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from acclimate.commands.arguments import checked
from acclimate.commands.existing import require_existing

if TYPE_CHECKING:
    from acclimate.job.reporting_again import Report


@checked
def report(
    run: Path | str,
    *,
    source: Path | str | None = None,
    source_val: Path | str | None = None,
    target: Path | str | None = None,
    target_test: Path | str | None = None,
    device: str = "auto",
) -> Report:
    """Write a run's report.html anew. The run may be unfinished, or still running.

    Parameters
    ----------
    run
        The run folder.
    source
        Where the run's --source is now, if it has moved.
    source_val
        The same for --source-val.
    target
        The same for --target.
    target_test
        The same for --target-test.
    device
        auto, cpu, cuda or cuda:N. For an unfinished run, auto is the CPU.
    """
    require_existing(run, "Pass the folder that was a run's --out.")

    from acclimate.hardware import reusing_freed_memory
    from acclimate.job.folder import RunFolder
    from acclimate.job.reporting_again import report_again

    places = {"source": source, "source_val": source_val, "target": target, "target_test": target_test}
    moved = {role: Path(path).absolute() for role, path in places.items() if path is not None}
    with reusing_freed_memory():
        return report_again(RunFolder(Path(run)), moved, device)
