"""Which settings have no effect in a run. One that the user has typed is refused, so that no run passes for another."""

from collections.abc import Collection, Iterator
from pathlib import Path

from acclimate.config import STAGES, Config, RcnnSpec
from acclimate.config.flat import KEYS, as_json, label_of
from acclimate.errors import InputError

_THRESHOLDS = ("distill.threshold", "distill.calibrate", "distill.class_thresholds")


def idle_keys(config: Config) -> dict[str, str]:
    """Each with the reason."""
    idle: dict[str, str] = {}
    for is_idle, keys, reason in _conditions(config):
        idle |= {key: reason for key in keys if is_idle and key not in idle}
    return idle


def require_effect(config: Config, typed: Collection[str]) -> None:
    values, defaults = as_json(config), as_json(Config(source=Path(), detector=type(config.detector)()))
    for key, reason in idle_keys(config).items():
        if key in typed and values.get(key) != defaults.get(key):
            raise InputError(f"{label_of(key)} would have no effect, since {reason}. Leave it out.")


def _section(name: str) -> list[str]:
    return [key for key in KEYS if key.startswith(f"{name}.")]


def _conditions(config: Config) -> Iterator[tuple[bool, Collection[str], str]]:
    distill, align, optimizer, spec = config.distill, config.align, config.optimizer, config.detector
    stages = [config.stage(stage) for stage in STAGES if config.steps_of(stage)]
    adapts = config.steps > 0 and config.uses_target
    teaches = adapts and (
        distill.enabled or config.has_own_objectives or (config.has_student and not config.uda.enabled)
    )

    for stage in STAGES:
        yield not config.steps_of(stage), _section(stage), f"the run has no {stage} steps"
        yield not config.decaying_schedules, [f"{stage}.decay_steps"], "optimizer.schedule is constant"
        is_weak_twice = config.stage(stage).source_pair == "weak" and not config.stage(stage).source_view
        yield is_weak_twice, [f"{stage}.source_pair"], f"{stage}.source_view is the weak view too"
        yield config.stage(stage).ema_rate == 0, [f"{stage}.ema_start"], f"{stage}.ema_rate is 0"
    yield not config.steps, [*_section("distill"), *_section("align")], "the run has no adapt steps"
    yield not config.burn_in_steps and config.burn_in_kind != "none", ["burn_in_kind"], "the run has no burn_in steps"
    yield not adapts, ["target_share"], "the run does not train on the target"
    yield not spec.has_training_norms, ["norm_statistics"], "the detector has no batch norms that train"
    yield not config.steps, ["norm_statistics"], "the run has no adapt steps"
    yield not teaches, ["teacher", *_section("distill")], "nothing is learned from a teacher"
    sourceless = adapts and config.target_share == 1
    yield sourceless, ["adapt.source_view", "adapt.source_pair"], "target_share leaves no source images"
    if not config.has_own_objectives:
        yield not (distill.hard or distill.soft), _THRESHOLDS, "there are no hard and no soft terms"
    for key, term in (
        ("objectness_temperature", "objectness"),
        ("class_temperature", "class"),
        ("rpn_box_threshold", "rpn_box"),
    ):
        yield term not in distill.soft, [f"distill.{key}"], f"distill.soft has no {term} term"
    yield "class" not in distill.hard, ["distill.quality_weight"], "distill.hard has no class term"

    yield align.image == "none", ["align.image_weight", "align.level"], "align.image is none"
    yield align.image == "sada", ["align.level"], "SADA looks at every level"
    yield align.instance == "none", ["align.instance_weight"], "align.instance is none"
    yield not align.image == align.instance == "sada", ["align.consistency"], "it joins SADA's two discriminators"

    views = {step for stage in stages for step in stage.source_view} | set(distill.target_view if teaches else ())
    if not config.has_own_objectives:
        yield "mask" not in views, ["augment.mask_block", "augment.mask_share"], "no view is masked"
        yield "blur" not in views, ["augment.blur_deviation"], "no view is blurred"
    yield not config.augment.multi_scale, ["augment.smallest_scale"], "augment.multi_scale is off"
    for domain in ("source", "target"):
        yield domain not in config.translated_domains, [f"translation.{domain}"], f"no {domain} view is translated"
    yield not config.uses_translation, _section("translation"), "no view is translated"
    has_folders = config.translation.source is not None or config.translation.target is not None
    yield has_folders, ["translation.steps", "translation.fid_network"], "the translated folders are given"

    yield from _conditions_of_selection(config, teaches)
    yield from _conditions_of_classifiers(config)
    yield optimizer.name != "sgd", ["optimizer.nesterov"], "the optimiser is not SGD"
    yield config.labels == "source", ["target_labels"], "it is for the oracle methods (others take --target-train)"
    yield config.target_test is None, ["evaluate_every"], "there is no --target-test to score on"
    if isinstance(spec, RcnnSpec):
        yield not spec.head_convs, ["detector.head_norm"], "detector.head_convs is 0"


