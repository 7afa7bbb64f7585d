"""All the runs of a comparison, and the checks that come before the first of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from acclimate.comparison.drafts import Draft
from acclimate.comparison.folder import Lengths
from acclimate.comparison.request import Request
from acclimate.comparison.rows import Row, naming
from acclimate.comparison.runs import Run, last_run
from acclimate.comparison.twins import twin_of
from acclimate.config import LAYOUT_KEYS, STEP_KEYS, Config
from acclimate.config.flat import DATA_KEYS, as_json, label_of, to_config
from acclimate.errors import InputError
from acclimate.job.effects import idle_keys, require_effect
from acclimate.job.networks import starting_models
from acclimate.job.start import stored_start
from acclimate.job.supply import build_feed
from acclimate.job.workable import require_objectives, require_workable
from acclimate.models.store import StoredModel

_ALWAYS_WELCOME = {*DATA_KEYS, *STEP_KEYS.values(), "seed", "student.model"}


@dataclass(frozen=True)
class Entry:
    """A row with one seed. `last` has the last run of the `method`, of its `twin` and perhaps of its `oracle`."""

    row: Row
    seed: int
    last: dict[str, Run]


@dataclass(frozen=True)
class Plan:
    entries: list[Entry]
    evaluations: int

    def runs(self) -> dict[str, tuple[Run, str]]:
        """Each distinct run by its name, with a title for it, in the order of training."""
        runs: dict[str, tuple[Run, str]] = {}
        for entry in self.entries:
            for role, last in entry.last.items():
                for run in last.needed:
                    parts = (
                        [role] * (role != "method")
                        + ["teacher"] * (run is last.teacher_before)
                        + ["burn-in"] * (run.stage == "burn_in")
                    )
                    runs.setdefault(run.name, (run, ", ".join([entry.row.title, *parts, f"seed {entry.seed}"])))
        return runs

    def intervals(self) -> dict[str, int | None]:
        """How often runs are scored on the way. Only the methods' last ones are."""
        runs = (entry.last["method"] for entry in self.entries)
        return {run.name: run.evaluation_interval(self.evaluations) for run in runs}

    def identities(self) -> dict[str, dict[str, Any]]:
        return {
            f"{entry.row.title}, seed {entry.seed}" + ("" if role == "method" else f", {last.config.method}"): {
                key: value for run in last.chain for key, value in run.identity.items() if not key.endswith("burn-in")
            }
            | {key: getattr(last.whole, key) for key in STEP_KEYS.values()}
            for entry in self.entries
            for role, last in entry.last.items()
            if role != "twin"
        }


def make_plan(request: Request, drafts: Sequence[Draft], lengths: Lengths) -> Plan:
    entries: dict[tuple[str, int], Entry] = {}
    for draft in drafts:
        config, row = draft.config(lengths), draft.row
        configs = {"method": config, "twin": to_config(twin_of(config, "source"))}
        if config.target_labels is not None:
            configs["oracle"] = to_config(twin_of(config, request.choices.oracle or "target"))
        for each in configs.values():
            require_workable(each, draft.world)
        if row.swept and _why_idle(row.swept, draft, config):
            row = Row(row.method)
        kept = LAYOUT_KEYS & row.changes.keys()
        last = {role: last_run(each, draft.inputs, kept) for role, each in configs.items()}
        entries.setdefault((row.title, config.seed), Entry(row, config.seed, last))
    return Plan(list(entries.values()), request.choices.evaluations)


def require_effects(request: Request, drafts: Sequence[Draft], lengths: Lengths) -> None:
    """A shared or a swept setting goes to the rows on which it has an effect, and there must be one."""
    configs = {draft: draft.config(lengths) for draft in drafts[: len(request.rows)]}
    defaults = as_json(Config(source=configs[drafts[0]].source))
    for key in sorted(request.typed & request.shared.keys() - _ALWAYS_WELCOME):
        reasons = [
            "a sweep replaces it" if key in draft.row.changes else _why_idle(key, draft, config)
            for draft, config in configs.items()
        ]
        if all(reasons) and request.shared[key] != defaults.get(key):
            raise InputError(f"{label_of(key)} would have no effect on any row, since {reasons[0]}. Leave it out.")
    for key in dict.fromkeys(row.swept for row in request.rows if row.swept):
        reasons = [_why_idle(key, draft, config) for draft, config in configs.items() if draft.row.swept == key]
        if all(reasons):
            raise InputError(f"--sweep {key} would have no effect, since {reasons[0]}. Leave it out.")
    for draft, config in configs.items():
        with naming(draft.row):
            require_effect(config, () if draft.row.swept else draft.row.changes)


def _why_idle(key: str, draft: Draft, config: Config) -> str | None:
    return idle_keys(config).get(key) or (None if key in draft.settings.given else "the method has no use for it")


def require_startable(runs: Sequence[Run]) -> None:
    """Find what only the start of a run would: missing weights, unknown classes, gaps in a translation."""
    models: dict[str, list[StoredModel]] = {}
    for run in runs:
        config, data = run.config, run.inputs.data
        if config.devices > 1 and config.device != "cpu" and config.devices > torch.cuda.device_count() > 0:
            raise InputError(f"--devices {config.devices}: PyTorch sees {torch.cuda.device_count()} GPUs here.")
        model = config.model_dump_json(include={"model", "weights", "detector", "student", "kd", "source", "class_map"})
        if model not in models:
            models = {model: starting_models(config, data.source, stored_start(config))}  # One at a time, for memory.
        require_objectives(config, models[model])
        if run.translation is None:
            build_feed(config, data, models[model][0].info.classes)
        elif data.target is None:
            raise InputError("--target is missing. Pass the folder of unlabelled images to translate to.")
