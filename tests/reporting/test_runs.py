"""The report at the end of a run, and `acclimate report`."""

import json
import re
import shutil

import numpy as np
import pytest
from tiny_runs import log_of, options

import acclimate
from acclimate.cli import run as command
from acclimate.data.augment import augmented
from acclimate.job.folder import RunFolder
from acclimate.objectives import distillation
from acclimate.reporting import gathering, views
from acclimate.reporting.evidence import evidence_in

PARTS = ("gallery", "views", "target_test", "source_val", "features", "curves", "derived")


def evidence_of(run):
    return evidence_in(run / "report.html")


def files_of(run):
    return {file: file.stat().st_mtime_ns for file in run.rglob("*") if file.is_file() and file.name != "report.html"}


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


@pytest.fixture
def notices(monkeypatch):
    told = []
    monkeypatch.setattr("acclimate.job.reporting.notify", told.append)
    return told


def point_at(run, old, new):
    """As if the run's data had been at `new`."""
    for file in (run / "config.yaml", run / "checkpoints" / "plan.json"):
        file.write_text(file.read_text().replace(str(old), str(new)))


def test_a_run_ends_with_a_whole_page_whose_boxes_are_those_of_its_models(finished, scenes):
    evidence = evidence_of(finished)
    assert all(getattr(evidence, part) for part in PARTS)
    assert {curves.kind for curves in evidence.curves} == {"losses", "teaching", "pseudo", "mix"}
    gallery = evidence.gallery
    assert gallery.threshold == acclimate.load(finished, device="cpu").threshold
    example = gallery.examples[0]
    for marks, file in ((example.before, "source_only.safetensors"), (example.after, "model.safetensors")):
        (found,) = acclimate.load(finished / file, device="cpu").predict(scenes / example.name, 0.05)
        corners = 1000 * found.boxes / np.tile(found.size[::-1], 2)
        assert len(marks) == len(found) > 0
        np.testing.assert_allclose(marks[0][:4], corners[0], atol=0.6)
        np.testing.assert_allclose([mark[5] for mark in marks], found.scores, atol=1e-4)


def test_the_page_tells_what_the_default_threshold_does(finished, scenes):
    evidence, page = evidence_of(finished), (finished / "report.html").read_text()
    threshold = acclimate.load(finished, device="cpu").threshold
    scores = acclimate.evaluate(RunFolder(finished).read_plan().config.target_test, model=finished, threshold=threshold)
    assert evidence.target_test.at_threshold.model_dump() == {"precision": scores.precision, "recall": scores.recall}
    assert f"target test images, it finds <b>{scores.recall:.0f}%" in page
    assert f"score {threshold:.3g} or more" in page
    assert "source validation images, it finds" in page
    assert "label next" not in page and "Training saw" not in page


def test_a_page_without_the_figures_at_the_threshold_keeps_its_other_parts(copy, finished, scenes, tmp_path):
    point_at(copy, scenes, tmp_path / "gone")
    newer = r'"(at_threshold|threshold_is_chosen|test_images_in_target)":'
    (copy / "report.html").write_text(re.sub(newer, r'"no_\1":', (copy / "report.html").read_text()))
    acclimate.report(copy, device="cpu")
    assert evidence_of(copy).target_test.at_threshold is None
    assert evidence_of(copy).target_test.classes == evidence_of(finished).target_test.classes


def test_test_images_that_training_saw_are_counted(scenes, tmp_path):
    acclimate.adapt(
        **options(scenes, tmp_path, burn_in_steps=0, steps=1, target=scenes / "test", target_test=scenes / "test.json")
    )
    assert f"Training saw {evidence_of(tmp_path).target_test.images} of the" in (tmp_path / "report.html").read_text()


def test_the_views_are_those_of_the_last_step_and_a_failing_part_costs_nothing_else(
    scenes, tmp_path, monkeypatch, notices
):
    trained, shown = [], []
    for module, seen in ((distillation, trained), (views, shown)):
        monkeypatch.setattr(module, "augmented", lambda *args, seen=seen: seen.append(augmented(*args)) or seen[-1])
    monkeypatch.setattr(gathering, "make_features", lambda material: 1 / 0)
    acclimate.adapt(**options(scenes, tmp_path, burn_in_steps=0))

    assert all(ours.pixels[0].equal(theirs) for ours, theirs in zip(shown[:2], trained[-1].pixels, strict=True))
    evidence = evidence_of(tmp_path)
    assert evidence.views.threshold == 0.2
    assert evidence.gallery.role == "target"
    assert evidence.gallery.examples[0].before is evidence.gallery.examples[0].truth is evidence.features is None
    assert "the feature plot failed: ZeroDivisionError" in notices[0]
    for expected in ("the feature plot failed", "good ones to label next", "chosen on the source, and may be too high"):
        assert expected in (tmp_path / "report.html").read_text()


