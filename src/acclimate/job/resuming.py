"""A resumed run must be the same run: changed settings and changed data are refused by name."""

from collections.abc import Mapping
from typing import Any

from acclimate.config import LAYOUT_KEYS, STEP_KEYS, Config
from acclimate.config.flat import DATA_KEYS, PATH_KEYS, as_json, option_of, to_config
from acclimate.data.run_data import RunData
from acclimate.errors import InputError
from acclimate.job.config_file import merge_request
from acclimate.job.fingerprints import fingerprints
from acclimate.job.folder import RunFolder
from acclimate.job.plan import Plan
from acclimate.job.schedule import SCHEDULE_KEYS

_REMEDY = "Resume with what the run started with, or start a new run with another --out."


def resumed_config(plan: Plan, given: Mapping[str, Any], folder: RunFolder) -> Config:
    """The plan's config, with the data at its present place and the work laid out as it is asked for now."""
    planned = as_json(plan.config)
    movable = LAYOUT_KEYS | set(PATH_KEYS)
    edits = merge_request({}, folder.config).given if folder.config.exists() else {}
    if plan.config.minutes is not None:
        # The file has no time limit, and its step counts lag behind the plan's if a kill came between the two writes.
        edits = {key: value for key, value in edits.items() if key not in ("minutes", *STEP_KEYS.values())}
    if plan.survey is not None and plan.config.minutes is not None:  # So does the schedule after an enlargement.
        edits = {key: value for key, value in edits.items() if key not in SCHEDULE_KEYS}
    for request, place in ((given, ""), (edits, f" in {folder.config}")):
        asked = as_json(to_config(planned | dict(request)))
        asked["precision"] = planned["precision"] if asked["precision"] == "auto" else asked["precision"]
        first = planned | plan.given
        changes = [
            f"{key} was {first.get(key)} and is now {asked.get(key)}{place}"
            for key in request
            if key not in movable and asked.get(key) not in (planned.get(key), first.get(key))
        ]
        if changes:
            raise InputError(f"Cannot resume {folder.path}: {'; '.join(changes)}. {_REMEDY}")
    for domain in plan.config.translated_domains:
        if f"translation.{domain}" in plan.reasons:  # The run's own copies move with its folder.
            planned[f"translation.{domain}"] = str(folder.translation / domain)
    return to_config(planned | {key: value for key, value in given.items() if key in movable})


def require_same_data(plan: Plan, data: RunData, config: Config, folder: RunFolder) -> None:
    now = fingerprints(config, data)
    for key in plan.data.keys() - set(DATA_KEYS):
        if now.get(key) != plan.data[key]:
            raise InputError(f"Cannot resume {folder.path}: the files of {key} have changed. {_REMEDY}")
    for role in DATA_KEYS:
        if now.get(role) != plan.data.get(role):
            option, path = option_of(role), getattr(config, role) or config.source
            change = f"the images or labels of {option} ({path}) have changed"
            if role not in now or role not in plan.data:
                change = f"the run {'had a' if role in plan.data else 'had no'} {option}"
            raise InputError(f"Cannot resume {folder.path}: {change}. {_REMEDY}")
