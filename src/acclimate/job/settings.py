"""What the user asked for, kept apart from what presets and rules fill in. Keys are dotted: `augment.flip`."""

from collections.abc import Iterable, Mapping
from typing import Any

from acclimate.config import SPECS, Config, Spec
from acclimate.config.flat import as_json, to_config
from acclimate.config.presets import method_of
from acclimate.errors import InputError
from acclimate.job.methods import is_own_method, method_settings

_BURN_INS: dict[str, dict[str, Any]] = {
    "none": {"burn_in_steps": 0},
    "fixed": {"burn_in.source_view": [], "burn_in.ema_rate": 0},
    "robust": {},
}
_LEFT_OPEN = (
    ("precision", "auto"),
    ("selection.every", None),
    ("selection.images", None),
    ("scale.largest_size", None),
)


class Settings:
    """A config under construction. What is `given` beats a recipe, that beats presets, and presets beat rules.

    Of the given keys, an earlier run derived the `inherited` ones, and the user has `chosen` the others.
    """

    def __init__(self, given: Mapping[str, Any], inherited: Iterable[str] = ()) -> None:
        if "source" not in given:
            raise InputError("--source is missing. Pass the labelled images: a label file or a data set's folder.")
        self.given, self.chosen = dict(given), given.keys() - inherited
        self.reasons: dict[str, str] = {}
        self.warnings: list[str] = []
        self._fixed = {key: value for key, value in given.items() if (key, value) not in _LEFT_OPEN}
        self._derived: dict[str, Any] = {}
        self._pinned = set(given)

        self._fixed["method"] = method_of(given)
        self.of_method = method_settings(self.config.method, given)
        self.add_preset(self.of_method)
        self._yield_to_the_user()
        self._spell_out_kinds()
        self._require_true_to_name()

    def _yield_to_the_user(self) -> None:
        config = self.config
        if config.target_val is not None:
            self.settle("selection.rule", "target-val", "there are target labels to choose by")
        if config.scale.measure and ("scale.zoom" in self.given or not config.augment.multi_scale):
            self.settle("scale.measure", False, "the sizes are given")
        if config.distill.calibrate and "distill.class_thresholds" in self.given:
            self.settle("distill.calibrate", False, "the thresholds are given")

    def _spell_out_kinds(self) -> None:
        config = self.config
        if config.burn_in_kind == "none" and self.given.get("burn_in_steps") and config.burn_in_steps:
            if "burn_in_kind" in self.given:
                raise InputError("burn_in_kind=none contradicts --burn-in-steps. Leave one of them out.")
            self.overrule("burn_in_kind", "fixed", "the method has no burn-in of its own, but one is asked for")
        self.add_preset(_BURN_INS[self.config.burn_in_kind])
        if config.teacher != "ema":
            if "adapt.ema_rate" in self.given and config.adapt.ema_rate:
                raise InputError(
                    f"adapt.ema_rate would have no effect, since teacher is {config.teacher}. Leave it out."
                )
            self.settle("adapt.ema_rate", 0, "without an EMA teacher, the student is delivered")
            self._pinned.add("adapt.ema_rate")

    def _require_true_to_name(self) -> None:
        """Parts combine freely, but a method's name must still say whether it sees the target, and its labels."""
        config, named = self.config, to_config(self.of_method | {"method": self._fixed["method"]})
        method = config.method_name
        if config.uses_target != named.uses_target and not is_own_method(method):
            raise InputError(
                f"The method {method} contradicts the settings in distill, align and uda: source-only and the "
                "oracles have no terms on the target, and the others need some. Choose another --method, or mend those."
            )
        if config.labels != "source" and not method.startswith("oracle"):
            raise InputError(f"labels={config.labels} would train {method} on target labels. Use --method oracle.")
        if config.labels == "source" and method in ("oracle", "oracle-pooled"):
            raise InputError(f"The method {method} contradicts labels=source. Use --method source-only.")
        if config.labels != "source" and config.target_labels is None:
            raise InputError(f"--target-labels is missing. The method {method} trains on labelled target images.")
        needs_student = any(key.startswith("kd.") for key in self.of_method)
        if not config.has_student and (needs_student or config.student):
            needer = f"The method {method}" if needs_student else f"The setting student.{next(iter(config.student))}"
            raise InputError(f"--student is missing. {needer} needs a smaller model, such as resnet18.")
        if config.has_student and not config.uses_target:
            raise InputError(f"--student learns from a model that adapts, and {method} does not. Leave one out.")
        if config.uses_target and config.target is None:
            raise InputError("--target is missing. Pass the folder of unlabelled images to adapt to.")

    @property
    def config(self) -> Config:
        return to_config(self._derived | self._fixed)

    def add_preset(self, values: Mapping[str, Any]) -> None:
        self._fixed = {**values, **self._fixed}

    def value(self, key: str) -> Any:
        return as_json(self.config)[key]

    def add_recipe(self, values: Mapping[str, Any]) -> None:
        self._fixed |= {key: value for key, value in values.items() if key not in self._pinned}
        self._pinned |= values.keys()

    def replace_preset(self, key: str, value: Any) -> None:
        self._fixed[key] = value
        self.reasons.pop(key, None)

    def spec_of(self, preset: Mapping[str, Any]) -> type[Spec]:
        """The kind of detector that a model's preset brings."""
        family = preset["detector.family"]
        if self.given.get("detector.family", family) != family:
            raise InputError(f"detector.family follows from --model, for which it is {family}. Leave it out.")
        for key in self.of_method:
            if key.startswith("detector.") and key.removeprefix("detector.") not in SPECS[family].model_fields:
                raise InputError(f"The method {self.config.method_name} sets {key}, which a {family} does not have.")
        return SPECS[family]

    def is_open(self, key: str) -> bool:
        return key not in self._fixed

    def derive(self, key: str, value: Any, reason: str) -> None:
        if self.is_open(key):
            self._derived[key], self.reasons[key] = value, reason

    def settle(self, key: str, value: Any, reason: str) -> None:
        """Like `derive`, but over a preset, and safe from later rules."""
        if key not in self._pinned:
            self.overrule(key, value, reason)

    def overrule(self, key: str, value: Any, reason: str) -> None:
        self._fixed[key], self.reasons[key] = value, reason

    def as_single_stage(self) -> None:
        """Give all steps to one stage, unless both have a length."""
        if self.is_open("burn_in_steps") and not self.is_open("steps"):
            self._fixed["burn_in_steps"] = self._fixed.pop("steps")
        if self.config.burn_in_steps:
            self.add_preset({"steps": 0})

    def explanation(self) -> str:
        values = as_json(self.config)
        lines = (f"  {f'{key} = {values[key]}':<42} {reason}" for key, reason in self.reasons.items())
        warnings = (f"Warning: {warning}" for warning in self.warnings)
        heading = ["Derived settings (change any with --set key=value):"] if self.reasons else []
        return "\n".join([*heading, *lines, *warnings])
