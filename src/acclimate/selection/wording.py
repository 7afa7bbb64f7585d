"""Which model was delivered, by which rule, and how strong the evidence is."""

from acclimate.data.messages import count, quoted
from acclimate.selection.records import Choice, Survey

_FEW_IMAGES = 30
_WEAK_RESEMBLANCE = 0.25
_MEASURE_IT = "To measure it, label a few dozen target images and pass them as --target-val."


def rule_of(choice: Choice, has_trained_on_target_labels: bool) -> str:
    """It follows the name of the model."""
    among = f"among {count(len(choice.checks), 'candidate')}"
    unlabelled = f"chosen without {'further' if has_trained_on_target_labels else 'target'} labels {among}"
    return {
        "agreement": f"{unlabelled}, by what each kept and how well it agrees with the others",
        "consensus": f"{unlabelled}, by how well each agrees with the others",
        "source_val": f"{unlabelled}, by its score on the source",
        "target_val": f"chosen {among} on the target labels of --target-val",
        "nothing": "since the target gave nothing to adapt to",
    }[choice.basis]


def evidence_of(choice: Choice, survey: Survey | None) -> str:
    if choice.basis == "nothing":
        return "None: the model was not adapted."
    start, own = choice.checks[0], next(check for check in choice.checks if check.step == choice.step)
    if choice.basis == "target_val":
        strength = "Measured, but on few images" if choice.target_val_images < _FEW_IMAGES else "Measured"
        before = f", and {start.target_val:.1f} before adaptation" if own.step else ""
        return (
            f"{strength}: it scores {own.target_val:.1f} on the {count(choice.target_val_images, 'image')} of "
            f"--target-val{before}. They also chose it, so on other images it may score less."
        )
    if not own.step:
        return f"Indirect: no adapted candidate did as well. {_MEASURE_IT}"
    if choice.basis == "source_val":
        why = "the target cannot be told from the source, whose score stands in for it"
        if survey is None or survey.finding != "same":
            why = "the model before adaptation was too weak or too unsure to judge the target by"
        scores = f"{own.source_val:.1f} on a sample of the source, and {start.source_val:.1f} before adaptation"
        return f"Weak: {why}. It scores {scores}. {_MEASURE_IT}"
    if own.doubt:
        return f"Weak: {own.doubt}, which is right only if the other labels that it was taught are. {_MEASURE_IT}"
    is_weak = survey is not None and (survey.resemblance or 0) < _WEAK_RESEMBLANCE
    if own.kept is None:
        return f"Weak: the source-only model was too unsure on the target to check this one against. {_MEASURE_IT}"
    return (
        f"{'Weak and indirect' if is_weak else 'Indirect'}: on a sample of the target it keeps {own.kept:.0f}% of the "
        f"source-only model's sure answers. That speaks against harm, but does not prove a gain. {_MEASURE_IT}"
    )


def warnings_of(choice: Choice | None, survey: Survey | None) -> list[str]:
    warnings = []
    if survey is not None and survey.finding == "unrelated":
        remedy = "The source-only model is delivered. If they do show them, adapt with --target-val or --target-train."
        outcome = "Adaptation went ahead all the same." if survey.adapts else remedy
        warnings.append(
            f"the target seems unrelated to the source: the source-only model is sure of {survey.resemblance:.0%} as "
            f"much there as on the source. Check that its images show the source's classes. {outcome}"
        )
    elif survey is not None and survey.finding == "copies":
        outcome = "" if survey.adapts else " There is nothing to adapt to, and the source-only model is delivered."
        warnings.append(f"the target is the same as the source: its images are copies. Check --target.{outcome}")
    elif survey is not None and survey.finding == "same":
        warnings.append("no shift was found: the target looks the same as the source, so expect little gain.")
    if choice is None or choice.basis == "nothing":
        return warnings
    if survey is not None and survey.faint_classes and choice.step:
        warnings.append(
            f"the source-only model seldom found {quoted(survey.faint_classes)} on the target, so less sure boxes were "
            "taught too. If the target has none, expect false boxes: --set distill.calibrate=false avoids them."
        )
    last = choice.checks[-1]
    early = "" if choice.step else " It trained for less than the whole run, so `acclimate train` may do better."
    if last.fault:
        what = f"was stopped at step {last.step}" if choice.stopped else "went wrong by its last step"
        back = f"The model of step {choice.step}" if choice.step else "The source-only model"
        warnings.append(f"adaptation {what}: {last.fault}. {back} is delivered.{early}")
    elif not choice.step:
        warnings.append(f"adaptation showed no sign of a gain, so the source-only model is delivered.{early}")
    return warnings
