"""What a comparison would run, and what it refuses. Nothing here trains."""

import time

import pytest
from tiny_runs import TINY

from acclimate import InputError
from acclimate.commands.compare import compare
from acclimate.comparison import budget
from acclimate.comparison.drafts import drafts_of, usual_lengths
from acclimate.comparison.plan import make_plan, require_effects
from acclimate.comparison.request import make_request
from acclimate.comparison.rows import sweep_names

METHODS = ["source-only", "mean-teacher", "sada", "pt", "umt", "mic", "at", "aldi++"]
STRONG = ("jitter", "blur", "erase")


def given(scenes, **changes):
    base = {"source": scenes / "source.json", "source_val": scenes / "val.json", "target": scenes / "target"}
    base |= {"target_test": scenes / "test.json", "model": "rcnn-small", "weights": "none", "device": "cpu"}
    return base | {"batch_size": 12, "burn_in_steps": 300, "steps": 200} | changes


def drafted(scenes, out, choices, **changes):
    request = make_request(out, {"seeds": 1} | choices, given(scenes, **changes), time.monotonic())
    drafts = drafts_of(request)
    lengths = usual_lengths(request, drafts[0])
    require_effects(request, drafts, lengths)
    return request, drafts, lengths


def planned(*arguments, **changes):
    return {entry.row.title: entry.last for entry in make_plan(*drafted(*arguments, **changes)).entries}


@pytest.fixture(scope="module")
def rows(scenes, tmp_path_factory):
    return planned(scenes, tmp_path_factory.mktemp("plan"), {"methods": METHODS}, target_labels=scenes / "target.json")


def test_every_model_trains_for_as_many_steps(rows):
    assert {sum(run.steps for run in last.chain) for row in rows.values() for last in row.values()} == {500}
    assert [name for name, row in rows.items() if row["method"].before is None] == ["sada", "umt", "mic"]


@pytest.mark.parametrize(
    ("method", "view", "pair", "ema_rate"),
    [
        ("aldi++", STRONG, "none", 0.96),
        ("mean-teacher", STRONG, "none", 0.96),
        ("sada", (), "none", 0),
        ("mic", ("jitter", "blur", "mask"), "none", 0.9),
        ("umt", ("crop", "jitter", "blur"), "none", 0.984),
        ("at", STRONG, "weak", 0.96),
        ("pt", STRONG, "weak", 0.96),
    ],
)
def test_a_twin_has_all_of_its_method_but_the_target(rows, method, view, pair, ema_rate):
    own, twin, oracle = (rows[method][role].whole for role in ("method", "twin", "oracle"))
    assert (twin.adapt.source_view, twin.adapt.source_pair, twin.adapt.ema_rate) == (view, pair, ema_rate)
    assert twin.target is None and not twin.uses_target and not twin.uses_translation
    for name in ("detector", "optimizer", "burn_in", "batch_size", "image_size", "augment", "seed"):
        assert getattr(twin, name) == getattr(own, name)
    assert twin.adapt.rate_factor == own.adapt.rate_factor
    assert oracle == twin.model_copy(update={"method": "oracle", "labels": "target"})


def test_equal_runs_are_one_and_others_are_not(rows):
    burn_ins = {name: row["method"].before.name for name, row in rows.items() if row["method"].before}
    assert burn_ins["mean-teacher"] == burn_ins["at"] != burn_ins["aldi++"] == burn_ins["source-only"] != burn_ins["pt"]
    assert all(rows[name]["twin"].before.name == burn_in for name, burn_in in burn_ins.items())
    assert rows["aldi++"]["twin"].name == rows["source-only"]["method"].name
    assert len({row["twin"].name for row in rows.values()}) == len(METHODS) - 1
    assert rows["aldi++"]["oracle"].before.name != burn_ins["aldi++"]


def test_ready_made_sweeps_give_distinct_rows_of_equal_length(scenes, tmp_path):
    assert len(sweep_names()) == 9
    rows = planned(scenes, tmp_path, {"sweep": sweep_names()})
    for name in sweep_names():
        runs = [row["method"] for title, row in rows.items() if f", {name}: " in title]
        assert len({run.name for run in runs}) == len(runs) > 1
        assert {run.whole.burn_in_steps + run.steps for run in runs} == {500}
    assert rows["mean-teacher, teacher: frozen"]["twin"].whole.adapt.ema_rate == 0
    assert rows["mean-teacher, objectives: alignment"]["method"].settings["distill.hard"] == []


def test_settings_and_sweeps_reach_only_the_rows_that_they_affect(scenes, tmp_path):
    choices = {"methods": ["source-only", "mic"], "sweep": ["distill.target_view=[],[jitter, blur]", "workers=0,2"]}
    rows = planned(scenes, tmp_path, choices, set={"distill.hard": ["class"]})
    assert list(rows)[:3] == ["source-only", "source-only, workers=0", "source-only, workers=2"]
    mic = rows["mic, distill.target_view=[jitter, blur]"]["method"].whole
    assert (mic.distill.target_view, mic.distill.hard) == (("jitter", "blur"), ("class",))
    assert rows["mic, workers=0"]["method"].name != rows["mic, workers=2"]["method"].name


