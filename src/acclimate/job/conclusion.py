"""A run's summary: what was delivered, how it scores, and what the user should be warned of."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from acclimate.config import Config, StageName
from acclimate.evaluation.scores import headline
from acclimate.files import write_text
from acclimate.job.folder import RunFolder
from acclimate.job.plan import Plan
from acclimate.reporting.scored import Scored
from acclimate.reporting.summary import Delivered, Scores, Size, Summary
from acclimate.selection.wording import evidence_of, rule_of, warnings_of
from acclimate.training.log import read_log

# A model that adapts gives up a little on the source. More than this suggests that training went wrong.
_TOLERATED_SOURCE_LOSS = 5
# In each stage, fp16's loss scale starts at 2**16 and halves with every skipped step.
_USUAL_FP16_SKIPS = 2 * 16


def summarise(
    plan: Plan, scored: Mapping[str, Scored], sizes: dict[str, Size], seconds: float, folder: RunFolder
) -> Summary:
    config, choice = plan.config, plan.choice
    scores = {"source_only": Scores()}
    scores |= {name: Scores(**{role: headline(s) for role, s in of.scores.items()}) for name, of in scored.items()}
    stage: StageName = "adapt" if plan.adapted_steps else "burn_in"
    return Summary(
        method=config.method_name,
        seconds=round(seconds, 1),
        delivered=Delivered(
            stage=stage,
            step=plan.adapted_steps or plan.source_only_steps,
            rule=", ".join([_which_model(plan, stage), *_how_it_came_about(plan, stage)]),
            evidence=evidence_of(choice, plan.survey) if choice else None,
        ),
        scores=scores,
        warnings=[
            *plan.warnings,
            *warnings_of(choice, plan.survey),
            *_warnings_of_scores(config, scores["source_only"], scores["delivered"], folder),
            *_warnings_of_log(config, read_log(folder.log)),
        ],
        metric=config.metric,
        sizes=sizes,
        survey=plan.survey,
        selection=choice,
    )


def write_summary(summary: Summary, folder: RunFolder) -> None:
    """It marks the run as finished."""
    write_text(folder.summary, summary.model_dump_json(indent=2) + "\n")


def _which_model(plan: Plan, stage: StageName) -> str:
    config, is_averaged = plan.config, plan.config.stage(stage).ema_rate > 0
    if plan.choice and not plan.choice.step:
        return "the source-only model"
    if not config.has_student:
        network = "teacher" if is_averaged else "student"
        return f"the {network}" if plan.choice else f"the last {network}"
    small = "the pruned network" if config.prunes else "the small student"
    if is_averaged:
        return f"{small}, as a running average of its weights"
    return small if plan.choice else f"{small} at its last step"


def _how_it_came_about(plan: Plan, stage: StageName) -> Iterator[str]:
    """The labels that it was trained on besides the source's, and how it was chosen."""
    config = plan.config
    is_oracle, has_target_train = config.labels != "source", stage == "adapt" and config.target_train is not None
    if is_oracle:
        yield "trained on target labels as an upper bound"
    elif has_target_train:
        yield "trained on the target labels of --target-train"
    if stage == "adapt" and config.uses_outside_labels:
        yield "trained with --pseudo-labels"
    if plan.choice:
        yield rule_of(plan.choice, config.target_train is not None)
    elif not (is_oracle or has_target_train):
        yield "chosen without target labels"


def _warnings_of_scores(config: Config, before: Scores, after: Scores, folder: RunFolder) -> list[str]:
    is_for_target_alone = config.has_target_statistics or config.growth_of("adapt") > 1
    source_loss = math.inf if is_for_target_alone else _TOLERATED_SOURCE_LOSS
    return [
        f"the delivered model scores {old - new:.1f} below {folder.source_only.name} on {title}. Consider using that."
        for title, old, new, tolerated in (
            ("the target test set", before.target_test, after.target_test, 0.05),
            ("source validation", before.source_val, after.source_val, source_loss),
        )
        if old is not None and new is not None and old - new > tolerated
    ]


def _warnings_of_log(config: Config, log: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    pseudo_boxes = [entry[key] for entry in log for key in ("pseudo_boxes", "pseudo_labels") if key in entry]
    counted = config if config.distill.enabled else config.of_delivered
    if counted.uses_pseudo_labels and pseudo_boxes and not any(pseudo_boxes[len(pseudo_boxes) // 2 :]):
        yield (
            f"late in adaptation the teacher scored nothing on the target above {counted.distill.lowest_threshold}."
            " If those images show the classes, train for longer or check that they resemble the source."
        )
    skipped = sum(entry.get("skipped", False) for entry in log)
    if skipped > (_USUAL_FP16_SKIPS + 0.01 * len(log) if config.precision == "fp16" else 0):
        yield f"{skipped} of {len(log)} steps were skipped as not finite. Try a lower optimizer.learning_rate."
