"""Whole comparisons of tiny runs."""

import json
import shutil
from dataclasses import replace

import pytest
from tiny_runs import log_of, options, same_weights

import acclimate
from acclimate.commands.compare import compare
from acclimate.comparison import training


def request(scenes, out, set=None, **changes):
    base = {"target_test": scenes / "test.json", "methods": ["aldi++"], "seeds": 1, "evaluations": 0}
    return options(scenes, out, set, **(base | changes))


@pytest.fixture(scope="module")
def compared(scenes, tmp_path_factory):
    out = tmp_path_factory.mktemp("compared")
    compare(**request(scenes, out, steps=3, evaluations=1, target_labels=scenes / "target.json"))
    return out


@pytest.fixture
def copy(compared, tmp_path):
    return shutil.copytree(compared, tmp_path / "moved")


@pytest.fixture
def launched(monkeypatch):
    """The names of the runs that start."""
    names, launch = [], training.launch
    monkeypatch.setattr(training, "launch", lambda asked: names.append(asked.out.name) or launch(asked))
    return names


def results_in(out):
    return json.loads((out / "results.json").read_text())


def test_rows_and_twins_have_the_weights_and_scores_of_plain_runs(scenes, compared, tmp_path):
    (result,) = results_in(compared)
    assert (result["method"], result["seed"]) == ("aldi++", 0)
    for role, column, changes in (
        ("method", "target_test", {}),
        ("twin", "twin", {"method": "source-only"}),
        ("oracle", "oracle", {"method": "oracle", "target_labels": scenes / "target.json"}),
    ):
        plain = acclimate.adapt(
            **options(scenes, tmp_path / role, steps=3, target_test=scenes / "test.json", **changes)
        )
        assert same_weights(tmp_path / role, compared / result["runs"][role])
        assert result[column] == plain.scores["delivered"].target_test
    assert len({result["target_test"], result["twin"], result["oracle"]}) == 3


def test_the_folder_has_the_tables_and_no_work_twice(compared):
    assert {"table.md", "table.csv", "table.json", "plot.png"} <= {file.name for file in compared.iterdir()}
    runs = list((compared / "runs").iterdir())
    assert sorted(len(log_of(run)) for run in runs) == [2, 2, 3, 3, 3]
    assert not list(compared.rglob("*.pt"))
    scored = [(run.name.split("-")[0], step["step"]) for run in runs for step in log_of(run) if "target_test" in step]
    assert scored == [("adapted", 2)]
    (result,) = results_in(compared)
    method = compared / result["runs"]["method"]
    assert json.loads((method / "summary.json").read_text())["scores"]["source_only"]["target_test"] is None
    assert result["training_seconds"] > sum(step["seconds"] for step in log_of(method)) + 0.01


def test_resuming_needs_only_the_folder_and_more_rows_reuse_its_runs(compared, copy, launched):
    assert list(compare(out=copy, resume=True)) == results_in(compared)
    assert launched == []
    first, second = compare(out=copy, resume=True, methods=["aldi++", "source-only"])
    assert launched == []
    assert second["target_test"] == second["twin"] == first["twin"]


def test_changed_settings_and_data_are_refused_and_lose_nothing(scenes, compared, copy, tmp_path):
    with pytest.raises(acclimate.InputError, match=r"aldi\+\+, seed 0: augment.flip was True and is now False"):
        compare(out=copy, resume=True, set=["augment.flip=false"])
    with pytest.raises(acclimate.InputError, match="steps was 3 and is now 4"):
        compare(out=copy, resume=True, steps=4)
    with pytest.raises(acclimate.InputError, match="the files of target_test have changed"):
        compare(out=copy, resume=True, target_test=scenes / "val.json")
    with pytest.raises(acclimate.InputError, match="no setting 'flip'"):
        compare(**request(scenes, copy, {"flip": False}, overwrite=True))
    start = next(copy.glob("runs/source-only-burn-in*"))
    with pytest.raises(acclimate.InputError, match="--overwrite would delete"):
        compare(**request(scenes, copy, model=start, weights=None, overwrite=True))
    assert results_in(copy) == results_in(compared)
    assert start.exists()


def test_a_run_that_time_stopped_goes_on_to_the_same_weights(compared, copy, monkeypatch):
    method = results_in(compared)[0]["runs"]["method"]
    shutil.rmtree(copy / method)
    launch = training.launch
    with monkeypatch.context() as patch:
        patch.setattr(training, "launch", lambda asked: launch(replace(asked, stop_at=0)))
        with pytest.raises(KeyboardInterrupt):
            compare(out=copy, resume=True)
    assert len(log_of(copy / method)) == 1
    assert results_in(copy)[0]["problems"] == ["the run has not finished."]
    assert "--minutes ended the comparison early" in compare(out=copy, resume=True, minutes=0.01).text()
    first_step = log_of(copy / method)[0]
    compare(out=copy, resume=True)
    assert log_of(copy / method)[0] == first_step
    assert same_weights(copy / method, compared / method)


def test_a_run_that_diverges_costs_only_its_row(copy):
    comparison = compare(out=copy, resume=True, methods=["aldi++"], sweep=["distill.class_temperature=1,1.0e-60"])
    good, bad = comparison
    assert good["target_test"] is not None and good["problems"] == []
    assert bad["target_test"] is None and bad["twin"] == good["twin"]
    assert "not finite" in bad["problems"][0]
    assert "| failed |" in (copy / "table.md").read_text()


def test_overwriting_replaces_the_runs_and_spares_other_files(scenes, copy):
    (copy / "notes.txt").write_text("mine")
    (result,) = compare(**request(scenes, copy, methods=["source-only"], steps=0, overwrite=True))
    assert [run.name for run in (copy / "runs").iterdir()] == [result["runs"]["method"].removeprefix("runs/")]
    assert result["oracle"] is None
    assert (copy / "notes.txt").read_text() == "mine"


def test_one_translation_serves_all_seeds(scenes, tmp_path):
    changes = {"translation.steps": 1, "translation.fid_network": "none"}
    comparison = compare(
        **request(scenes, tmp_path, changes, methods=["umt"], seeds=2, seed=5, burn_in_steps=0, steps=1)
    )
    assert [(result["seed"], result["steps"], result["problems"]) for result in comparison] == [(5, 1, []), (6, 1, [])]
    assert len(list(tmp_path.rglob("translation.json"))) == 1