def test_files_of_the_user_give_methods_and_sweeps(scenes, tmp_path):
    (tmp_path / "mine.yaml").write_text("distill: {hard: [class]}\n")
    (tmp_path / "grid.yaml").write_text("method: mine.yaml\nvariants:\n  ../a: {distill: {threshold: 0.5}}\n")
    choices = {"sweep": [tmp_path / "grid.yaml"], "oracle": "pooled"}
    (row,) = planned(scenes, tmp_path, choices, target_labels=scenes / "target.json").values()
    assert (row["method"].whole.distill.threshold, row["method"].whole.distill.hard) == (0.5, ("class",))
    assert row["method"].name.replace("-", "").isalnum()
    assert row["oracle"].whole.labels == "pooled"


def test_minutes_are_shared_among_all_runs(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "_measure", lambda run, seconds: budget._Cost(start=0, step=0.1, scoring=0))
    changes = {"burn_in_steps": None, "steps": None, "minutes": 100}
    request, drafts, usual = drafted(scenes, tmp_path, {"methods": ["aldi++", "sada"], "seeds": 2}, **changes)
    lengths = budget.fit_lengths(request, usual, lambda lengths: make_plan(request, drafts, lengths))
    assert lengths.burn_in_steps == lengths.steps
    steps = sum(run.steps for run, _ in make_plan(request, drafts, lengths).runs().values())
    assert 0.7 * 6000 < 0.1 * steps < 0.85 * 6000


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"methods": ["aldi++", "sadda"]}, "Did you mean sada. Choose one of"),
        ({"methods": ["aldi++,sada"]}, "put spaces between"),
        ({"target_test": "nowhere.json"}, "--target-test .*no such file"),
        ({"methods": []}, "--methods is missing"),
        ({"methods": ["aldi++", "oracle"]}, "--target-labels is missing"),
        ({"oracle": "pooled"}, "--oracle needs --target-labels"),
        ({"target_test": None}, "--target-test is missing"),
        ({"target": None}, "--target is missing"),
        ({"seeds": 0}, "--seeds is 0"),
        ({"resume": True, "source": None}, "holds no comparison"),
        ({"sweep": ["teachr"]}, "Did you mean teacher.* one of auto, burn-in"),
        ({"sweep": ["distill.treshold=0.5"]}, "Did you mean distill.threshold"),
        ({"sweep": ["distill.threshold=0.5,7"]}, "distill.threshold is 7"),
        ({"sweep": ["distill.hard=[class"]}, "write key=value,value"),
        ({"sweep": ["seed=1,2"]}, "Use --seed and --seeds"),
        ({"sweep": ["align.level=0,1"]}, "no effect, since align.image is none"),
        ({"sweep": ["batch_size=4,1"]}, "batch_size=1: --batch-size 1 is too small"),
        ({"methods": ["sada"], "set": {"distill.threshold": 0.5}}, "no effect on any row"),
        ({"methods": ["umt"], "set": {"translation.source": "no", "translation.target": "no"}}, "no such folder"),
        ({"devices": 7}, "too small"),
        ({"steps": None, "minutes": 0.02, "image_size": 96, "batch_size": 2, "set": TINY}, "leaves no time"),
    ],
)
def test_mistakes_are_refused_before_the_folder_is_made(scenes, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        compare(out=tmp_path / "out", **given(scenes, **{"methods": ["aldi++"], "seeds": 1} | changes))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["results.json", "comparison.json", "runs"])
def test_a_folder_that_is_not_ours_is_never_overwritten(scenes, tmp_path, name):
    (tmp_path / name).write_text("[]")
    with pytest.raises(InputError, match="is not from a comparison"):
        compare(out=tmp_path, methods=["aldi++"], overwrite=True, **given(scenes))
    assert [file.name for file in tmp_path.iterdir()] == [name]


def test_a_runs_config_file_does_not_turn_other_methods_into_its_own(finished, tmp_path):
    choices = {"seeds": 1, "methods": ["mean-teacher", "sada", "aldi++"]}
    request = make_request(tmp_path, choices, {"config": finished / "config.yaml"}, time.monotonic())
    drafts = drafts_of(request)
    configs = [
        entry.last["method"].whole for entry in make_plan(request, drafts, usual_lengths(request, drafts[0])).entries
    ]
    parts = [
        (len(c.distill.hard), len(c.distill.soft), c.align.image, c.burn_in_kind, c.burn_in_steps, c.steps)
        for c in configs
    ]
    assert parts == [(2, 0, "none", "fixed", 2, 2), (0, 0, "sada", "none", 0, 4), (0, 4, "none", "robust", 2, 2)]


def test_files_are_recorded_so_that_any_folder_finds_them(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text("distill: {hard: [class]}")
    request = make_request("out", {"methods": ["mine.yaml", "sada"]}, given(scenes), time.monotonic())
    assert request.choices.methods == [str(tmp_path / "mine.yaml"), "sada"]


def test_a_mistake_in_an_objective_is_found_before_any_training(scenes, tmp_path):
    with pytest.raises(InputError, match="maps 0 to 4"):
        compare(out=tmp_path, methods=["at"], **given(scenes, set={"align.level": 9}))
    assert not (tmp_path / "runs").exists()
