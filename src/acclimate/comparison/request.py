"""What a call of `compare` asks for, with all the checks that need neither PyTorch nor the data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from acclimate.comparison.folder import Choices, ComparisonFolder
from acclimate.comparison.rows import Row, absolute_choice, rows_of
from acclimate.config.flat import checked, worded
from acclimate.errors import InputError
from acclimate.job import request as job


@dataclass(frozen=True)
class Request:
    """`shared` holds the user's settings for all rows. `typed` and `started` are as in a run's request."""

    folder: ComparisonFolder
    choices: Choices
    rows: list[Row]
    shared: dict[str, Any]
    typed: frozenset[str]
    minutes: float | None
    overwrite: bool
    started: float

    @property
    def seeds(self) -> range:
        first = self.shared.get("seed", 0)
        return range(first, first + self.choices.seeds)


def make_request(out: Path | str, choices: Mapping[str, Any], options: Mapping[str, Any], started: float) -> Request:
    """With `resume`, the folder supplies what the command leaves out."""
    resume, overwrite = bool(options.get("resume")), bool(options.get("overwrite"))
    if resume and overwrite:
        raise InputError("--resume keeps the comparison in --out and --overwrite replaces it. Pass only one.")
    folder = ComparisonFolder(Path(out).expanduser().absolute())
    folder.require_ours()
    names_rows = bool(choices.get("methods") or choices.get("sweep"))
    # A request to resume is one that need not be complete.
    parsed = job.make_request(out, {**options, "resume": True, "overwrite": False}, started, any_method=names_rows)
    job.require_inputs(replace(parsed, resume=resume))
    shared = checked(parsed.given)
    asked = {name: value for name, value in choices.items() if value is not None}
    asked |= {name: [asked[name]] for name in ("methods", "sweep") if isinstance(asked.get(name), str)}
    asked |= {
        name: [absolute_choice(str(item)) for item in asked[name]] for name in ("methods", "sweep") if name in asked
    }
    method = shared.pop("method", None)  # A run's config.yaml has one.
    if method and not asked.keys() & {"methods", "sweep"}:
        asked["methods"] = [method]
    minutes = shared.pop("minutes", None)

    if resume and (record := folder.read_record()):
        kept = record.choices.model_dump(exclude={"methods", "sweep"} if asked.keys() & {"methods", "sweep"} else None)
        shared, asked = record.shared | shared, kept | asked
    elif resume and "source" not in shared:
        raise InputError(f"{folder.path} holds no comparison to resume. Check --out, or pass --source to start one.")
    try:
        chosen = Choices.model_validate(asked)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(worded(f"--{problem['loc'][0]}", problem)) from None
    rows = rows_of(chosen.methods, chosen.sweep)
    for row in rows:
        _require_sets(shared | dict(row.changes), chosen)
    return Request(folder, chosen, rows, shared, parsed.typed, minutes, overwrite, started)


def _require_sets(given: Mapping[str, Any], choices: Choices) -> None:
    if given.get("source") is None:
        raise InputError("--source is missing. Pass the labelled images: a label file or a data set's folder.")
    if given.get("target_test") is None:
        raise InputError("--target-test is missing. Pass labelled target images to score the methods on.")
    if choices.oracle and given.get("target_labels") is None:
        raise InputError("--oracle needs --target-labels. Pass the target's training images with their labels.")
