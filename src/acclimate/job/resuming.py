"""A resumed run must be the same run: changed settings and changed data are refused by name."""

from collections.abc import Mapping
from typing import Any

from acclimate.config import LAYOUT_KEYS, STEP_KEYS, Config
from acclimate.data.run_data import RunData
from acclimate.errors import InputError
from acclimate.job.folder import Plan, RunFolder
from acclimate.job.settings import DATA_KEYS, as_json, merge_request, to_config

_REMEDY = "Resume with what the run started with, or start a new run with another --out."


def resumed_config(plan: Plan, given: Mapping[str, Any], folder: RunFolder) -> Config:
    """The plan's config, with the data at its present place and the work laid out as it is asked for now."""
    planned = as_json(plan.config)
    movable = LAYOUT_KEYS | set(DATA_KEYS)
    # Step counts in the file may lag behind the plan, if a kill came between the two writes.
    in_file = merge_request({}, folder.config) if folder.config.exists() else {}
    edits = {key: value for key, value in in_file.items() if key not in STEP_KEYS.values()}
    for request, place in ((given, ""), (edits, f" in {folder.config}")):
        asked = as_json(to_config(planned | dict(request)))
        changes = [
            f"{key} was {planned[key]} and is now {asked[key]}{place}"
            for key in request
            if key not in movable
            and asked[key] not in (planned[key], plan.given.get(key, planned[key]), "auto")
            and (key, asked[key]) != ("minutes", None)
        ]
        if given.get("method") == "auto" and not plan.config.distill.enabled:
            changes.append(f"method was {plan.config.method} and is now auto")
        if changes:
            raise InputError(f"Cannot resume {folder.path}: {'; '.join(changes)}. {_REMEDY}")
    return to_config(planned | {key: value for key, value in given.items() if key in movable})


def require_same_data(plan: Plan, data: RunData, config: Config, folder: RunFolder) -> None:
    now = data.fingerprints()
    for role in DATA_KEYS:
        if now.get(role) != plan.data.get(role):
            path = getattr(config, role) or config.source
            raise InputError(
                f"Cannot resume {folder.path}: the images or labels of --{role.replace('_', '-')} ({path}) "
                f"have changed. {_REMEDY}"
            )
