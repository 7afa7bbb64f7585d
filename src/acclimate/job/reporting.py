"""The report at the end of a run, from what the run has at hand, and the time that it takes."""

from collections.abc import Mapping

from acclimate.config import Config
from acclimate.config.flat import as_json
from acclimate.data.run_data import RunData
from acclimate.files import write_text
from acclimate.job.folder import RunFolder
from acclimate.job.plan import Plan
from acclimate.reporting.curves import make_curves, whole_entries
from acclimate.reporting.evidence import Evidence, evidence_in, printable
from acclimate.reporting.gathering import fill
from acclimate.reporting.material import Material
from acclimate.reporting.outcome import Outcome
from acclimate.reporting.rendering import render
from acclimate.reporting.scored import Scored
from acclimate.reporting.summary import Summary
from acclimate.terminal import notify
from acclimate.training.feed import Feed

_FEWEST_SAMPLED = 4
_MOST_SAMPLED = {"detection": 16, "classification": 48}
# This keeps the report to about a fiftieth of the training's time, with any model.
_TRAINED_IMAGES_A_SAMPLED_ONE = 100
# Two models each make the examples, the source's features and the target's. The teacher also labels a few views.
_PASSES_A_SAMPLED_IMAGE, _OTHER_PASSES = 6, 6
_WRITING_SECONDS = 1


def report_seconds(config: Config, steps: float, image_seconds: float) -> float:
    """An estimate for a run of about that many steps, whose model takes `image_seconds` to predict on an image."""
    sample = _sample_size(config, config.batch_size * steps)
    return _WRITING_SECONDS + (_PASSES_A_SAMPLED_IMAGE * sample + _OTHER_PASSES) * image_seconds


def _sample_size(config: Config, trained_images: float) -> int:
    affordable = int(trained_images / _TRAINED_IMAGES_A_SAMPLED_ONE)
    return min(max(affordable, _FEWEST_SAMPLED), _MOST_SAMPLED[config.task])


def write_report(
    folder: RunFolder,
    plan: Plan,
    summary: Summary,
    data: RunData,
    feed: Feed,
    scored: Mapping[str, Scored],
    illustrated: bool,
) -> None:
    """The run has finished by now, so a failure here is only told."""
    try:
        config, delivered = plan.config, summary.delivered
        sets = {role: of for role in ("source", "source_val", "target", "target_test") if (of := getattr(data, role))}
        models = {name: of for name, of in scored.items() if name != "source_only" or delivered.stage == "adapt"}
        sample = _sample_size(config, config.batch_size * (config.burn_in_steps + config.steps))
        evidence = Evidence(stage=delivered.stage, step=delivered.step, derived=derived_settings(plan))
        evidence.curves = make_curves(whole_entries(folder.log), [category.name for category in plan.model.classes])
        material = Material(config, models, sets, feed, sample, image_facts=data.image_facts)
        gaps = fill(evidence, material, illustrated)
        write_page(folder, Outcome(config, summary, evidence, summary.warnings, gaps, illustrated))
    except Exception as error:
        gaps = [f"Writing it failed: {error!r}"]
    if gaps:
        notify(f"The run has finished, but its report is not whole. {' '.join(gaps)}")
        notify(f"`acclimate report {folder.path}` tries again.")


def restate_report(folder: RunFolder, config: Config, summary: Summary) -> None:
    """The same page, for a summary that has gained a score."""
    if evidence := evidence_in(folder.report):
        write_page(folder, Outcome(config, summary, evidence, summary.warnings, []))


def derived_settings(plan: Plan) -> list[tuple[str, str, str]]:
    values = as_json(plan.config)
    return [(key, printable(values[key]), printable(reason)) for key, reason in plan.reasons.items()]


def write_page(folder: RunFolder, outcome: Outcome) -> None:
    write_text(folder.report, render(outcome, folder.path.resolve().name))
