"""The rows of a comparison: methods, and the variants that sweeps make of them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from pydantic import Field, ValidationError

from acclimate.config import Section
from acclimate.config.flat import to_config
from acclimate.config.method import method_name
from acclimate.config.presets import flatten
from acclimate.errors import InputError, did_you_mean
from acclimate.job.config_file import with_absolute_paths
from acclimate.job.methods import method_settings
from acclimate.job.settings_file import read_settings

_READY_MADE = Path(str(files("acclimate") / "presets" / "sweeps"))
_NOT_SWEPT = {
    "method": "Name the methods in --methods.",
    "seed": "Use --seed and --seeds.",
    "minutes": "--minutes bounds the whole comparison. Sweep steps instead.",
}


@dataclass(frozen=True)
class Row:
    """`changes` are the variant's settings. They beat those that all rows share. `swept` is a sweep's one key."""

    method: str
    variant: str | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)
    swept: str | None = None

    @property
    def title(self) -> str:
        name = method_name(self.method)
        return name if self.variant is None else f"{name}, {self.variant}"


@contextmanager
def naming(row: Row) -> Iterator[None]:
    """Say which variant of a sweep a mistake is in."""
    try:
        yield
    except InputError as error:
        if row.variant is None:
            raise
        raise InputError(f"{row.title}: {error}") from None


class _SweepFile(Section):
    """Each variant is `method` with `settings`, and then its own."""

    method: str
    settings: dict[str, Any] = Field(default={})
    variants: dict[str | float, dict[str, Any] | None] = Field(min_length=1)


def trains_student_alone(method: str, shared: Mapping[str, Any]) -> bool:
    """Source-only, the oracles and a classifier's plain adaptation are baselines: beside a student, of its size."""
    settings = method_settings(method, shared)
    config = to_config(settings | {"method": method})
    return not config.uses_target or (config.uda.enabled and not any(key.startswith("kd.") for key in settings))


def sweep_names() -> list[str]:
    return sorted(file.stem for file in _READY_MADE.glob("*.yaml"))


def _is_key_sweep(sweep: str) -> bool:
    return "=" in sweep and not sweep.endswith((".yaml", ".yml"))


def absolute_choice(choice: str) -> str:
    """A method or a sweep, such that it means the same from any folder."""
    return choice if _is_key_sweep(choice) else with_absolute_paths({"method": choice}, Path.cwd())["method"]


def rows_of(methods: Sequence[str], sweeps: Sequence[str]) -> list[Row]:
    """Sweeps change one thing at a time. One over a key applies to every method, and a file brings its own method."""
    by_key = [sweep for sweep in sweeps if _is_key_sweep(sweep)]
    methods = [_absolute_method(method, Path.cwd()) for method in methods]
    rows = [row for method in methods or ["auto"] for sweep in by_key for row in _rows_of_key(method, sweep)]
    rows = rows or [Row(method) for method in methods]
    rows += [row for sweep in sweeps if sweep not in by_key for row in _rows_of_file(sweep)]
    if not rows:
        raise InputError("--methods is missing. Name the methods to compare, such as aldi++ mean-teacher.")
    distinct: dict[str, Row] = {}
    for row in rows:
        if distinct.setdefault(row.title, row) != row:
            raise InputError(f"Two different rows would be called '{row.title}'. Rename one of their files.")
    return list(distinct.values())


def _rows_of_key(method: str, sweep: str) -> list[Row]:
    key, _, text = sweep.partition("=")
    key = key.strip()
    try:
        values = yaml.safe_load(f"[{text}]")
    except yaml.YAMLError, ValueError:
        values = None
    if not values or not isinstance(values, list):
        raise InputError(f"--sweep '{sweep}': write key=value,value such as distill.threshold=0.5,0.8.")
    return [
        Row(method, f"{key}={_shown(value)}", _checked({key: value}, f"--sweep '{sweep}'", Path.cwd()), key)
        for value in values
    ]


def _rows_of_file(sweep: str) -> list[Row]:
    file = _READY_MADE / f"{sweep}.yaml" if sweep in sweep_names() else Path(sweep).expanduser().absolute()
    if not file.is_file():
        raise InputError(
            f"There is no --sweep '{sweep}'.{did_you_mean(sweep, sweep_names())} Use key=value,value, a YAML file or "
            f"one of {', '.join(sweep_names())}."
        )
    try:
        content = _SweepFile.model_validate(read_settings(file))
    except ValidationError:
        raise InputError(f"{file}: a sweep names a `method`, and under `variants` the settings of each.") from None
    return [
        Row(
            _absolute_method(content.method, file.parent),
            f"{file.stem}: {name}",
            _checked(flatten(content.settings) | flatten(changes or {}), f"{file}, variant '{name}'", file.parent),
        )
        for name, changes in content.variants.items()
    ]


def _checked(changes: Mapping[str, Any], place: str, folder: Path) -> dict[str, Any]:
    changes = flatten(changes)
    try:
        for key in changes.keys() & _NOT_SWEPT:
            raise InputError(f"{key} cannot be swept. {_NOT_SWEPT[key]}")
        to_config(changes)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    return with_absolute_paths(changes, folder)


def _absolute_method(method: str, folder: Path) -> str:
    method = with_absolute_paths({"method": method}, folder)["method"]
    if "," in method and not Path(method).exists():
        raise InputError("--methods: put spaces between the names, and not commas.")
    method_settings(method, {})  # An unknown one is refused at once.
    return method


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    return value if isinstance(value, str) else json.dumps(value, default=str)
