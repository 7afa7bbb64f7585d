"""A comparison as text, Markdown, CSV and JSON. Titles and problems are users' text, and stay text in each."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from acclimate.comparison.folder import ComparisonFolder
from acclimate.comparison.results import CONVERGED_SHARE, LEAST_GAP, Line, Result, Spread
from acclimate.files import write_text

LAST_MODEL = "the last model of each run, chosen without target labels"
_SPREADS = ("target_test", "twin", "gain", "oracle", "convergence_seconds")


@dataclass(frozen=True)
class Comparison:
    """`results` is `results.json`, and `lines` is the table. `oracle` says in words what the oracles trained on.

    `has_students` says whether the scores are those of smaller models.
    """

    results: list[Result]
    lines: list[Line]
    oracle: str | None
    warnings: list[str]
    metric: str = "AP50"
    has_students: bool = False
    selection: str = LAST_MODEL

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """So that code written for `results.json` works on this too."""
        return map(asdict, self.results)

    def cells(self) -> list[list[str]]:
        """With the heading first."""
        heading = ["Method", "Seeds", "Steps", self.metric, "Twin", "Gain", "Oracle", "Gap closed", "Converged, s"]
        return [heading, *map(_cells, self.lines)]

    def notes(self) -> list[str]:
        oracle = (
            f"The oracle is the twin, trained on {self.oracle}. The share of the gap is left out unless the oracle "
            f"leads the twin by {LEAST_GAP:g} {self.metric} and by two standard errors."
        )
        of_students = (
            "Every score is that of the student. Twins and oracles train it alone, without a teacher."
            + (self.metric == "top-1") * " So do mmd, dann and adabn, and tcp prunes the teacher to its FLOPs."
        )
        return [
            f"{self.metric} on the target test set, as mean ± standard deviation over seeds. "
            f"Selection: {self.selection}.",
            "The twin is the same training without target images. The gain is taken seed by seed.",
            *([of_students] if self.has_students else []),
            oracle if self.oracle else "Oracles need --target-labels.",
            f"Converged: the training time, burn-in included, until the score was first seen at "
            f"{CONVERGED_SHARE:.0%} of its final value. In brackets is its resolution: the longest time since "
            "the score before.",
            *(f"{line.title}, {problem}" for line in self.lines for problem in line.problems),
            *(f"Warning: {warning}" for warning in self.warnings),
        ]

    def text(self) -> str:
        rows = self.cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]) for row in rows
        ]
        return "\n".join([*table, "", *self.notes()])

    def markdown(self) -> str:
        heading, *rows = (f"| {' | '.join([_escaped(row[0]), *row[1:]])} |" for row in self.cells())
        rule = "|---|" + "---:|" * (len(self.cells()[0]) - 1)
        return "\n".join([heading, rule, *rows, "", *(f"- {_escaped(note)}" for note in self.notes()), ""])

    def csv(self) -> str:
        rows = [_record(line, self.selection) for line in self.lines]
        text = io.StringIO()
        writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)
        return text.getvalue()

    def write(self, folder: ComparisonFolder) -> None:
        rows = [_record(line, self.selection) for line in self.lines]
        table = {"selection": self.selection, "rows": rows, "notes": self.notes()}
        write_text(folder.results, json.dumps(list(self), indent=2) + "\n")
        write_text(folder.json, json.dumps(table, indent=2) + "\n")
        write_text(folder.markdown, self.markdown())
        write_text(folder.csv, self.csv())


def spread_text(spread: Spread | None, form: str = ".1f") -> str:
    if spread is None:
        return "-"
    return f"{spread.mean:{form}}" + ("" if spread.sd is None else f" ± {spread.sd:{form.lstrip('+')}}")


def missing_text(line: Line) -> str:
    return "failed" if any("the run failed" in problem for problem in line.problems) else "not finished"


def _cells(line: Line) -> list[str]:
    converged = spread_text(line.convergence_seconds, ",.0f")
    return [
        " ".join(line.title.split()),
        str(line.seeds),
        f"{line.steps:,}",
        spread_text(line.target_test) if line.seeds else missing_text(line),
        spread_text(line.twin),
        spread_text(line.gain, "+.1f"),
        spread_text(line.oracle),
        "-" if line.gap_closed is None else f"{line.gap_closed:.0%}",
        converged if line.resolution_seconds is None else f"{converged} ({line.resolution_seconds:,.0f})",
    ]


def _record(line: Line, selection: str) -> dict[str, Any]:
    record: dict[str, Any] = {"method": line.title, "seeds": line.seeds, "steps": line.steps}
    for name in _SPREADS:
        spread = getattr(line, name)
        record |= {name: spread and spread.mean, f"{name}_sd": spread and spread.sd}
    record |= {"resolution_seconds": line.resolution_seconds, "gap_closed": line.gap_closed}
    record = {name: round(value, 4) if isinstance(value, float) else value for name, value in record.items()}
    return record | {"selection": selection, "problems": "; ".join(line.problems)}


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", " ".join(text.split()))


def _inert(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = " ".join(value.split())
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
