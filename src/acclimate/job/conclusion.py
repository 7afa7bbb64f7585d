"""The end of a run: score its models, and write the summary."""

import math
from functools import partial
from pathlib import Path

from acclimate.config import StageName
from acclimate.data.records import LabelledSet
from acclimate.data.run_data import RunData
from acclimate.deploy.model import Model
from acclimate.evaluation.detection import best_threshold
from acclimate.files import write_text
from acclimate.job.folder import Plan, RunFolder
from acclimate.job.scoring import score_model
from acclimate.job.start import has_source_only_model
from acclimate.models.store import load_model, rewrite_info
from acclimate.reporting.scored import Scored, headline
from acclimate.reporting.summary import Delivered, Scores, Size, Summary
from acclimate.selection.wording import evidence_of, rule_of, warnings_of
from acclimate.training.log import read_log
from acclimate.training.world import World

# A model that adapts gives up a little on the source. More than this suggests that training went wrong.
_TOLERATED_SOURCE_LOSS = 5
# In each stage, fp16's loss scale starts at 2**16 and halves with every skipped step.
_USUAL_FP16_SKIPS = 2 * 16


def score_models(plan: Plan, folder: RunFolder, data: RunData, world: World, scores_start: bool) -> dict[str, Scored]:
    """The saved files are what is scored, just as `acclimate evaluate` would score them."""
    config, is_adapted = plan.config, plan.adapted_steps > 0
    has_start = not is_adapted or (scores_start and has_source_only_model(config))
    files = {"source_only": folder.source_only} if has_start else {}
    files |= {"delivered": folder.model} if is_adapted else {}
    files |= {"teacher": folder.teacher} if config.has_student else {}
    scored = {name: _score_file(file, data, world) for name, file in files.items()}
    if not is_adapted:
        scored["delivered"], files["delivered"] = scored["source_only"], folder.model
    if data.source_val is not None and config.task == "detection":
        for name, file in files.items():
            world.from_leader(partial(_store_threshold, scored[name], data.source_val, file))
    return scored


def _score_file(file: Path, data: RunData, world: World) -> Scored:
    scored = Scored(Model(world.from_leader(lambda: load_model(file)), world.device), {}, {})
    for role, truth in {"source_val": data.source_val, "target_test": data.target_test}.items():
        if truth is not None:
            title = f"Scoring {file.name} on {role}"
            scored.found[role], scored.scores[role] = score_model(scored.model, truth, world, title)
    return scored


def _store_threshold(scored: Scored, truth: LabelledSet, file: Path) -> None:
    scored.model.info = rewrite_info(file, threshold=best_threshold(truth, scored.found["source_val"]))


def summarise(
    plan: Plan, scored: dict[str, Scored], sizes: dict[str, Size], seconds: float, folder: RunFolder
) -> Summary:
    scores = {"source_only": Scores()}
    scores |= {name: Scores(**{role: headline(s) for role, s in of.scores.items()}) for name, of in scored.items()}
    config, log, before, after = plan.config, read_log(folder.log), scores["source_only"], scores["delivered"]
    is_for_target_alone = config.has_target_statistics or config.growth_of("adapt") > 1
    source_loss = math.inf if is_for_target_alone else _TOLERATED_SOURCE_LOSS
    warnings = plan.warnings + warnings_of(plan.choice, plan.survey)
    warnings += [
        f"the delivered model scores {old - new:.1f} below {folder.source_only.name} on {title}. Consider using that."
        for title, old, new, tolerated in (
            ("the target test set", before.target_test, after.target_test, 0.05),
            ("source validation", before.source_val, after.source_val, source_loss),
        )
        if old is not None and new is not None and old - new > tolerated
    ]
    pseudo_boxes = [entry[key] for entry in log for key in ("pseudo_boxes", "pseudo_labels") if key in entry]
    counted = config if config.distill.enabled else config.of_delivered
    if counted.uses_pseudo_labels and pseudo_boxes and not any(pseudo_boxes[len(pseudo_boxes) // 2 :]):
        threshold = counted.distill.lowest_threshold
        warnings.append(
            f"late in adaptation the teacher scored nothing on the target above {threshold}."
            " If those images show the classes, train for longer or check that they resemble the source."
        )
    skipped = sum(entry.get("skipped", False) for entry in log)
    if skipped > (_USUAL_FP16_SKIPS + 0.01 * len(log) if config.precision == "fp16" else 0):
        warnings.append(
            f"{skipped} of {len(log)} steps were skipped as not finite. Try a lower optimizer.learning_rate."
        )
    return Summary(
        method=config.method_name,
        seconds=round(seconds, 1),
        delivered=_delivered(plan),
        scores=scores,
        warnings=warnings,
        metric=config.metric,
        sizes=sizes,
        survey=plan.survey,
        selection=plan.choice,
    )


def _delivered(plan: Plan) -> Delivered:
    config, choice = plan.config, plan.choice
    stage: StageName = "adapt" if plan.adapted_steps else "burn_in"
    averaged = config.stage(stage).ema_rate > 0
    which = f"the {'' if choice else 'last '}{'teacher' if averaged else 'student'}"
    if choice and not choice.step:
        which = "the source-only model"
    elif config.has_student:
        which = "the pruned network" if config.prunes else "the small student"
        which += ", as a running average of its weights" if averaged else "" if choice else " at its last step"
    how = [rule_of(choice, config.target_train is not None) if choice else "chosen without target labels"]
    if config.labels != "source":
        how = ["trained on target labels as an upper bound", *(how if choice else [])]
    elif stage == "adapt":
        how = ["trained with --pseudo-labels"] * config.uses_outside_labels + how
        how = (
            ["trained on the target labels of --target-train", *(how if choice else ())] if config.target_train else how
        )
    return Delivered(
        stage=stage,
        step=plan.adapted_steps or plan.source_only_steps,
        rule=", ".join([which, *how]),
        evidence=evidence_of(choice, plan.survey) if choice else None,
    )


def write_summary(summary: Summary, folder: RunFolder) -> None:
    """It marks the run as finished."""
    write_text(folder.summary, summary.model_dump_json(indent=2) + "\n")