def _conditions_of_selection(config: Config, teaches: bool) -> Iterator[tuple[bool, Collection[str], str]]:
    selection, scale, distill = config.selection, config.scale, config.distill
    yield not config.steps, [*_section("selection"), "target_val", "target_train"], "the run has no adapt steps"
    yield not selection.enabled, ["selection.every"], "selection.rule is last"
    yield not (selection.enabled or config.surveys), ["selection.images"], "selection.rule is last"
    yield selection.rule != "target-val", ["target_val"], f"selection.rule is {selection.rule}"
    yield not (config.steps and config.uses_target), _section("scale"), "the run does not train on the target"
    yield config.task == "classification", _section("scale"), "the model is a classifier"
    yield scale.measure, ["scale.zoom"], "scale.measure finds it"
    yield not scale.measure and scale.zoom <= 1, ["scale.largest_size"], "nothing is enlarged"
    yield distill.calibrate, ["distill.class_thresholds"], "distill.calibrate finds them"
    is_given = bool(distill.class_thresholds) and not distill.calibrate
    yield is_given, ["distill.threshold"], "distill.class_thresholds are given"
    yield not (teaches and distill.hard), ["pseudo_labels"], "distill.hard has no terms"
    yield config.pseudo_labels is None, ["distill.outside_threshold"], "there are no --pseudo-labels"


def _conditions_of_classifiers(config: Config) -> Iterator[tuple[bool, Collection[str], str]]:
    kd, adapts = config.kd, config.uda.enabled and config.steps > 0
    of_student = [f"student.{key}" for key in config.student]
    yield not adapts, [*_section("uda"), *_section("kd")], "no classifier adapts by uda.loss"
    yield adapts, ["target_share", "adapt.source_pair"], "uda.loss takes one view of as many source as target images"
    yield adapts, [key for key in of_student if ".distill." in key], "the student learns by kd.loss"
    yield not config.has_student, _section("kd"), "there is no --student"
    untaught = [
        key for key in of_student if not key.startswith(("student.model", "student.weights", "student.detector."))
    ]
    untaught += ["kd.loss", "kd.assistant", "kd.temperature", "kd.rate_factor"]
    yield config.prunes, untaught, "pruning trains no student"
    yield kd.loss not in ("kl", "ce"), ["kd.temperature"], f"kd.loss is {kd.loss}"
    yield kd.order == "kd-then-uda", ["kd.rate_factor"], "the student ends by learning from true labels"
    is_constant = adapts and kd.order != "kd-then-uda" and not config.burn_in_steps
    yield is_constant, ["student.optimizer.schedule"], "the student is taught at a constant rate"
    yield adapts and kd.order == "uda-then-kd", ["student.norm_statistics"], "the student sees only the target"
    is_soft = config.distill.enabled and not config.uses_pseudo_labels
    yield is_soft, _THRESHOLDS, "a classifier's soft labels need none"
    yield kd.order != "together", ["kd.beta"], "teacher and student do not learn together"
    yield kd.order in ("uda-then-kd", "prune"), ["kd.alpha"], "no student is taught on the source"
    unused = ["detector.max_detections", "detector.min_score", "augment.window_sides", "augment.smallest_window"]
    yield True, ["detector.has_batch_norms"], "it follows from the network"
    yield config.task == "classification", [*unused, "tile"], "the model is a classifier"
