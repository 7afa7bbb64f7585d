"""From the run folders, as far as they have got, to the comparison's results."""

from collections.abc import Mapping
from itertools import accumulate

from acclimate.comparison.folder import ComparisonFolder
from acclimate.comparison.plan import Entry, Plan
from acclimate.comparison.results import Result, convergence, line_of
from acclimate.comparison.runs import Run
from acclimate.comparison.tables import LAST_MODEL, Comparison
from acclimate.data.messages import some
from acclimate.job.folder import RunFolder
from acclimate.reporting.summary import Summary
from acclimate.training.log import read_log

_ORACLES = {"target": "the labelled target images", "pooled": "the labelled images of both domains"}
_EARLIER = {"label-free": "also without them", "target-val": "by the target labels of target_val"}
_SUBJECTS = {"method": "the run", "twin": "the twin", "oracle": "the oracle"}


def _summary(folder: ComparisonFolder, run: Run) -> Summary | None:
    place = RunFolder(folder.runs / run.name)
    return place.read_summary() if place.is_finished() else None


def collect(plan: Plan, folder: ComparisonFolder, failures: Mapping[str, str]) -> Comparison:
    """`failures` has the message of each run that failed, by its name."""
    rows: dict[str, list[Result]] = {}
    titles_by_run: dict[str, list[str]] = {}
    for entry in plan.entries:
        rows.setdefault(entry.row.title, []).append(_result(entry, folder, failures))
        titles_by_run.setdefault(entry.last["method"].name, []).append(entry.row.title)
    oracle = next((entry.last["oracle"] for entry in plan.entries if "oracle" in entry.last), None)
    warnings = _warnings_of_runs(plan, folder)
    same = (" and ".join(f"'{title}'" for title in titles) for titles in titles_by_run.values() if len(titles) > 1)
    warnings += [f"{titles} have the same settings, and share their runs." for titles in dict.fromkeys(same)]
    configs = [entry.last["method"].whole for entry in plan.entries]
    return Comparison(
        results=[result for results in rows.values() for result in results],
        lines=[line_of(title, results) for title, results in rows.items()],
        oracle=None if oracle is None else _ORACLES[oracle.config.labels],
        warnings=warnings,
        metric=configs[0].metric,
        has_students=any(config.has_student for config in configs),
        selection=_selection(plan),
    )


def _selection(plan: Plan) -> str:
    rules = {entry.row.title: entry.last["method"].whole.selection.rule for entry in plan.entries}
    exceptions = [
        f"but {some(titles, len(titles))} may deliver an earlier one, {how}"
        for rule, how in _EARLIER.items()
        if (titles := [title for title, own in rules.items() if own == rule])
    ]
    return ", ".join([LAST_MODEL, *exceptions])


def _warnings_of_runs(plan: Plan, folder: ComparisonFolder) -> list[str]:
    titles: dict[str, list[str]] = {}
    for run, title in plan.runs().values():
        if (summary := _summary(folder, run)) and (planned := RunFolder(folder.runs / run.name).read_plan()):
            layouts = [
                f"{key} was {was} and is now {now}, which matters to dropout and to batch norms that train."
                for key in ("devices", "micro_batch_size")
                if (was := getattr(planned.config, key)) != (now := getattr(run.config, key))
            ]
            for warning in summary.warnings + layouts:
                titles.setdefault(warning, []).append(f"'{title}'")
    return [f"in {some(runs)}: {warning}" for warning, runs in titles.items()]


def _result(entry: Entry, folder: ComparisonFolder, failures: Mapping[str, str]) -> Result:
    method = entry.last["method"]
    summaries = {run.name: _summary(folder, run) for last in entry.last.values() for run in last.needed}

    def score(run: Run | None, on: str = "target_test") -> float | None:
        summary = run and summaries[run.name]
        return getattr(summary.scores["delivered"], on) if summary else None

    problems = []
    for role, last in entry.last.items():
        if summaries[last.name] is None:
            failure = next((failures[run.name] for run in last.needed if run.name in failures), None)
            problems.append(f"{_SUBJECTS[role]} " + (f"failed: {failure}" if failure else "has not finished."))

    is_whole = all(summaries[run.name] for run in method.chain)
    logs = [read_log(RunFolder(folder.runs / run.name).log) if is_whole else [] for run in method.chain]
    log = [step for of_run in logs for step in of_run]
    taught = (
        read_log(RunFolder(folder.runs / method.teacher_before.name).log) if is_whole and method.teacher_before else []
    )
    counts = accumulate(map(len, logs))  # A run that selects may have stopped early.
    ends = {count: score(run) or 0 for count, run in zip(counts, method.chain, strict=True)}
    return Result(
        method=method.whole.method_name,
        variant=entry.row.variant,
        seed=entry.seed,
        target_test=score(method),
        twin=score(entry.last["twin"]),
        oracle=score(entry.last.get("oracle")),
        source_val=score(method, "source_val"),
        after_burn_in=score(method.before),
        burn_in_steps=method.whole.burn_in_steps,
        steps=method.whole.steps,
        training_seconds=round(sum(step["seconds"] for step in log + taught), 2) if is_whole else None,
        convergence=convergence(log, ends),
        problems=problems,
        runs={role: f"{folder.runs.name}/{last.name}" for role, last in entry.last.items()},
    )
