"""The figures of the table, and its files."""

import csv
import io

import pytest
from PIL import Image

from acclimate.comparison.plot import write_plot
from acclimate.comparison.results import Convergence, Result, convergence, line_of
from acclimate.comparison.tables import Comparison


def line(*scores, title="a"):
    """Each of `scores` is a seed's method, twin and oracle."""
    results = [
        Result("a", None, seed, *three, None, None, 3, 4, None, None, [], {}) for seed, three in enumerate(scores)
    ]
    return line_of(title, results)


def test_gains_are_paired_by_seed():
    figures = line((52, 50, 60), (64, 60, 66), (None, 10, 90))
    assert (figures.seeds, figures.steps) == (2, 7)
    assert (figures.target_test.mean, figures.target_test.sd) == (58, pytest.approx(72**0.5))
    assert (figures.gain.mean, figures.gain.sd) == (3, pytest.approx(2**0.5))
    assert figures.gap_closed == 3 / 8


@pytest.mark.parametrize(
    "scores", [[(55, 50, None)], [(55, 50, 50.5)], [(55, 50, 40)], [(55, 50, 62), (55, 50, 47), (55, 50, 53)]]
)
def test_there_is_no_share_of_a_gap_that_is_not_clear(scores):
    assert line(*scores).gap_closed is None


def test_convergence_is_the_first_score_near_the_final_one():
    log = [{"seconds": 1}] * 4 + [{"seconds": 2, "target_test": score} for score in (50, 58, 40)] + [{"seconds": 2}]
    assert convergence(log, {4: 30, 8: 60}) == Convergence(seconds=8, step=6, resolution_seconds=2)
    assert convergence(log, {4: 59, 8: 60}) == Convergence(seconds=4, step=4, resolution_seconds=4)
    assert convergence(log, {4: 0, 8: 0}) is None


def test_a_users_text_stays_text(tmp_path):
    title = '=HYPERLINK("x")|<b>$\\nope{$\n*[a](b)'
    comparison = Comparison([], [line((40, 50, 60), title=title)], None, [])
    (record,) = csv.DictReader(io.StringIO(comparison.csv()))
    assert record["method"].startswith("'=HYPERLINK")
    assert (record["gain"], record["gain_sd"], record["gap_closed"]) == ("-10.0", "", "-1.0")
    row = comparison.markdown().splitlines()[2]
    assert row.startswith(r'| =HYPERLINK("x")\|\<b\>\$\\nope{\$ \*\[a\](b) | 1 | 7 | 40.0 | 50.0 | -10.0 |')
    assert all("without target labels" in text for text in (comparison.text(), comparison.markdown(), comparison.csv()))
    write_plot(comparison, tmp_path / "plot.png")
    with Image.open(tmp_path / "plot.png") as plot:
        assert plot.format == "PNG"
