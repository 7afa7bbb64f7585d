"""The end of a run: score its two models, and write the summary and the report."""

from pathlib import Path

from acclimate.config import Config, StageName
from acclimate.config.flat import as_json
from acclimate.data.run_data import RunData
from acclimate.deploy.model import Model
from acclimate.files import write_text
from acclimate.job.folder import Plan, RunFolder
from acclimate.job.scoring import score_model
from acclimate.job.start import is_trained
from acclimate.models.store import load_model
from acclimate.reporting.page import render_page
from acclimate.reporting.summary import Delivered, Scores, Summary
from acclimate.training.log import read_log
from acclimate.training.world import World

# A model that adapts gives up a little on the source. More than this suggests that training went wrong.
_TOLERATED_SOURCE_LOSS = 5
# In each stage, fp16's loss scale starts at 2**16 and halves with every skipped step.
_USUAL_FP16_SKIPS = 2 * 16


def score_models(
    config: Config, folder: RunFolder, data: RunData, world: World, scores_start: bool
) -> dict[str, Scores]:
    """The saved files are what is scored, just as `acclimate evaluate` would score them."""

    def scores_of(file: Path) -> Scores:
        model = Model(world.from_leader(lambda: load_model(file)), world.device)
        sets = {"source_val": data.source_val, "target_test": data.target_test}
        scores = {
            role: score_model(model, truth, world, f"Scoring {file.name} on {role}").ap50
            for role, truth in sets.items()
            if truth is not None
        }
        return Scores(**scores)

    # Without a burn-in, a named model has not learned the classes yet, and its score would flatter any method.
    has_learned = config.burn_in_steps > 0 or is_trained(config)
    before = scores_of(folder.source_only) if has_learned and (scores_start or not config.steps) else Scores()
    return {"source_only": before, "delivered": scores_of(folder.model) if config.steps else before}


def summarise(plan: Plan, scores: dict[str, Scores], seconds: float, folder: RunFolder) -> Summary:
    config, log, before, after = plan.config, read_log(folder.log), scores["source_only"], scores["delivered"]
    warnings = plan.warnings + [
        f"the delivered model scores {old - new:.1f} below {folder.source_only.name} on {title}. Consider using that."
        for title, old, new, tolerated in (
            ("the target test set", before.target_test, after.target_test, 0.05),
            ("source validation", before.source_val, after.source_val, _TOLERATED_SOURCE_LOSS),
        )
        if old is not None and new is not None and old - new > tolerated
    ]
    pseudo_boxes = [entry["pseudo_boxes"] for entry in log if "pseudo_boxes" in entry]
    if pseudo_boxes and not any(pseudo_boxes[len(pseudo_boxes) // 2 :]):
        warnings.append(
            f"late in adaptation the teacher scored nothing on the target above {config.distill.threshold}."
            " If those images hold objects, train for longer or check that they resemble the source."
        )
    skipped = sum(entry.get("skipped", False) for entry in log)
    if skipped > (_USUAL_FP16_SKIPS + 0.01 * len(log) if config.precision == "fp16" else 0):
        warnings.append(
            f"{skipped} of {len(log)} steps were skipped as not finite. Try a lower optimizer.learning_rate."
        )
    stage: StageName = "adapt" if config.steps else "burn_in"
    rule = f"the last {'teacher' if config.stage(stage).ema_rate else 'student'}, " + (
        "chosen without target labels" if config.labels == "source" else "trained on target labels as an upper bound"
    )
    delivered = Delivered.model_validate({"stage": stage, "step": config.steps or config.burn_in_steps, "rule": rule})
    return Summary(
        method=config.method_name, seconds=round(seconds, 1), delivered=delivered, scores=scores, warnings=warnings
    )


def write_results(summary: Summary, plan: Plan, folder: RunFolder) -> None:
    """The summary comes last, and so marks the run as finished."""
    values = as_json(plan.config)
    derived = [(key, values[key], reason) for key, reason in plan.reasons.items()]
    write_text(folder.report, render_page(summary, read_log(folder.log), derived))
    write_text(folder.summary, summary.model_dump_json(indent=2) + "\n")