def test_a_run_whose_page_cannot_be_written_is_still_finished(scenes, tmp_path, monkeypatch, notices):
    with monkeypatch.context() as broken:
        broken.setattr("acclimate.job.reporting.render", lambda *args: 1 / 0)
        acclimate.train(**options(scenes, tmp_path, target=None, burn_in_steps=None, steps=1))
    assert RunFolder(tmp_path).is_finished()
    assert "acclimate report" in notices[-1]
    assert command(["report", str(tmp_path)]) == 0
    evidence = evidence_of(tmp_path)
    assert evidence.gallery.role == "source_val"
    assert "changed" not in evidence.gallery.groups
    assert list(evidence.source_val.overall.scores) == ["delivered"]


def test_the_page_is_made_again_without_the_plan_or_an_earlier_page(copy, finished):
    shutil.rmtree(copy / "checkpoints")
    (copy / "report.html").write_text("<h1>The page of an earlier release</h1>")
    summary = json.loads((copy / "summary.json").read_text())
    summary["scores"]["delivered"]["target_test"] = 55.5
    (copy / "summary.json").write_text(json.dumps({k: v for k, v in summary.items() if k not in ("metric", "sizes")}))
    report = acclimate.report(copy, device="cpu")
    assert (report.path, report.finished, report.gaps) == (copy / "report.html", True, [])
    assert report.path.read_text().count("which itself measured") == report.path.read_text().count("measured 55.5") == 1
    for part in ("views", "target_test", "source_val", "curves"):
        assert getattr(evidence_of(copy), part) == getattr(evidence_of(finished), part)


def test_an_unfinished_run_is_read_but_not_touched(copy):
    folder = RunFolder(copy)
    for file in (folder.summary, folder.model, folder.report):
        file.unlink()
    (folder.checkpoints / "checkpoint-00000099.pt").write_bytes(b"damaged")
    folder.log.write_text(folder.log.read_text() + '{"stage": "ad')
    with folder.locked():
        before = files_of(copy)
        report = acclimate.report(copy)
        assert files_of(copy) == before
    evidence = evidence_of(copy)
    assert not report.finished
    assert (evidence.stage, evidence.step) == ("adapt", log_of(copy)[-1]["step"])
    assert all(getattr(evidence, part) for part in PARTS)
    assert "This run has not finished" in folder.report.read_text()
    assert "Which file to use" not in folder.report.read_text()


def test_a_run_without_a_checkpoint_has_its_curves(copy):
    for file in (*copy.glob("*.safetensors"), *copy.glob("checkpoints/*.pt"), copy / "summary.json"):
        file.unlink()
    acclimate.report(copy)
    assert [part for part in PARTS if getattr(evidence_of(copy), part)] == ["curves", "derived"]


def test_without_its_data_and_models_a_page_keeps_all_that_it_had(copy, finished, scenes, tmp_path):
    point_at(copy, scenes, tmp_path / "gone")
    text = acclimate.report(copy, device="cpu").text()
    assert f"{tmp_path / 'gone' / 'target'} is gone" in text
    assert "Kept from the earlier page" in text
    assert evidence_of(copy) == evidence_of(finished)

    for file in (*copy.glob("*.safetensors"), copy / "log.jsonl"):
        file.unlink()
    assert "model.safetensors" in acclimate.report(copy, device="cpu").text()
    assert evidence_of(copy) == evidence_of(finished)


def test_data_that_has_moved_can_be_named(copy, scenes, tmp_path):
    point_at(copy, scenes, tmp_path / "gone")
    (copy / "report.html").unlink()
    report = acclimate.report(copy, target=scenes / "target", device="cpu")
    assert evidence_of(copy).gallery.role == "target"
    assert "Left out" in report.text()
    assert not any("--target cannot" in gap for gap in report.gaps)


def test_data_that_has_changed_is_not_passed_off_as_the_runs(copy, finished, scenes):
    text = acclimate.report(copy, target=scenes / "test", target_test=scenes / "val.json", device="cpu").text()
    assert "--target has changed" in text
    assert "--target-test has changed" in text
    for part in ("views", "target_test", "gallery"):
        assert getattr(evidence_of(copy), part) == getattr(evidence_of(finished), part)


def test_mistakes_are_refused_and_write_nothing(copy, tmp_path, capsys):
    (tmp_path / "report.html").write_text("mine")
    for tokens in ([tmp_path], [tmp_path / "nowhere"], [copy / "model.safetensors"], [copy, "--target", "nowhere"]):
        assert command(["report", *map(str, tokens)]) == 2
        assert str(tokens[-1]) in capsys.readouterr().err
    assert (tmp_path / "report.html").read_text() == "mine"
    assert not (tmp_path / "nowhere").exists()
