"""One comparison, from its request to its tables."""

from dataclasses import replace
from functools import partial

from acclimate.comparison.budget import fit_lengths
from acclimate.comparison.collect import collect
from acclimate.comparison.drafts import drafts_of, usual_lengths
from acclimate.comparison.folder import Record
from acclimate.comparison.plan import make_plan, require_effects, require_startable
from acclimate.comparison.plot import write_plot
from acclimate.comparison.request import Request
from acclimate.comparison.tables import Comparison
from acclimate.comparison.training import Training
from acclimate.errors import AcclimateError, InputError
from acclimate.terminal import notify
from acclimate.training.world import launched_place


def run_comparison(request: Request) -> Comparison:
    """Nothing in the folder changes until all the input has passed its checks."""
    if launched_place() is not None:
        raise InputError("compare starts the processes of each run itself. Start it once, with --devices.")
    folder = request.folder
    if request.overwrite:
        folder.require_spared(v for row in request.rows for v in (request.shared | dict(row.changes)).values())
    record = None if request.overwrite else folder.read_record()
    drafts = drafts_of(request)
    plan_for = partial(make_plan, request, drafts)

    lengths = usual_lengths(request, drafts[0])
    if record:  # They may have come from --minutes, which would give others now.
        lengths = record.lengths.model_copy(update={key: steps for key, steps in lengths if key in request.shared})
    require_effects(request, drafts, lengths)
    plan = plan_for(lengths)
    if record:
        folder.require_unchanged(record, plan.identities())
    require_startable([run for run, _ in plan.runs().values()])
    if request.minutes and not record:
        lengths = fit_lengths(request, lengths, plan_for)
        plan = plan_for(lengths)

    with folder.locked():
        if request.overwrite:
            folder.clear()
        trained = (record.trained if record else {}) | plan.identities()
        folder.write_record(Record(choices=request.choices, shared=request.shared, lengths=lengths, trained=trained))
        training = Training(request, plan)
        try:
            for _ in training.carry_out():
                collect(plan, folder, training.failures).write(folder)
        finally:
            comparison = collect(plan, folder, training.failures)
            if training.ran_out_of_time:
                advice = "--minutes ended the comparison early. The same command goes on where it stopped."
                comparison = replace(comparison, warnings=[*comparison.warnings, advice])
            comparison.write(folder)
            write_plot(comparison, folder.plot)
    if training.failures and not any(line.seeds for line in comparison.lines):
        raise AcclimateError(f"No method got a score. The first run to fail: {next(iter(training.failures.values()))}")
    notify(f"\nThe tables, the plot and the runs are in {folder.path}")
    return comparison
