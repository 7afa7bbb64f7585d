"""The report of a stored run, finished or not. It reads the run's folder, takes no lock, and writes only the page."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch

from acclimate.config import Config
from acclimate.config.flat import option_of, to_config
from acclimate.errors import InputError
from acclimate.hardware import choose_device
from acclimate.job.config_file import merge_request
from acclimate.job.existing import require_data
from acclimate.job.folder import RunFolder
from acclimate.job.plan import Plan
from acclimate.job.reporting import derived_settings, write_page
from acclimate.job.reporting_inputs import StoredInputs
from acclimate.reporting.curves import make_curves, whole_entries
from acclimate.reporting.evidence import Evidence, evidence_in
from acclimate.reporting.gathering import fill
from acclimate.reporting.outcome import Outcome


@dataclass(frozen=True)
class Report:
    """Where the page is, and in `gaps` what it lacks and why."""

    path: Path
    finished: bool
    gaps: list[str]

    def text(self) -> str:
        return "\n".join(
            [*self.gaps, f"Wrote {self.path}{'' if self.finished else ', for a run that has not finished'}"]
        )


def report_again(folder: RunFolder, moved: Mapping[str, Path], device: str) -> Report:
    """`moved` has the present place of data sets, by role."""
    plan = folder.read_plan()
    config, summary = _config(folder, plan, moved), folder.read_summary() if folder.summary.exists() else None
    # A job that is still running may need all the memory of its GPU.
    chosen = torch.device("cpu") if device == "auto" and summary is None else choose_device(device)
    inputs = StoredInputs(folder, plan, config, summary, chosen)

    evidence = evidence_in(folder.report)
    if evidence is None or (evidence.stage, evidence.step) != (inputs.stage, inputs.step):
        evidence = Evidence(stage=inputs.stage, step=inputs.step)
    evidence.derived = derived_settings(plan) if plan else evidence.derived
    evidence.curves = make_curves(whole_entries(folder.log), inputs.class_names()) or evidence.curves
    notes = fill(evidence, inputs.material(), illustrated=True) if inputs.step or summary else []
    if summary is None and folder.summary.exists():  # It has finished meanwhile, and this page would hide its own.
        return report_again(folder, moved, device)
    gaps = inputs.reasons + notes
    warnings = summary.warnings if summary else plan.warnings if plan else []
    write_page(folder, Outcome(config, summary, evidence, warnings, gaps))
    return Report(folder.report, summary is not None, gaps)


def _config(folder: RunFolder, plan: Plan | None, moved: Mapping[str, Path]) -> Config:
    if not folder.holds_a_run():
        inner = (folder.path / "runs").is_dir()
        hint = f"one of those in {folder.path / 'runs'}" if inner else "the folder that was a run's --out"
        raise InputError(f"{folder.path} is not the folder of a run. Pass {hint}.")
    config = plan.config if plan else to_config(merge_request({}, folder.config).given)
    for role in moved:
        option = option_of(role)
        if getattr(config, role) is None:
            raise InputError(
                f"{option} says where a run's data has moved, but {folder.path} had no {option}. Leave it out. "
                "`acclimate evaluate` and `predict` take any data."
            )
    require_data(moved)
    return config.model_copy(update=moved)
